//===- PipelineLoss.cpp - Where and when a pipeline computes its loss -----===//
//
// Between two stages, passes in one direction use at most every other tick. The
// outputs and gradients of a shared loss travel in the ticks that are left, so
// they need no transfers or buffers of their own.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Dialect/Pipeline.h"

using namespace mlir;
using namespace mlir::spmd;

bool PipelineSchedule::endsModel(Action::Kind kind, int64_t stage,
                                 int64_t tick) const {
  const Action &action = actions[stage][tick];
  return action.kind == kind &&
         getChunk(stage, action) + 1 == std::ssize(layers);
}

int64_t PipelineSchedule::findLoss(int64_t stage, int64_t tick) const {
  if (sharesLoss())
    return errands[stage][tick].loss;
  return endsModel(has(Action::Backward) ? Action::Backward : Action::Forward,
                   stage, tick)
             ? actions[stage][tick].microbatch
             : -1;
}

LogicalResult PipelineSchedule::routeLosses(EmitErrorFn emitError) {
  int64_t last = getNumStages() - 1;
  if (!has(Action::Backward) || std::ssize(lossStages) != numMicrobatches ||
      llvm::any_of(lossStages,
                   [&](int64_t stage) { return stage < 0 || stage > last; }))
    return emitError() << "expected 'losses' to name a stage for each "
                          "micro-batch of a schedule with backward passes";

  errands.assign(getNumStages(), std::vector<Errand>(getNumTicks()));
  // Takes a value from `stage` in `tick` to the stage that is `hops` away.
  auto carry = [&](Phase direction, int64_t stage, int64_t tick,
                   int64_t hops) -> LogicalResult {
    Action::Kind pass =
        direction == Phase::Forward ? Action::Forward : Action::Backward;
    for (; hops >= 0; --hops, tick += kHop) {
      Errand &errand = errands[stage][tick];
      if (std::exchange(errand.carries[int(direction)], true) ||
          actions[stage][tick].kind == pass)
        return emitError() << "stage " << stage << " has two "
                           << (pass == Action::Forward ? "activations"
                                                       : "gradients")
                           << " to pass on in tick " << tick;
      errand.passesOn[int(direction)] = hops > 0;
      stage = getReceiver(direction, stage);
    }
    return success();
  };

  std::vector<int64_t> starts(numMicrobatches);
  for (auto [tick, action] : llvm::enumerate(actions.back())) {
    if (endsModel(Action::Forward, last, tick))
      starts[action.microbatch] = tick + 1;
    if (!endsModel(Action::Backward, last, tick))
      continue;
    int64_t stage = lossStages[action.microbatch],
            hops = (stage + 1) % getNumStages(),
            start = starts[action.microbatch],
            lossTick = start + kHop * hops + 1,
            expected = lossTick + kHop * hops + 1;
    if (int64_t(tick) != expected)
      return emitError() << action.str() << " on stage " << last
                         << " is in tick " << tick
                         << ", but its loss is computed on stage " << stage
                         << " in tick " << lossTick << "; expected tick "
                         << expected;
    if (failed(carry(Phase::Forward, last, start, hops)) ||
        failed(carry(Phase::Backward, stage, lossTick, hops)))
      return failure();
    errands[stage][lossTick].loss = action.microbatch;
  }
  return success();
}
