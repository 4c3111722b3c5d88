//===- EndResult.cpp - A result of the embedding or the loss --------------===//

#include "EndResult.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// How the owner of `use` combines it with other values, if it does.
static std::optional<Combiner> getCombinerOf(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto scatter = dyn_cast<ScatterOp>(user))
    return getScatterCombiner(scatter);
  if (auto generic = dyn_cast<linalg::GenericOp>(user);
      generic && generic.isDpsInput(&use))
    return generic->getNumResults() != 1
               ? std::nullopt
               : matchCombiner(generic.getBody()->back().getOperand(0),
                               generic.getMatchingBlockArgument(&use));
  if (isControlFlow(user) || user->hasTrait<OpTrait::IsTerminator>())
    return std::nullopt;
  ShardingRule rule = getShardingRule(user);
  return rule.operands[use.getOperandNumber()].isAccumulator
             ? std::optional(rule.combiner)
             : std::nullopt;
}

/// Whether the results of `op` have elements of its operands, unchanged.
static bool onlyMoves(Operation *op) {
  auto scatter = dyn_cast<ScatterOp>(op);
  return scatter ? isOverwrite(scatter)
                 : isa<GatherOp>(op) || sharesMemory(op) ||
                       getStorage(op) == Storage::View;
}

/// How each micro-batch adds to `carried`, which it may do in chunks. Rows that
/// different micro-batches write add up too, since the others stay zero.
static std::optional<Combiner> findCombiner(BlockArgument carried) {
  std::optional<Combiner> found;
  llvm::SetVector<Value> values;
  values.insert(carried);
  for (size_t i = 0; i < values.size(); ++i) {
    for (OpOperand &use : values[i].getUses()) {
      Operation *user = use.getOwner();
      if (auto loop = dyn_cast<scf::ForOp>(user)) {
        values.insert(loop.getTiedLoopRegionIterArg(&use));
      } else if (isa<scf::YieldOp>(user)) {
        if (user->getBlock() != carried.getOwner())
          values.insert(user->getParentOp()->getResult(use.getOperandNumber()));
      } else {
        if (!onlyMoves(user)) {
          std::optional<Combiner> own = getCombinerOf(use);
          if (!own || std::exchange(found, own).value_or(*own) != own)
            return std::nullopt;
        }
        values.insert_range(user->getResults());
      }
    }
  }
  return found.value_or(Combiner::Sum);
}

bool EndResult::canShareLoss(const StepParts &step) {
  return llvm::all_of(step.sums[StepParts::Loss], [&](unsigned number) {
    return findCombiner(scf::ForOp(step.loop).getRegionIterArg(number))
        .has_value();
  });
}

EndResult::EndResult(const StepParts &step, const PipelineSchedule &schedule,
                     unsigned number)
    : loop(step.loop),
      loc(scf::ForOp(step.loop).getYieldedValues()[number].getLoc()),
      init(scf::ForOp(step.loop).getInitArgs()[number]),
      numStages(schedule.getNumStages()) {
  if (!llvm::is_contained(step.sums[StepParts::Loss], number))
    return;
  owner = schedule.getLossStage(/*microbatch=*/0);
  // What no micro-batch reads is the same after each.
  if (BlockArgument carried = scf::ForOp(step.loop).getRegionIterArg(number);
      schedule.sharesLoss() && !carried.use_empty())
    combiner = findCombiner(carried);
}

Value EndResult::buildStart() const {
  if (!combiner)
    return init;
  ImplicitLocOpBuilder b(loc, loop);
  Type type = getElementTypeOrSelf(init);
  return buildSplat(b, getShape(init),
                    combiner == Combiner::Sum
                        ? b.getZeroAttr(type)
                        : getNeutralValue(*combiner, type));
}

Value EndResult::buildTotal(Value own) const {
  ImplicitLocOpBuilder b(loc, loop);
  auto type = cast<RankedTensorType>(own.getType());
  Value all = FromStagesOp::create(
      b, type.clone(stackShape(numStages, type.getShape())), own);
  if (!combiner) {
    Value row =
        buildRowRead(b, all, buildSplat(b, {}, b.getI32IntegerAttr(owner)));
    for (Operation *read : all.getUsers())
      read->setAttr(kKeepsOrderAttr, b.getUnitAttr());
    return row;
  }
  AffineMap loops = b.getMultiDimIdentityMap(getRank(all));
  return buildGeneric(
             b, loops.getNumDims(), {{all, loops}},
             {{isUndefined(init) ? buildStart() : init, loops.dropResult(0)}},
             [&](ImplicitLocOpBuilder &at, ValueRange x) -> SmallVector<Value> {
               return {buildCombination(at, *combiner, x[1], x[0])};
             })
      .getResult(0);
}
