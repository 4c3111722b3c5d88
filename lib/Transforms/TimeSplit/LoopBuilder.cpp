//===- LoopBuilder.cpp - Build a loop in time -----------------------------===//

#include "../Stacks.h"
#include "Spmd/Dialect/Spmd.h"
#include "Spmd/Rules/Storage.h"
#include "TimeLoop.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// A value of the body that is used after the loop.
struct Output {
  OpResult value;
  SmallVector<OpOperand *> uses;
  /// Before the body was split.
  Type type;
  /// For a partial value.
  Combiner combiner = Combiner::Sum;
  /// The operand from which its op starts to combine, if it has one.
  OpOperand *accumulator = nullptr;
};

class LoopBuilder {
public:
  LoopBuilder(const TimeLoop &plan, int64_t count, Location loc)
      : axis(plan.axis), count(count), body(plan.body),
        block(*body.front()->getBlock()), loc(loc) {}

  void run();

private:
  bool isInBody(Operation *op) const {
    return body.contains(block.findAncestorOpInBlock(*op));
  }
  SmallVector<Output> findOutputs() const;
  /// The ops among those of the body that have to wait for the loop.
  SmallVector<Operation *> findDependents() const;

  /// `shape`, with the digit as a dimension of its own.
  Shape getDigitShape(ArrayRef<int64_t> shape, TimeDigit digit) const;
  Shape getPartShape(ArrayRef<int64_t> shape, TimeDigit digit) const;
  /// This iteration's part of a whole value, made before `user`.
  Value getPart(Value whole, TimeDigit digit, Operation *user);
  Value readPart(ImplicitLocOpBuilder &b, Value whole, TimeDigit digit);
  /// Fits the sizes and indices that `op` spells out to its part of `factor`.
  void adjust(Operation *op, TimeDigit factor);
  void splitUnit(Operation *unit);
  /// What comes from outside a loop is resharded before it. With a barrier
  /// inside, a weight may instead be gathered in each iteration, as FSDP does.
  void passWeightsThroughBarriers();

  Value buildInitial(ImplicitLocOpBuilder &b, const Output &output);
  Value buildNext(ImplicitLocOpBuilder &b, const Output &output, Value carried);
  Value buildFinal(ImplicitLocOpBuilder &b, const Output &output,
                   Value carried);

  const TimeAxis &axis;
  int64_t count;
  const llvm::SetVector<Operation *> &body;
  Block &block;
  Location loc;
  scf::ForOp loop;
  /// The number of the iteration, as a tensor.
  Value time;
  DenseMap<std::tuple<Value, Block *, unsigned, int64_t>, Value> parts;
};
} // namespace

SmallVector<Output> LoopBuilder::findOutputs() const {
  SmallVector<Output> outputs;
  for (Operation *unit : body) {
    for (OpResult result : unit->getResults()) {
      Output output{result, {}, result.getType()};
      for (OpOperand &use : result.getUses())
        if (!isInBody(use.getOwner()))
          output.uses.push_back(&use);
      if (output.uses.empty())
        continue;
      if (axis.isPartial(result))
        output.combiner = axis.getCombiner(result);
      if (axis.isPartial(result) && !isControlFlow(unit)) {
        const ShardingRule &rule = axis.scope.getRule(unit);
        auto accumulators = llvm::filter_to_vector(
            llvm::make_pointer_range(unit->getOpOperands()),
            [&](OpOperand *operand) {
              return rule.operands[operand->getOperandNumber()].isAccumulator;
            });
        if (!accumulators.empty())
          output.accumulator = accumulators[result.getResultNumber()];
      }
      outputs.push_back(std::move(output));
    }
  }
  return outputs;
}

SmallVector<Operation *> LoopBuilder::findDependents() const {
  DenseSet<Operation *> tainted(llvm::from_range, body);
  SmallVector<Operation *> dependents;
  for (Operation *op = body.front(); op != body.back();
       op = op->getNextNode()) {
    for (Value input : getInputs(op))
      if (tainted.contains(input.getDefiningOp()) && tainted.insert(op).second)
        dependents.push_back(op);
  }
  return dependents;
}

Shape LoopBuilder::getDigitShape(ArrayRef<int64_t> shape,
                                 TimeDigit digit) const {
  Shape result(shape);
  result[digit.position] /= count * digit.stride;
  auto *added = result.insert(result.begin() + digit.position + 1, count);
  if (digit.stride != 1)
    result.insert(added + 1, digit.stride);
  return result;
}

Shape LoopBuilder::getPartShape(ArrayRef<int64_t> shape,
                                TimeDigit digit) const {
  Shape result(shape);
  result[digit.position] /= count;
  return result;
}

/// The maps with which a lookup reaches one index of dimension `dim` of a table
/// of `rank`, and all of the others.
static ArrayAttr getIndexMaps(Builder &b, unsigned rank, unsigned dim) {
  SmallVector<AffineExpr> position(
      b.getMultiDimIdentityMap(rank - 1).getResults());
  position.insert(position.begin() + dim, b.getAffineSymbolExpr(0));
  return b.getAffineMapArrayAttr(
      {AffineMap::get(rank - 1, 1, position, b.getContext()),
       AffineMap::get(rank - 1, 0, b.getContext())});
}

Value LoopBuilder::readPart(ImplicitLocOpBuilder &b, Value whole,
                            TimeDigit digit) {
  Shape shape = getDigitShape(getShape(whole), digit);
  Value table = buildReshape(b, whole, shape);
  ArrayAttr maps = getIndexMaps(b, shape.size(), digit.position + 1);
  shape.erase(shape.begin() + digit.position + 1);
  auto read =
      GatherOp::create(b, cast<RankedTensorType>(whole.getType()).clone(shape),
                       table, time, maps);
  read->setAttr(kKeepsOrderAttr, b.getUnitAttr());
  return buildReshape(b, read, getPartShape(getShape(whole), digit));
}

Value LoopBuilder::getPart(Value whole, TimeDigit digit, Operation *user) {
  // What a unit takes from outside is read once, before it.
  Operation *maker = whole.getDefiningOp();
  bool isGenerated = axis.scope.generated.contains(whole);
  if (!isGenerated && !loop.getRegion().isAncestor(whole.getParentRegion()))
    user = loop.getBody()->findAncestorOpInBlock(*user);
  std::tuple key(whole, user->getBlock(), digit.position, digit.stride);
  if (Value known = parts.lookup(key))
    return known;

  ImplicitLocOpBuilder b(user->getLoc(), user);
  Shape shape = getPartShape(getShape(whole), digit);
  if (TypedAttr splat = getSplatValue(whole))
    return parts[key] = buildSplat(b, shape, splat);
  if (isUndefined(whole))
    return parts[key] = buildEmpty(b, shape, getElementTypeOrSelf(whole));
  const ShardingRule *rule = isGenerated ? &axis.scope.getRule(maker) : nullptr;
  std::optional<TimeDigit> factor =
      rule ? getFactorDigit(maker, *rule, rule->results[0], digit, axis.count)
           : std::nullopt;
  if (!factor)
    return parts[key] = readPart(b, whole, digit);
  Operation *copy = b.clone(*maker);
  copy->removeDiscardableAttr(kIdAttr);
  for (auto [operand, tensor] :
       llvm::zip(copy->getOpOperands(), rule->operands))
    if (std::optional<TimeDigit> dim = getDimDigit(*rule, tensor, *factor))
      operand.set(getPart(operand.get(), *dim, copy));
  copy->getResult(0).setType(rule->results[0].type.clone(shape));
  adjust(copy, *factor);
  return parts[key] = copy->getResult(0);
}

void LoopBuilder::adjust(Operation *op, TimeDigit factor) {
  updateSpelledSizes(op);
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic)
    return;
  for (auto index :
       llvm::to_vector(generic.getBody()->getOps<linalg::IndexOp>())) {
    if (index.getDim() != factor.position)
      continue;
    ImplicitLocOpBuilder b(index.getLoc(), index);
    AffineExpr local = b.getAffineDimExpr(0), iteration = b.getAffineDimExpr(1);
    AffineExpr original =
        (local.floorDiv(factor.stride) * count + iteration) * factor.stride +
        local % factor.stride;
    index.replaceAllUsesWith(affine::expandAffineExpr(
        b, b.getLoc(), original,
        {linalg::IndexOp::create(b, index.getDim()), loop.getInductionVar()},
        {}));
    index.erase();
  }
}

void LoopBuilder::splitUnit(Operation *unit) {
  SmallVector<Operation *> ops;
  unit->walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isControlFlow(op) ? WalkResult::advance() : WalkResult::skip();
  });
  auto shrink = [&](Value value) {
    if (std::optional<TimeDigit> digit = axis.getMade(value))
      value.setType(cast<RankedTensorType>(value.getType())
                        .clone(getPartShape(getShape(value), *digit)));
  };
  for (Operation *op : ops) {
    for (OpOperand &use : op->getOpOperands()) {
      Value value = use.get();
      bool isPart = axis.getMade(value) &&
                    loop.getRegion().isAncestor(value.getParentRegion());
      if (std::optional<TimeDigit> digit = axis.getWanted(use);
          digit && !isPart)
        use.set(getPart(value, *digit, op));
    }
    llvm::for_each(op->getResults(), shrink);
    for (Region &region : op->getRegions())
      for (Block &nested : region)
        llvm::for_each(nested.getArguments(), shrink);
    if (std::optional<TimeDigit> factor = axis.getFactor(op))
      adjust(op, *factor);
  }
}

void LoopBuilder::passWeightsThroughBarriers() {
  DenseMap<Value, Value> inside;
  for (Operation *unit : body) {
    auto product = dyn_cast<linalg::GenericOp>(unit);
    if (!product || !isContraction(product))
      continue;
    for (OpOperand *use : product.getDpsInputOperands()) {
      Value weight = use->get();
      if (!isTensor(weight) || axis.scope.generated.contains(weight) ||
          loop.getRegion().isAncestor(weight.getParentRegion()))
        continue;
      ImplicitLocOpBuilder b(unit->getLoc(), unit);
      Value &barrier = inside[weight];
      use->set(barrier = barrier ? barrier : BarrierOp::create(b, weight));
    }
  }
}

/// What `output` starts from, if nothing else is to be combined with it.
static Value buildStart(ImplicitLocOpBuilder &b, const Output &output,
                        Type type) {
  return buildSplat(b, getShape(output.value),
                    output.combiner == Combiner::Sum
                        ? b.getZeroAttr(type)
                        : getNeutralValue(output.combiner, type));
}

/// Many terms in a narrow float would lose the small ones.
static Type getAccumulatorType(const Output &output) {
  Type type = getElementTypeOrSelf(output.type);
  bool rounds =
      llvm::is_contained({Combiner::Sum, Combiner::Product}, output.combiner);
  return rounds && (type.isBF16() || type.isF16())
             ? Float32Type::get(type.getContext())
             : type;
}

Value LoopBuilder::buildInitial(ImplicitLocOpBuilder &b, const Output &output) {
  Type element = getElementTypeOrSelf(output.type);
  if (!isTensor(output.value))
    return buildNumber(b, element, 0);
  ArrayRef<int64_t> shape = getShape(output.value);
  if (std::optional<TimeDigit> digit = axis.getMade(output.value))
    return buildEmpty(b, getDigitShape(shape, *digit), element);
  if (!axis.isPartial(output.value))
    return buildEmpty(b, shape, element);
  Type wide = getAccumulatorType(output);
  return output.accumulator ? buildFloatCast(b, output.accumulator->get(), wide)
                            : buildStart(b, output, wide);
}

Value LoopBuilder::buildNext(ImplicitLocOpBuilder &b, const Output &output,
                             Value carried) {
  Value value = output.value;
  if (std::optional<TimeDigit> digit = axis.getMade(value)) {
    Shape shape(getShape(carried));
    ArrayAttr maps = getIndexMaps(b, shape.size(), digit->position + 1);
    shape.erase(shape.begin() + digit->position + 1);
    Value written =
        buildOverwrite(b, carried, time, buildReshape(b, value, shape), maps);
    written.getDefiningOp()->setAttr(kKeepsOrderAttr, b.getUnitAttr());
    return written;
  }
  if (!axis.isPartial(value))
    return value;
  if (output.combiner == Combiner::Sum)
    if (Value sum = accumulateRows(value, carried))
      return sum;
  Type wide = getElementTypeOrSelf(carried), own = getElementTypeOrSelf(value);
  if (output.accumulator && wide == own) {
    output.accumulator->set(carried);
    return value;
  }
  if (output.accumulator) {
    ImplicitLocOpBuilder before(b.getLoc(), output.value.getOwner());
    output.accumulator->set(buildStart(before, output, own));
  }
  Value next = buildElementwise(
      b, getShape(value), wide, {carried, buildFloatCast(b, value, wide)},
      [&](ImplicitLocOpBuilder &at, ValueRange x) {
        return buildCombination(at, output.combiner, x[0], x[1]);
      });
  if (output.combiner == Combiner::Sum)
    next.getDefiningOp()->setAttr(kAccumulatesAttr, b.getUnitAttr());
  return next;
}

Value LoopBuilder::buildFinal(ImplicitLocOpBuilder &b, const Output &output,
                              Value carried) {
  if (carried.getType() == output.type)
    return carried;
  auto type = cast<RankedTensorType>(output.type);
  return buildFloatCast(b, buildReshape(b, carried, type.getShape()),
                        type.getElementType());
}

void LoopBuilder::run() {
  SmallVector<Output> outputs = findOutputs();
  SmallVector<Operation *> dependents = findDependents();
  Operation *next = body.back()->getNextNode();
  ImplicitLocOpBuilder b(loc, next);
  auto inits = llvm::map_to_vector(outputs, [&](const Output &output) {
    b.setLoc(output.value.getLoc());
    return buildInitial(b, output);
  });
  b.setLoc(loc);
  Type index = b.getIndexType();
  Value zero = buildNumber(b, index, 0), end = buildNumber(b, index, count),
        one = buildNumber(b, index, 1);
  loop = scf::ForOp::create(b, zero, end, one, inits,
                            [](OpBuilder &, Location, Value, ValueRange) {});

  b.setInsertionPointToEnd(loop.getBody());
  time = buildIndexTensor(b, loop.getInductionVar());
  for (Operation *unit : body)
    unit->moveBefore(loop.getBody(), loop.getBody()->end());
  for (Operation *unit : body)
    splitUnit(unit);

  passWeightsThroughBarriers();

  // Each part is put away as soon as it is made.
  SmallVector<Value> yielded;
  for (auto [output, carried] : llvm::zip(outputs, loop.getRegionIterArgs())) {
    b.setLoc(output.value.getLoc());
    b.setInsertionPointAfterValue(output.value);
    yielded.push_back(buildNext(b, output, carried));
  }
  b.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(b, loc, yielded);

  b.setInsertionPoint(next);
  for (auto [output, carried] : llvm::zip(outputs, loop.getResults())) {
    b.setLoc(output.value.getLoc());
    Value whole = buildFinal(b, output, carried);
    for (OpOperand *use : output.uses)
      use->set(whole);
  }
  for (Operation *op : dependents)
    op->moveBefore(next);
}

void TimeLoop::build(int64_t count, Location loc) const {
  LoopBuilder(*this, count, loc).run();
}
