//===- Conditions.cpp - What a mask of attention allows -------------------===//

#include "Conditions.h"
#include "Spmd/Utils/Polynomial.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::spmd;
using namespace mlir::spmd::attention;

/// Real masks take some tens. What lies further back is read as a tensor.
static constexpr unsigned kMaxSteps = 500;
/// A position plus this cannot overflow 32 bits.
static constexpr double kMaxOffset = 1 << 30;

namespace {
struct ConditionFinder {
  std::optional<Conjunction> find(const Element &element, bool value);
  std::optional<Conjunction> findInScalar(const Element &scalar, bool value);
  std::optional<Conjunction> findBand(const Element &comparison, bool value);
  std::optional<Conjunction> findSegments(const Element &comparison,
                                          bool value);
  /// The band in which `margin` is not negative.
  std::optional<Condition> getBand(const Polynomial &margin);
  /// An integer, with a variable for the index of each loop.
  std::optional<Polynomial> getIndex(const Element &element);
  std::optional<double> getConstant(const Element &element);

  const Dataflow &dataflow;
  int keys;
  unsigned numSteps = 0;
};
} // namespace

std::optional<double> ConditionFinder::getConstant(const Element &element) {
  Value origin = dataflow.getOrigin(element).value;
  auto scalar = origin.getDefiningOp<ConstantOp>();
  Attribute value =
      scalar && !isTensor(origin) ? scalar.getValue() : getSplatValue(origin);
  if (auto number = dyn_cast_or_null<FloatAttr>(value))
    return number.getValueAsDouble();
  if (auto number = dyn_cast_or_null<IntegerAttr>(value))
    return number.getValue().roundToDouble(!number.getType().isInteger(1));
  return std::nullopt;
}

std::optional<Polynomial> ConditionFinder::getIndex(const Element &element) {
  Element origin = dataflow.getOrigin(element);
  Operation *op = origin.value.getDefiningOp();
  Type type = getElementTypeOrSelf(origin.value);
  if (!op || ++numSteps > kMaxSteps ||
      !(type.isIndex() || type.isInteger(32) || type.isInteger(64)))
    return std::nullopt;
  if (std::optional<double> constant = getConstant(origin))
    return std::abs(*constant) <= kMaxOffset
               ? std::optional<Polynomial>(*constant)
               : std::nullopt;
  if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    int loop = origin.loops[index.getDim()];
    return loop == kUnit ? Polynomial() : Variable{loop};
  }
  if (isa<IndexCastOp, IndexCastUIOp, ExtSIOp, TruncIOp>(op))
    return getIndex(origin.getOperand(0));
  if (!isa<AddIOp, SubIOp>(op))
    return std::nullopt;
  std::optional<Polynomial> a = getIndex(origin.getOperand(0)),
                            b = getIndex(origin.getOperand(1));
  if (!a || !b)
    return std::nullopt;
  Polynomial sum = isa<AddIOp>(op) ? *a + *b : *a - *b;
  if (llvm::any_of(llvm::make_second_range(sum.terms), [](double coefficient) {
        return std::abs(coefficient) > kMaxOffset;
      }))
    return std::nullopt;
  return sum;
}

std::optional<Condition> ConditionFinder::getBand(const Polynomial &margin) {
  for (Variable query : margin.getVariables()) {
    if (query.id == keys)
      continue;
    Polynomial distance = Polynomial(query) - Variable{keys};
    Condition band{.kind = Condition::Band, .loop = query.id};
    if (std::optional<double> offset = (margin - distance).getConstant())
      band.minDistance = -*offset;
    else if (std::optional<double> limit = (margin + distance).getConstant())
      band.maxDistance = *limit;
    else
      continue;
    return band;
  }
  return std::nullopt;
}

std::optional<Conjunction> ConditionFinder::findBand(const Element &comparison,
                                                     bool value) {
  using enum CmpIPredicate;
  CmpIPredicate predicate =
      comparison.value.getDefiningOp<CmpIOp>().getPredicate();
  if (!value)
    predicate = invertPredicate(predicate);
  if (!llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return std::nullopt;
  bool isLess = predicate == slt || predicate == sle;
  Element lesser = dataflow.getOrigin(comparison.getOperand(!isLess));
  bool isMagnitude = lesser.value.getDefiningOp<math::AbsIOp>() != nullptr;
  std::optional<Polynomial> low = getIndex(isMagnitude ? lesser.getOperand(0)
                                                       : lesser),
                            high = getIndex(comparison.getOperand(isLess));
  if (!low || !high)
    return std::nullopt;
  Conjunction bands;
  for (double sign : ArrayRef({1.0, -1.0}).take_front(1 + isMagnitude).vec()) {
    std::optional<Condition> band = getBand(
        *high - sign * *low - double(predicate == slt || predicate == sgt));
    if (!band)
      return std::nullopt;
    bands.push_back(*band);
  }
  return bands;
}

std::optional<Conjunction>
ConditionFinder::findSegments(const Element &comparison, bool value) {
  if (comparison.value.getDefiningOp<CmpIOp>().getPredicate() !=
      (value ? CmpIPredicate::eq : CmpIPredicate::ne))
    return std::nullopt;
  Element a = dataflow.strip(comparison.getOperand(0), Dataflow::Broadcasts),
          b = dataflow.strip(comparison.getOperand(1), Dataflow::Broadcasts);
  if (a.has(keys))
    std::swap(a, b);
  if (!isTensor(a.value) || !isTensor(b.value) || a.has(keys) || !b.has(keys) ||
      !getElementTypeOrSelf(a.value).isInteger(32) ||
      llvm::all_of(a.loops,
                   [&](int loop) { return loop == kUnit || b.has(loop); }))
    return std::nullopt;
  return Conjunction{{Condition::Segments, {a, b}}};
}

/// If `op` is a comparison for which 0 and 1 give different answers beside a
/// zero, the answer for 1.
static std::optional<bool> compareOneWithZero(Operation *op) {
  bool ofOne, ofZero;
  if (auto integers = dyn_cast<CmpIOp>(op)) {
    // One bit is negative as a signed number, which a wider 1 is not.
    unsigned width = integers.getLhs().getType().isInteger(1) ? 1 : 8;
    APInt zero(width, 0);
    ofOne = applyCmpPredicate(integers.getPredicate(), APInt(width, 1), zero);
    ofZero = applyCmpPredicate(integers.getPredicate(), zero, zero);
  } else if (auto floats = dyn_cast<CmpFOp>(op)) {
    ofOne =
        applyCmpPredicate(floats.getPredicate(), APFloat(1.0), APFloat(0.0));
    ofZero =
        applyCmpPredicate(floats.getPredicate(), APFloat(0.0), APFloat(0.0));
  } else {
    return std::nullopt;
  }
  return ofOne != ofZero ? std::optional(ofOne) : std::nullopt;
}

std::optional<Conjunction> ConditionFinder::findInScalar(const Element &scalar,
                                                         bool value) {
  Operation *op = scalar.value.getDefiningOp();
  if (!op)
    return std::nullopt;
  auto operand = [&](unsigned index) { return scalar.getOperand(index); };
  auto findBoth = [&](unsigned first, unsigned second) {
    std::optional<Conjunction> a = find(operand(first), value),
                               b = find(operand(second), value);
    if (a && b)
      a->append(*b);
    return b ? a : b;
  };
  if (isa<UIToFPOp, ExtUIOp, ExtFOp, TruncFOp>(op) ||
      (isa<SIToFPOp, ExtSIOp>(op) && !op->getOperand(0).getType().isInteger(1)))
    return find(operand(0), value);
  if (value ? isa<AndIOp, MulIOp, MulFOp>(op) : isa<OrIOp>(op))
    return findBoth(0, 1);
  if (isa<XOrIOp>(op) && getConstant(operand(1)) == 1)
    return find(operand(0), !value);
  if (isa<SubFOp, SubIOp>(op) && getConstant(operand(0)) == 1)
    return find(operand(1), !value);
  if (isa<SelectOp>(op) && getConstant(operand(2)) == 0) {
    if (getConstant(operand(1)) == 1)
      return find(operand(0), value);
    return value ? findBoth(0, 1) : std::nullopt;
  }
  if (isa<SelectOp>(op) && getConstant(operand(1)) == 0 &&
      getConstant(operand(2)) == 1)
    return find(operand(0), !value);
  if (std::optional<bool> ofOne = compareOneWithZero(op);
      ofOne && getConstant(operand(1)) == 0)
    if (std::optional<Conjunction> found = find(operand(0), value == *ofOne))
      return found;
  if (!isa<CmpIOp>(op))
    return std::nullopt;
  std::optional<Conjunction> band = findBand(scalar, value);
  return band ? band : findSegments(scalar, value);
}

std::optional<Conjunction> ConditionFinder::find(const Element &element,
                                                 bool value) {
  if (getConstant(element) == value)
    return Conjunction();
  std::optional<Conjunction> found;
  if (++numSteps <= kMaxSteps) {
    if (std::optional<Element> source = dataflow.getSource(element))
      found = find(*source, value);
    else if (!isTensor(element.value))
      found = findInScalar(element, value);
  }
  if (found || !isTensor(element.value) ||
      !getElementTypeOrSelf(element.value).isInteger(1))
    return found;
  return Conjunction{{Condition::Mask, {element}, /*isNegated=*/!value}};
}

std::optional<Conjunction> attention::findConditions(const Dataflow &dataflow,
                                                     int keys,
                                                     const Element &element,
                                                     bool value) {
  return ConditionFinder{dataflow, keys}.find(element, value);
}
