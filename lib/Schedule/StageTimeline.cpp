//===- StageTimeline.cpp - When each stage works --------------------------===//

#include "Spmd/Schedule/StageTimeline.h"

using namespace mlir;
using namespace mlir::spmd;

/// Moves on the time at which the links of each stage are free, past one
/// transfer.
static void addTransfer(const PipelineSchedule &schedule, int64_t tick,
                        Phase direction, double seconds, bool isLockstep,
                        std::vector<double> &linksFree) {
  std::vector<double> ready = linksFree;
  for (int64_t sender : llvm::seq(schedule.getNumStages())) {
    if (!isLockstep && !schedule.sends(direction, sender, tick))
      continue;
    int64_t receiver = schedule.getReceiver(direction, sender);
    double end = std::max(ready[sender], ready[receiver]) + seconds;
    for (int64_t stage : {sender, receiver})
      linksFree[stage] = std::max(linksFree[stage], end);
  }
}

StageTimeline::StageTimeline(const PipelineSchedule &schedule,
                             const TickCosts &costs)
    : stages(schedule.getNumStages()) {
  std::vector<double> clocks(stages.size());
  for (int64_t tick : llvm::seq(schedule.getNumTicks())) {
    std::vector<double> linksFree = clocks;
    for (auto [direction, length] : costs.transfers)
      addTransfer(schedule, tick, direction, length, costs.isLockstep,
                  linksFree);
    for (auto [number, stage, now] : llvm::enumerate(stages, clocks)) {
      double work = 0, shared = 0;
      for (const TickCosts::Part &part : costs.parts) {
        double own = schedule.lookUp(part.trips, number, tick) * part.seconds;
        if (schedule.sharesLoss() && part.trips == ActionField::ComputesLoss)
          shared += own;
        else
          work += own;
      }
      // XLA runs no loop beside a collective.
      if (costs.isLockstep)
        now = linksFree[number];
      if (const Action &action = schedule.getAction(number, tick);
          action.kind != Action::Idle)
        stage.intervals.push_back({action, now, work});
      // A loss counts as part of its backward pass, wherever it runs.
      if (shared > 0)
        stage.intervals.push_back(
            {{Action::Backward,
              int32_t(
                  schedule.lookUp(ActionField::LossMicrobatch, number, tick)),
              int32_t(schedule.getInterleave() - 1)},
             now + work,
             shared});
      work += shared;
      now = std::max(now + work, linksFree[number]) + costs.overheadSeconds;
      stage.busySeconds += work + costs.overheadSeconds;
    }
  }
  seconds = *llvm::max_element(clocks);
}

int64_t StageTimeline::getBusiest() const {
  return llvm::max_element(stages,
                           [](const Stage &a, const Stage &b) {
                             return a.busySeconds < b.busySeconds;
                           }) -
         stages.begin();
}
