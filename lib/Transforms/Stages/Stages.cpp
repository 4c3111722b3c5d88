//===- Stages.cpp - Pipeline parallelism ----------------------------------===//

#include "Spmd/Transforms/Stages.h"
#include "EndResult.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "StageBuilder.h"

#include "Spmd/Transforms/Localize.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

/// Whether the user has split an argument over the stages, as stacked layers
/// are.
static bool pinsLayers(func::FuncOp function, const Mesh &mesh,
                       const Axes &stages, int64_t numLayers) {
  return llvm::any_of(function.getArguments(), [&](BlockArgument argument) {
    auto attr = function.getArgAttrOfType<ShardingAttr>(argument.getArgNumber(),
                                                        kShardingAttr);
    return attr &&
           llvm::any_of(llvm::zip(mesh.resolve(attr, getRank(argument)).dims,
                                  getShape(argument)),
                        [&](auto dim) {
                          return std::get<0>(dim).overlaps(stages) &&
                                 std::get<1>(dim) == numLayers;
                        });
  });
}

llvm::Error spmd::splitIntoStages(func::FuncOp function, const Mesh &mesh,
                                  StageOptions options) {
  llvm::Expected<StepParts> step = StepParts::get(function);
  if (!step)
    return step.takeError();
  Axes stages = mesh.find(options.axis);
  int64_t numLayers = step->layers.count,
          numMicrobatches = *getTripCount(step->loop);
  // A stage may have only the embedding, or only the loss.
  if (options.interleave > (numLayers + 2) / stages.getSize())
    return llvm::createStringError(
        llvm::formatv(
            "its {0} layers are too few for {1} stages with interleave={2}",
            numLayers, stages.getSize(), options.interleave)
            .str());
  if (numLayers > INT16_MAX ||
      numMicrobatches >
          kMaxPipelinePasses / (stages.getSize() * options.interleave))
    return llvm::createStringError(
        llvm::formatv("its stages times its chunks times its micro-batches "
                      "pass the limit of {0}, or its layers that of {1}",
                      kMaxPipelinePasses, INT16_MAX)
            .str());

  bool sharesLoss =
      options.schedule == SchedulePolicy::SharedLoss && step->layers.backward;
  if (sharesLoss && !EndResult::canShareLoss(*step))
    return llvm::createStringError(
        "the stages cannot share its loss, since one of its results is no sum, "
        "product, maximum or minimum over the micro-batches");

  bool isPinned = pinsLayers(function, mesh, stages, numLayers);
  LayerSplit split(numLayers, stages.getSize(), options.interleave,
                   isPinned ? EndWork() : EndWork(step->layers), sharesLoss);
  PipelineSchedule schedule(resolvePolicy(options.schedule, options.interleave),
                            stages.getSize(), numMicrobatches, split.layers,
                            step->layers.backward != nullptr);
  function->setAttr(kPipelineAttr, schedule.getAttr(options.axis));
  StageRows rows(schedule);
  buildTickLoop(*step, schedule, rows);
  // XLA's callers keep their own order, so its rows would move in any case.
  if ((!isPinned && function->hasAttr(kOnXlaAttr)) ||
      !rows.storeInStageOrder(function))
    rows.pinMoves(mesh, stages);
  eraseDeadOps(function.front());
  return llvm::Error::success();
}

LogicalResult spmd::formPipeline(func::FuncOp function, const Mesh &mesh,
                                 int64_t microbatches, StageOptions options) {
  if (!function->hasAttr(kMicrobatchesAttr))
    findOrRollLayers(function);
  if (failed(splitIntoMicrobatches(function, microbatches, /*needsLoop=*/true)))
    return failure();
  dispatchRows(function);
  if (llvm::Error error = splitIntoStages(function, mesh, options))
    return emitError(function.getLoc())
           << "cannot split @" << function.getName()
           << " into pipeline stages: " << toString(std::move(error));
  return success();
}
