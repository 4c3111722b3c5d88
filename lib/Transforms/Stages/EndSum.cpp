//===- EndSum.cpp - A result of the embedding or the loss -----------------===//

#include "EndSum.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// How each micro-batch adds to `carried`, if it reads it at all. Rows that
/// different micro-batches write add up too, since the others stay zero.
static std::optional<Combiner> findCombiner(BlockArgument carried) {
  if (carried.use_empty())
    return std::nullopt;
  OpOperand &use = *carried.use_begin();
  Operation *user = use.getOwner();
  if (auto generic = dyn_cast<linalg::GenericOp>(user);
      generic && generic.isDpsInput(&use))
    return matchCombiner(generic.getBody()->back().getOperand(0),
                         generic.getMatchingBlockArgument(&use));
  return isControlFlow(user) ? Combiner::Sum : getShardingRule(user).combiner;
}

EndSum::EndSum(const StepParts &step, const PipelineSchedule &schedule,
               unsigned number)
    : loop(step.loop),
      loc(scf::ForOp(step.loop).getYieldedValues()[number].getLoc()),
      init(scf::ForOp(step.loop).getInitArgs()[number]),
      numStages(schedule.getNumStages()) {
  if (!llvm::is_contained(step.sums[StepParts::Loss], number))
    return;
  owner = schedule.getLossStage(/*microbatch=*/0);
  if (schedule.sharesLoss())
    combiner = findCombiner(scf::ForOp(step.loop).getRegionIterArg(number));
}

Value EndSum::buildStart() const {
  if (!combiner)
    return init;
  ImplicitLocOpBuilder b(loc, loop);
  Type type = getElementTypeOrSelf(init);
  return buildSplat(b, getShape(init),
                    combiner == Combiner::Sum
                        ? b.getZeroAttr(type)
                        : getNeutralValue(*combiner, type));
}

Value EndSum::buildTotal(Value own) const {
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
