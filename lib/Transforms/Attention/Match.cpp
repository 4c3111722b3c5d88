//===- Match.cpp - Recognize attention and its gradient -------------------===//
//
// It starts from the sum of a softmax, reads the scores' formula back to the
// queries and keys, and follows the weights forward to each product that uses
// them. Each must get one of attention's own formulas, or there is no match.
//
//===----------------------------------------------------------------------===//

#include "Match.h"
#include "Algebra.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <set>

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::attention;
using linalg::GenericOp;
using enum Attention::Role;

/// Each combination of their values is tried.
static constexpr unsigned kMaxConditions = 8;
/// A mask that is added and not selected leaves part of each score behind. From
/// here down, no real score makes up for the fill.
static constexpr double kMaxAddedFill = -1e9;

namespace {
class Matcher {
public:
  Matcher(const Dataflow &dataflow, GenericOp sum, const Element &powers,
          int keys, bool expandsMasks);
  // The algebra refers to `match`.
  Matcher(const Matcher &) = delete;

  /// Whether `powers` are exponentials of something with a dot product.
  bool isSoftmax() const { return exponential.has_value(); }
  LogicalResult run();

  Match match;
  /// The first one.
  std::string reason;
  /// Whether the weights multiply something other than the keys, as they do not
  /// in the gradient of a loss.
  bool weighsValues = false;

private:
  LogicalResult refuse(const Twine &why) {
    if (reason.empty())
      reason = why.str();
    return failure();
  }
  LogicalResult matchScores();
  LogicalResult matchMasks(const Polynomial &scores, const Polynomial &allowed);
  LogicalResult chooseQueries();
  /// Follows all that comes from the exponentials and is as large as they are.
  LogicalResult matchUsers();
  LogicalResult matchUser(const Element &tensor, OpOperand &use,
                          SmallVectorImpl<Element> &next);
  LogicalResult matchProduct(const Element &tensor, OpOperand &use);
  /// The factor by which `formula` is a multiple of the gradient of the bias,
  /// or of the dot products.
  std::optional<double> matchGradient(const Polynomial &formula,
                                      bool ofProducts);
  LogicalResult addOperand(unsigned role, const Element &tensor);
  LogicalResult addResult(unsigned role, const Element &tensor, double factor);
  /// Whether an operand comes from one of the gradients.
  bool isCircular() const;
  LogicalResult checkTypes();

  const Dataflow &dataflow;
  Algebra algebra;
  std::optional<Variable> exponential;
  Polynomial weights;
  /// The product of the conditions, and the derivative of a score by its dot
  /// product.
  Polynomial isAllowed = 1, slope;
  /// Whether what is masked has a weight of exactly zero, or else NaN.
  bool maskedWeighNothing = false;
  SmallVector<Type> weightTypes;
};
} // namespace

static std::string describe(Operation *op) {
  OriginAttr origin = getOrigin(op->getLoc());
  return origin ? describe(origin)
                : ("'" + op->getName().getStringRef() + "'").str();
}

static Shape getLongDims(Value tensor) {
  Shape sizes(getShape(tensor));
  llvm::erase(sizes, 1);
  return sizes;
}

Matcher::Matcher(const Dataflow &dataflow, GenericOp sum, const Element &powers,
                 int keys, bool expandsMasks)
    : match{.sizes = getLongDims(powers.value), .keys = keys, .softmax = sum},
      dataflow(dataflow), algebra(dataflow, match.sizes, keys, expandsMasks) {
  exponential = algebra.evaluate(powers).getVariable();
  if (exponential && algebra[*exponential].kind != Atom::Exp)
    exponential.reset();
  if (exponential)
    weights = *exponential * *algebra.sumOverKeys(*exponential).invert();
}

LogicalResult Matcher::matchMasks(const Polynomial &scores,
                                  const Polynomial &allowed) {
  SmallVector<Variable> indicators = algebra.find(scores, Atom::Indicator);
  if (indicators.size() > kMaxConditions)
    return refuse("it has more than " + Twine(kMaxConditions) + " masks");
  Attention &options = match.options;
  for (Variable indicator : indicators) {
    isAllowed = isAllowed * indicator;
    match.conditions.push_back(algebra[indicator].condition);
  }
  if (failed(chooseQueries()))
    return failure();

  // The op gives every masked score one value, whichever condition fails.
  std::optional<Polynomial> first;
  bool isUniform = true;
  for (unsigned fails : llvm::seq(1u, 1u << indicators.size())) {
    Polynomial masked = scores, fills;
    for (auto [bit, indicator] : llvm::enumerate(indicators))
      masked = masked.substitute(indicator, !(fails >> bit & 1));
    double fill = 0;
    for (Variable variable : algebra.find(masked, Atom::Fill))
      if (auto term = masked.terms.find({{variable, 1}});
          term != masked.terms.end()) {
        fill += term->second * algebra[variable].fill;
        fills.add(term->first, term->second);
      }
    if (!(fill <= Attention::kMaxFill) ||
        !algebra.find(masked - fills, Atom::Fill).empty())
      return refuse("its mask leaves scores above -10000");
    options.fill = std::max(options.fill, fill);
    isUniform &= masked == fills && masked == first.value_or(masked);
    first = masked;
  }
  int64_t surplus = std::max<int64_t>(
      match.sizes[match.queries] - match.sizes[match.keys], 0);
  bool allowsSomeKey = match.conditions.empty() && options.minDistance <= 0 &&
                       options.maxDistance >= surplus;
  maskedWeighNothing = std::isinf(options.fill) ||
                       (allowsSomeKey && options.fill <= kMaxAddedFill &&
                        algebra.find(allowed, Atom::Tensor).empty());
  if (!isUniform && !maskedWeighNothing)
    return refuse("its masked scores differ from each other; apply the mask "
                  "last, with one `where`");
  return success();
}

LogicalResult Matcher::chooseQueries() {
  auto suits = [&](int loop) {
    return loop >= 0 && !match.operands[Key].has(loop) &&
           llvm::all_of(match.conditions, [&](const Condition &condition) {
             return condition.kind == Condition::Band
                        ? condition.loop == loop
                        : condition.kind == Condition::Mask ||
                              !condition.tensors[1].has(loop);
           });
  };
  // The others that the keys lack are groups of heads.
  auto candidates = llvm::filter_to_vector(match.operands[Query].loops, suits);
  if (candidates.empty())
    return refuse("no dimension of the queries is a sequence that the keys "
                  "lack and its masks agree on");
  match.queries = *llvm::max_element(candidates, [&](int a, int b) {
    return match.sizes[a] < match.sizes[b];
  });
  Attention &options = match.options;
  for (const Condition &condition : match.conditions) {
    options.minDistance = std::max(options.minDistance, condition.minDistance);
    options.maxDistance = std::min(options.maxDistance, condition.maxDistance);
  }
  llvm::erase_if(match.conditions, [](const Condition &condition) {
    return condition.kind == Condition::Band;
  });
  return success();
}

LogicalResult Matcher::matchScores() {
  // A softmax is the same whatever is taken from all of a row.
  Polynomial scores = algebra[*exponential].argument;
  std::erase_if(scores.terms, [&](const auto &term) {
    auto variables = llvm::make_first_range(term.first);
    return llvm::any_of(variables,
                        [&](Variable v) {
                          return algebra[v].kind == Atom::RowMax ||
                                 algebra[v].kind == Atom::Unknown;
                        }) &&
           llvm::none_of(variables,
                         [&](Variable v) { return algebra.variesWithKeys(v); });
  });
  Polynomial allowed = scores;
  for (Variable indicator : algebra.find(scores, Atom::Indicator))
    allowed = allowed.substitute(indicator, true);

  Polynomial product = allowed;
  for (Variable bias : algebra.find(allowed, Atom::Tensor))
    if (auto term = product.terms.extract({{bias, 1}}))
      match.biases.push_back({algebra[bias].tensors.front(), term.mapped()});
  product.terms.erase(Monomial());
  slope = 1;
  double factor = 1;
  if (SmallVector<Variable> caps = algebra.find(product, Atom::Tanh);
      !caps.empty())
    if (std::optional<double> cap = product.divide(caps.front()); cap > 0) {
      match.options.cap = factor = *cap;
      slope = 1 - Polynomial(caps.front()) * caps.front();
      product = algebra[caps.front()].argument;
    }
  for (Variable unknown : algebra.find(product, Atom::Unknown))
    return refuse(
        "its scores pass through " +
        describe(algebra[unknown].tensors.front().value.getDefiningOp()));
  SmallVector<Variable> dots = algebra.find(product, Atom::Dot);
  std::optional<double> scale =
      dots.empty() ? std::nullopt : product.divide(dots.front());
  if (!scale || !std::isfinite(*scale * factor))
    return refuse("its scores are not one dot product times a constant, then "
                  "capped, then plus a bias");
  match.options.scale = *scale * factor;
  slope = match.options.scale * slope;
  match.operands[Query] = algebra[dots.front()].tensors[0];
  match.operands[Key] = algebra[dots.front()].tensors[1];
  return matchMasks(scores, allowed);
}

LogicalResult Matcher::addOperand(unsigned role, const Element &tensor) {
  auto [known, isNew] = match.operands.try_emplace(role, tensor);
  if (!dataflow.areEqual(known->second, tensor) ||
      (role == Values && tensor.has(match.queries)))
    return refuse("its products do not share their operands as attention's do");
  return success();
}

LogicalResult Matcher::addResult(unsigned role, const Element &tensor,
                                 double factor) {
  auto [known, isNew] =
      match.results.try_emplace(role, Match::Result{tensor, factor});
  if (known->second.tensor != tensor)
    return refuse("its weights serve both " +
                  describe(known->second.tensor.value.getDefiningOp()) +
                  " and " + describe(tensor.value.getDefiningOp()));
  return success();
}

std::optional<double> Matcher::matchGradient(const Polynomial &formula,
                                             bool ofProducts) {
  for (Variable dot : algebra.find(formula, Atom::Dot)) {
    Polynomial weighted = weights * dot;
    Polynomial expected = isAllowed * (ofProducts ? slope : 1) *
                          (weighted - weights * algebra.sumOverKeys(weighted));
    std::optional<double> factor =
        (maskedWeighNothing ? isAllowed * formula : formula).divide(expected);
    if (factor &&
        succeeded(addOperand(OutputGradient, algebra[dot].tensors[0])) &&
        succeeded(addOperand(Values, algebra[dot].tensors[1])))
      return factor;
  }
  return std::nullopt;
}

LogicalResult Matcher::matchProduct(const Element &tensor, OpOperand &use) {
  auto op = cast<GenericOp>(use.getOwner());
  std::optional<Loops> loops = inferLoops(use, tensor.loops);
  std::optional<Element> other, result;
  if (loops && op.isDpsInput(&use)) {
    other = getElement(op->getOpOperand(1 - use.getOperandNumber()), *loops);
    result = getElement(*op.getDpsInitOperand(0), *loops);
  }
  auto refuseUse = [&] {
    return refuse("its weights are also needed by " + describe(op));
  };
  if (!other || !result || !other->has(kExtra) || !result->has(kExtra) ||
      !isZeroSplat(result->value))
    return refuseUse();
  result->value = op.getResult(0);
  bool sumsKeys = other->has(match.keys);
  auto key = match.operands.find(Key);
  weighsValues |= sumsKeys && (key == match.operands.end() ||
                               !dataflow.areEqual(*other, key->second));
  if (!reason.empty())
    return failure();
  if (other->has(match.queries) == sumsKeys ||
      result->has(match.queries) != sumsKeys ||
      result->has(match.keys) == sumsKeys)
    return refuseUse();
  match.options.needsFullPrecision |= op->hasAttr(kFullPrecisionAttr);

  const Polynomial &formula = algebra.evaluate(tensor);
  if (std::optional<double> factor = formula.divide(weights)) {
    if (sumsKeys && (result->getNumLoops() != match.sizes.size() ||
                     op->getBlock() != match.softmax->getBlock()))
      return refuseUse();
    weightTypes.push_back(getElementTypeOrSelf(tensor.value));
    return success(
        succeeded(addOperand(sumsKeys ? Values : OutputGradient, *other)) &&
        succeeded(
            addResult(sumsKeys ? Output : ValueGradient, *result, *factor)));
  }
  if (std::optional<double> factor =
          matchGradient(formula, /*ofProducts=*/true))
    return success(succeeded(addOperand(sumsKeys ? Key : Query, *other)) &&
                   succeeded(addResult(sumsKeys ? QueryGradient : KeyGradient,
                                       *result, *factor)));
  if (formula.divide(*exponential))
    return refuse("it divides by the softmax's sum only after " + describe(op));
  if (algebra.find(formula, Atom::Dot).empty())
    return refuse("its weights are changed, as by dropout, before " +
                  describe(op));
  return refuse(describe(op) +
                " does not get the plain gradient of its scores");
}

LogicalResult Matcher::matchUser(const Element &tensor, OpOperand &use,
                                 SmallVectorImpl<Element> &next) {
  Operation *user = use.getOwner();
  auto generic = dyn_cast<GenericOp>(user);
  // What a gradient reaches, and is not part of attention, is the bias's.
  auto leave = [&](const Element &gradient) {
    std::optional<double> factor;
    if (!match.biases.empty() && reason.empty())
      factor = matchGradient(algebra.evaluate(tensor), /*ofProducts=*/false);
    return factor ? addResult(BiasGradient, gradient, *factor)
                  : refuse("its weights are also needed by " + describe(user));
  };
  if (user->getBlock() != use.get().getParentBlock())
    return leave(tensor);
  if (ArrayRef<GatherOp> reads = dataflow.getReads(user);
      !reads.empty() && isa<ScatterOp>(user)) {
    for (GatherOp read : reads)
      next.push_back({read, tensor.loops});
    return success();
  }
  if (isa<ConstraintOp, BarrierOp, tensor::CollapseShapeOp,
          tensor::ExpandShapeOp>(user))
    if (std::optional<Element> same = getReshaped(tensor, user->getResult(0))) {
      next.push_back(*same);
      algebra.evaluate(*same);
      return success();
    }
  if (!generic || user->getNumResults() != 1)
    return leave(tensor);
  if (isContraction(generic) &&
      !llvm::all_of(generic.getInputs(), [&](Value input) {
        return getLongDims(input).size() == match.sizes.size() &&
               getNumElements(input) == llvm::product_of(match.sizes);
      }))
    return matchProduct(tensor, use);

  std::optional<Loops> loops = inferLoops(use, tensor.loops);
  std::optional<Element> result;
  if (loops && !llvm::is_contained(*loops, kExtra))
    result = getElement(*generic.getDpsInitOperand(0), *loops);
  if (!result)
    return leave(tensor);
  result->value = user->getResult(0);
  if (result->getNumLoops() == match.sizes.size()) {
    const Polynomial &formula = algebra.evaluate(*result);
    bool isForeign = !algebra.find(formula, Atom::Tensor).empty() ||
                     !algebra.find(formula, Atom::Unknown).empty();
    if (isForeign && !algebra.find(algebra.evaluate(tensor), Atom::Dot).empty())
      return leave(tensor);
    next.push_back(*result);
    return success();
  }
  // What comes from a sum over the keys is checked where it is used.
  if (result->getNumLoops() + 1 == match.sizes.size() &&
      !result->has(match.keys))
    return success();
  return leave(getReducedTerm(generic, Combiner::Sum) ==
                       generic.getMatchingBlockArgument(&use)
                   ? *result
                   : tensor);
}

LogicalResult Matcher::matchUsers() {
  SmallVector<Element> worklist{algebra[*exponential].tensors.front()};
  std::set<Element> seen;
  while (!worklist.empty()) {
    Element tensor = worklist.pop_back_val();
    if (seen.insert(tensor).second)
      // It goes on after a failure, to learn `weighsValues`.
      for (OpOperand &use : tensor.value.getUses())
        (void)matchUser(tensor, use, worklist);
  }
  return success(reason.empty());
}

bool Matcher::isCircular() const {
  llvm::SetVector<Value> descendants;
  for (const auto &[role, result] : match.results)
    if (role != Output)
      descendants.insert(result.tensor.value);
  for (const Element &operand : llvm::make_second_range(match.operands)) {
    Operation *last = operand.value.getDefiningOp();
    for (size_t i = 0; last && i < descendants.size(); ++i)
      for (Operation *user : descendants[i].getUsers())
        if (Operation *op = last->getBlock()->findAncestorOpInBlock(*user);
            op &&
            descendants[i].getDefiningOp()->getBlock() == last->getBlock() &&
            !last->isBeforeInBlock(op))
          descendants.insert_range(op->getResults());
    if (descendants.contains(operand.value))
      return true;
  }
  return false;
}

LogicalResult Matcher::checkTypes() {
  SmallVector<Type> types = weightTypes;
  for (const auto &[role, tensor] : match.operands)
    types.push_back(
        getElementTypeOrSelf(dataflow.strip(tensor, Dataflow::Layouts).value));
  match.type = *llvm::max_element(types, [](Type a, Type b) {
    return a.getIntOrFloatBitWidth() < b.getIntOrFloatBitWidth();
  });
  unsigned width = match.type.getIntOrFloatBitWidth();
  if (!isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(match.type) ||
      llvm::any_of(types, [&](Type type) {
        return type != match.type && type.getIntOrFloatBitWidth() == width;
      }))
    return refuse("its operands are not all f16, bf16, f32 or f64");
  for (Type type : algebra.roundings)
    if (type != match.type && type.getIntOrFloatBitWidth() <= width)
      return refuse("it rounds its scores or weights to less than its "
                    "operands' precision");
  return success();
}

LogicalResult Matcher::run() {
  bool hasScores = succeeded(matchScores());
  if (failed(matchUsers()) || !hasScores)
    return failure();
  if (algebra.pin)
    return refuse("a sharding is pinned on its scores or weights");
  if (!match.operands.contains(Values))
    return refuse("its weights meet no values");
  Block *backward = nullptr;
  for (const auto &[role, result] : match.results)
    if (Block *block = result.tensor.value.getDefiningOp()->getBlock();
        role != Output && block != (backward = backward ? backward : block))
      return refuse("its gradient is spread over several loops");
  // With the roles of the two passes swapped, this has attention's formulas.
  if (isCircular())
    return refuse("its softmax runs over the queries, and not over the keys");
  return checkTypes();
}

std::variant<std::monostate, Match, NearMiss>
attention::matchAttention(const Dataflow &dataflow, GenericOp op) {
  Value term = getReducedTerm(op, Combiner::Sum);
  if (!term || op.getInputs().size() != 1 || !isTensor(op.getInputs().front()))
    return {};
  // The loops of the attention are those of the sum that are not of size 1.
  Loops loops;
  SmallVector<int> reduced;
  int numLoops = 0;
  for (auto [size, iterator] :
       llvm::zip(getLoopSizes(op), op.getIteratorTypesArray())) {
    loops.push_back(size == 1 ? kUnit : numLoops++);
    if (size != 1 && iterator == utils::IteratorType::reduction)
      reduced.push_back(loops.back());
  }
  std::optional<Element> powers = getElement(op->getOpOperand(0), loops);
  if (reduced.size() != 1 || !powers || int(powers->getNumLoops()) != numLoops)
    return {};
  Element origin = dataflow.getOrigin({term, loops});
  while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(
      origin.value.getDefiningOp()))
    origin = dataflow.getOrigin(origin.getOperand(0));
  if (!origin.value.getDefiningOp<math::ExpOp>())
    return {};
  // They are numbered as the dimensions of the exponentials are.
  int keys = 0, next = 0;
  for (int &loop : powers->loops) {
    keys = loop == reduced.front() ? next : keys;
    loop = loop == kUnit ? kUnit : next++;
  }

  // A mask that is added may be no mask to the op, and yet a bias.
  std::optional<NearMiss> miss;
  for (bool expandsMasks : {true, false}) {
    Matcher matcher(dataflow, op, *powers, keys, expandsMasks);
    if (!matcher.isSoftmax())
      return {};
    if (succeeded(matcher.run()))
      return matcher.match;
    if (!miss && matcher.weighsValues)
      miss = {matcher.reason};
  }
  if (miss)
    return *miss;
  return {};
}
