//===- Algebra.cpp - The formula that a tensor computes -------------------===//

#include "Algebra.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::spmd;
using namespace mlir::spmd::attention;
using linalg::GenericOp;

/// Each is several times what the gradient of capped and masked attention
/// takes. They bound the work on anything else.
static constexpr unsigned kMaxTerms = 64, kMaxDepth = 100, kMaxScalars = 2000;
/// The fused op has a cost for each row of scores. Over this many rows, that
/// outweighs storing so few keys.
static constexpr int64_t kManyRows = 1 << 14, kFewKeys = 32;

Variable Algebra::intern(Atom atom) {
  auto areEqual = [&](ArrayRef<Element> a, ArrayRef<Element> b) {
    return llvm::all_of_zip(a, b, [&](const Element &x, const Element &y) {
      return dataflow.areEqual(x, y);
    });
  };
  auto getNumbers = [](const Atom &of) {
    const Condition &c = of.condition;
    return std::tuple(of.kind, of.fill, c.kind, c.isNegated, c.loop,
                      c.minDistance, c.maxDistance);
  };
  int id = llvm::find_if(atoms,
                         [&](const Atom &known) {
                           return getNumbers(known) == getNumbers(atom) &&
                                  known.argument == atom.argument &&
                                  (atom.kind == Atom::Exp ||
                                   areEqual(known.tensors, atom.tensors)) &&
                                  areEqual(known.condition.tensors,
                                           atom.condition.tensors);
                         }) -
           atoms.begin();
  if (id == std::ssize(atoms))
    atoms.push_back(atom);
  return {id, atom.kind == Atom::Indicator};
}

SmallVector<Variable> Algebra::find(const Polynomial &formula,
                                    Atom::Kind kind) const {
  return llvm::filter_to_vector(formula.getVariables(), [&](Variable variable) {
    return (*this)[variable].kind == kind;
  });
}

bool Algebra::variesWithKeys(Variable variable) const {
  const Atom &atom = (*this)[variable];
  if (atom.kind == Atom::RowMax || atom.kind == Atom::RowSum)
    return false;
  auto hasKeys = [&](const Element &tensor) { return tensor.has(keys); };
  return atom.condition.kind == Condition::Band ||
         llvm::any_of(atom.tensors, hasKeys) ||
         llvm::any_of(atom.condition.tensors, hasKeys) ||
         llvm::any_of(atom.argument.getVariables(),
                      [&](Variable inner) { return variesWithKeys(inner); });
}

bool Algebra::hasScores(const Polynomial &formula) const {
  // A function of anything else becomes a `Tensor`.
  return llvm::any_of(formula.getVariables(), [&](Variable variable) {
    return !llvm::is_contained({Atom::Tensor, Atom::Fill, Atom::Indicator},
                               (*this)[variable].kind);
  });
}

Polynomial Algebra::sumOverKeys(const Polynomial &term) {
  Polynomial sum;
  for (const auto &[monomial, coefficient] : term.terms) {
    Monomial varying, constant;
    for (auto power : monomial)
      (variesWithKeys(power.first) ? varying : constant).insert(power);
    Polynomial inside, outside;
    inside.add(varying, 1);
    outside.add(constant, coefficient);
    sum =
        sum + outside * (varying.empty() ? Polynomial(sizes[keys])
                                         : intern({Atom::RowSum, {}, inside}));
  }
  return sum;
}

Polynomial Algebra::getNumber(double number) {
  if (number <= Attention::kMaxFill)
    return intern({.kind = Atom::Fill, .fill = number});
  return number;
}

std::optional<Polynomial> Algebra::evaluateIndicator(const Element &element,
                                                     bool value) {
  std::optional<Conjunction> conditions =
      findConditions(dataflow, keys, element, value);
  if (!conditions)
    return std::nullopt;
  Polynomial all = 1;
  for (const Condition &condition : *conditions)
    all = all * intern({.kind = Atom::Indicator, .condition = condition});
  return all;
}

std::optional<Polynomial> Algebra::evaluateScalar(const Element &scalar) {
  if (std::optional<Element> tensor = dataflow.getSource(scalar))
    return evaluate(*tensor);
  Operation *op = scalar.value.getDefiningOp();
  if (!op || ++numScalars > kMaxScalars)
    return std::nullopt;
  if (auto constant = dyn_cast<ConstantFloatOp>(op)) {
    double number = constant.value().convertToDouble();
    return number < INFINITY ? std::optional(getNumber(number)) : std::nullopt;
  }
  if (isa<UIToFPOp, SIToFPOp>(op))
    return evaluateIndicator(scalar, true);
  if (!isa<AddFOp, SubFOp, MulFOp, DivFOp, NegFOp, ExtFOp, TruncFOp, MaximumFOp,
           SelectOp, math::ExpOp, math::TanhOp>(op))
    return std::nullopt;

  SmallVector<Polynomial, 2> x;
  for (unsigned index :
       llvm::seq<unsigned>(isa<SelectOp>(op), op->getNumOperands())) {
    std::optional<Polynomial> operand =
        evaluateScalar(scalar.getOperand(index));
    if (!operand || operand->terms.size() > kMaxTerms)
      return std::nullopt;
    x.push_back(*operand);
  }
  if (isa<AddFOp, SubFOp>(op))
    return isa<AddFOp>(op) ? x[0] + x[1] : x[0] - x[1];
  if (isa<MulFOp, NegFOp>(op))
    return x[0] * (isa<MulFOp>(op) ? x[1] : -1);
  if (isa<DivFOp>(op)) {
    std::optional<Polynomial> inverse = x[1].invert();
    return inverse ? std::optional(x[0] * *inverse) : std::nullopt;
  }
  if (isa<MaximumFOp>(op)) {
    Polynomial least = getNumber(-INFINITY);
    return llvm::is_contained(x, least) ? std::optional(x[x[0] == least])
                                        : std::nullopt;
  }
  if (isa<SelectOp>(op)) {
    // The conditions are those under which the scores pass.
    bool value =
        hasScores(x[0]) || (!hasScores(x[1]) && find(x[0], Atom::Fill).empty());
    std::optional<Polynomial> passes =
        evaluateIndicator(scalar.getOperand(0), value);
    return passes
               ? std::optional(*passes * x[!value] + (1 - *passes) * x[value])
               : std::nullopt;
  }
  if (isa<ExtFOp>(op))
    return x[0];
  if (!hasScores(x[0]))
    return isa<TruncFOp>(op) && find(x[0], Atom::Tensor).empty()
               ? std::optional(x[0])
               : std::nullopt;
  if (isa<TruncFOp>(op)) {
    roundings.insert(scalar.value.getType());
    return x[0];
  }
  if (isa<math::TanhOp>(op))
    return intern({Atom::Tanh, {}, x[0]});
  return intern({Atom::Exp, {pending.back()}, x[0]});
}

std::optional<Polynomial> Algebra::evaluateDot(GenericOp op,
                                               const Element &result) {
  std::optional<Loops> loops =
      inferLoops(*op.getDpsInitOperand(0), result.loops);
  if (!loops || !isZeroSplat(op.getOutputs().front()))
    return std::nullopt;
  std::optional<Element> a = getElement(op->getOpOperand(0), *loops),
                         b = getElement(op->getOpOperand(1), *loops);
  if (!a || !b || !a->has(kExtra) || !b->has(kExtra) ||
      a->has(keys) == b->has(keys))
    return std::nullopt;
  // Scores that are smaller than their operands are no burden.
  for (Value operand : op.getInputs())
    if (getNumElements(operand) >= llvm::product_of(sizes))
      return std::nullopt;
  if (sizes[keys] < kFewKeys &&
      llvm::product_of(sizes) >= kManyRows * sizes[keys])
    return std::nullopt;
  roundings.insert(getElementTypeOrSelf(result.value));
  if (a->has(keys))
    std::swap(a, b);
  return intern({Atom::Dot, {*a, *b}});
}

std::optional<Polynomial> Algebra::evaluateTensor(const Element &tensor) {
  if (auto splat = dyn_cast_or_null<FloatAttr>(getSplatValue(tensor.value));
      splat && splat.getValueAsDouble() < INFINITY)
    return getNumber(splat.getValueAsDouble());
  if (std::optional<Element> source = dataflow.getSource(tensor))
    return isTensor(source->value) ? evaluate(*source)
                                   : evaluateScalar(*source);
  auto op = tensor.value.getDefiningOp<GenericOp>();
  if (!op || op->getNumResults() != 1)
    return std::nullopt;
  if (tensor.has(keys))
    return isContraction(op) && tensor.getNumLoops() == sizes.size()
               ? evaluateDot(op, tensor)
               : std::nullopt;

  std::optional<Loops> loops =
      inferLoops(*op.getDpsInitOperand(0), tensor.loops, keys);
  if (!loops || !llvm::is_contained(llvm::zip(*loops, getLoopSizes(op)),
                                    std::tuple(keys, sizes[keys])))
    return std::nullopt;
  Value summand = getReducedTerm(op, Combiner::Sum);
  Value scalar = summand ? summand : getReducedTerm(op, Combiner::Max);
  std::optional<Polynomial> term =
      scalar ? evaluateScalar({scalar, *loops}) : std::nullopt;
  if (!term || !hasScores(*term))
    return std::nullopt;
  return summand ? sumOverKeys(*term) : intern({Atom::RowMax, {}, *term});
}

bool Algebra::readsScores(const Element &tensor) {
  auto op = tensor.value.getDefiningOp<GenericOp>();
  if (!op || op->getNumResults() != 1 || isContraction(op))
    return false;
  std::optional<Loops> loops =
      inferLoops(*op.getDpsInitOperand(0), tensor.loops, keys);
  // A row's maximum may be taken as an integer, but a mask leads to no scores.
  return loops &&
         llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *operand) {
           std::optional<Element> input = getElement(*operand, *loops);
           return input &&
                  (!tensor.has(keys) ||
                   isa<FloatType>(getElementTypeOrSelf(input->value))) &&
                  hasScores(evaluate(*input));
         });
}

const Polynomial &Algebra::evaluate(const Element &tensor) {
  if (auto known = formulas.find(tensor); known != formulas.end())
    return known->second;
  std::optional<Polynomial> formula;
  if (pending.size() < kMaxDepth) {
    pending.push_back(tensor);
    formula = evaluateTensor(tensor);
    if (!formula && readsScores(tensor))
      formula = intern({Atom::Unknown, {tensor}});
    pending.pop_back();
  }
  if (formula && hasScores(*formula)) {
    if (!pin)
      pin = tensor.value.getDefiningOp<ConstraintOp>();
  } else if (!formula || !find(*formula, Atom::Tensor).empty() ||
             (!expandsMasks && !find(*formula, Atom::Indicator).empty())) {
    formula =
        intern({Atom::Tensor, {dataflow.strip(tensor, Dataflow::Broadcasts)}});
  }
  return formulas[tensor] = *formula;
}
