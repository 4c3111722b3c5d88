//===- Dataflow.cpp - Follow an element through a program -----------------===//

#include "Dataflow.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::attention;
using linalg::GenericOp;

/// Far more ops than lie between a checkpoint and the queries of its layer.
static constexpr unsigned kMaxDepth = 200;

/// The loop of its generic op that indexes each dimension of `operand`.
static std::optional<Loops> getOwnLoops(OpOperand &operand) {
  if (!isTensor(operand.get()))
    return std::nullopt;
  AffineMap map =
      cast<GenericOp>(operand.getOwner()).getMatchingIndexingMap(&operand);
  Loops loops;
  for (auto [index, size] :
       llvm::zip(map.getResults(), getShape(operand.get()))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (size != 1 &&
        (!loop || llvm::is_contained(loops, int(loop.getPosition()))))
      return std::nullopt;
    loops.push_back(size == 1 ? kUnit : loop.getPosition());
  }
  return loops;
}

std::optional<Loops> attention::inferLoops(OpOperand &operand,
                                           ArrayRef<int> loops, int extra) {
  std::optional<Loops> own = getOwnLoops(operand);
  if (!own)
    return std::nullopt;
  Shape sizes = getLoopSizes(cast<GenericOp>(operand.getOwner()));
  Loops all(sizes.size(), kUnit);
  for (auto [position, loop] : llvm::zip(*own, loops))
    if (position != kUnit)
      all[position] = loop;
  for (auto [loop, size] : llvm::zip(all, sizes)) {
    if (loop != kUnit || size == 1)
      continue;
    if (llvm::is_contained(all, extra))
      return std::nullopt;
    loop = extra;
  }
  return all;
}

std::optional<Element> attention::getElement(OpOperand &operand,
                                             ArrayRef<int> opLoops) {
  std::optional<Loops> loops = getOwnLoops(operand);
  if (!loops)
    return std::nullopt;
  for (int &loop : *loops)
    loop = loop == kUnit ? kUnit : opLoops[loop];
  return Element{operand.get(), *loops};
}

std::optional<Element> attention::getReshaped(const Element &tensor,
                                              Value reshaped) {
  auto getLongDims = [](Value value) {
    return llvm::filter_to_vector(getShape(value),
                                  [](int64_t size) { return size != 1; });
  };
  if (getLongDims(tensor.value) != getLongDims(reshaped))
    return std::nullopt;
  auto loops = llvm::filter_to_vector(tensor.loops,
                                      [](int loop) { return loop != kUnit; });
  Element result{reshaped};
  const int *next = loops.begin();
  for (int64_t size : getShape(reshaped))
    result.loops.push_back(size == 1 ? kUnit : *next++);
  return result;
}

Value attention::getReducedTerm(GenericOp op, Combiner combiner) {
  if (op->getNumResults() != 1 || op.getNumReductionLoops() == 0)
    return {};
  Value init = op.getOutputs().front(),
        running = op.getBody()->getArguments().back(),
        next = op.getBody()->getTerminator()->getOperand(0);
  bool startsEmpty =
      combiner == Combiner::Sum
          ? isZeroSplat(init)
          : getSplatValue(init) == getNeutralValue(combiner, next.getType());
  if (matchCombiner(next, running) != combiner || !startsEmpty)
    return {};
  Operation *combination = next.getDefiningOp();
  return combination->getOperand(combination->getOperand(0) == running);
}

Dataflow::Dataflow(func::FuncOp function) {
  walkProgram(function.front(), [&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop)
      return;
    for (const Stack &stack : findStacks(loop)) {
      stacks[loop].push_back(stack);
      stackOf[stack.write] = stack;
      for (GatherOp read : stack.reads)
        stackOf[read] = stack;
    }
  });
}

ArrayRef<GatherOp> Dataflow::getReads(Operation *write) const {
  auto found = stackOf.find(write);
  return found == stackOf.end() ? ArrayRef<GatherOp>() : found->second.reads;
}

std::optional<Element> Dataflow::getSource(const Element &element) const {
  if (auto argument = dyn_cast<BlockArgument>(element.value)) {
    auto op = dyn_cast<GenericOp>(argument.getOwner()->getParentOp());
    if (!op || (op.isDpsInit(op.getMatchingOpOperand(argument)) &&
                op.getNumReductionLoops() != 0))
      return std::nullopt;
    return getElement(*op.getMatchingOpOperand(argument), element.loops);
  }
  Operation *op = element.value.getDefiningOp();
  if (isa<ConstraintOp, BarrierOp, tensor::CollapseShapeOp,
          tensor::ExpandShapeOp>(op))
    return getReshaped(element, op->getOperand(0));
  if (auto found = stackOf.find(op);
      found != stackOf.end() && isa<GatherOp>(op))
    return Element{ScatterOp(found->second.write).getUpdates().front(),
                   element.loops};

  auto generic = dyn_cast<GenericOp>(op);
  if (!generic || op->getNumResults() != 1)
    return std::nullopt;
  std::optional<Loops> loops =
      inferLoops(*generic.getDpsInitOperand(0), element.loops);
  if (!loops ||
      llvm::count(*loops, kExtra) != llvm::count(element.loops, kExtra))
    return std::nullopt;
  // The transpose of a broadcast may sum over dimensions of size 1 alone.
  Value scalar = generic.getNumReductionLoops() == 0
                     ? generic.getBody()->getTerminator()->getOperand(0)
                     : getReducedTerm(generic, Combiner::Sum);
  return scalar ? std::optional(Element{scalar, *loops}) : std::nullopt;
}

Element Dataflow::getOrigin(Element element) const {
  while (std::optional<Element> source = getSource(element))
    element = *source;
  return element;
}

Element Dataflow::strip(Element element, Reach reach) const {
  Element tensor = element;
  for (std::optional<Element> next = element; next;) {
    Operation *op = next->value.getDefiningOp();
    if (isTensor(next->value)) {
      if (reach == Layouts && next->getNumLoops() < element.getNumLoops())
        break;
      tensor = *next;
    }
    if (reach != Boundaries &&
        isa_and_nonnull<ConstraintOp, BarrierOp, GatherOp>(op))
      break;
    next = isa_and_nonnull<arith::ExtFOp>(op) ? next->getOperand(0)
                                              : getSource(*next);
  }
  return tensor;
}

/// Each dimension of `tensor` with a loop of its own.
static Element getAnyElement(Value tensor) {
  Element element{tensor};
  for (auto [dim, size] : llvm::enumerate(getShape(tensor)))
    element.loops.push_back(size == 1 ? kUnit : dim);
  return element;
}

bool Dataflow::areComputedAlike(Value a, Value b, unsigned depth) const {
  if (a == b)
    return true;
  auto x = dyn_cast<OpResult>(a), y = dyn_cast<OpResult>(b);
  if (!x || !y || x.getResultNumber() != y.getResultNumber() ||
      depth == kMaxDepth || isElidedConstant(x.getOwner()) ||
      isControlFlow(x.getOwner()) || !isMemoryEffectFree(x.getOwner()))
    return false;
  if (auto known = compared.find({a, b}); known != compared.end())
    return known->second;
  DenseMap<Value, Value> paired;
  auto check = [&](Value p, Value q) {
    if (!isTensor(p))
      return success(p == q || paired.lookup(p) == q);
    return success(p.getType() == q.getType() &&
                   areEqual(getAnyElement(p), getAnyElement(q), depth + 1));
  };
  using Equivalence = OperationEquivalence;
  bool isAlike = Equivalence::isEquivalentTo(
      x.getOwner(), y.getOwner(), check,
      [&](Value p, Value q) { paired[p] = q; },
      Equivalence::Flags(Equivalence::IgnoreLocations |
                         Equivalence::IgnoreDiscardableAttrs));
  return compared[{a, b}] = isAlike;
}

bool Dataflow::areEqual(const Element &a, const Element &b,
                        unsigned depth) const {
  Element x = strip(a, Boundaries), y = strip(b, Boundaries);
  if (TypedAttr splat = getSplatValue(x.value))
    return splat == getSplatValue(y.value);
  return x.loops == y.loops && areComputedAlike(x.value, y.value, depth);
}

bool Dataflow::areEqual(const Element &a, const Element &b) const {
  return areEqual(a, b, /*depth=*/0);
}
