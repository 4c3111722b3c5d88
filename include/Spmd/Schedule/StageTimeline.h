//===- StageTimeline.h - When each stage works ------------------*- C++ -*-===//

#ifndef SPMD_SCHEDULE_STAGETIMELINE_H
#define SPMD_SCHEDULE_STAGETIMELINE_H

#include "Spmd/Dialect/Pipeline.h"

namespace mlir::spmd {

/// What the body of the loop over ticks takes, in seconds.
struct TickCosts {
  /// A loop whose trip count is `trips`.
  struct Part {
    ActionField trips;
    /// Of one iteration.
    double seconds;
  };
  SmallVector<Part> parts;
  /// In the order in which they start.
  SmallVector<std::pair<Phase, double>> transfers;
  /// Of all else, which every tick pays.
  double overheadSeconds = 0;
  /// Whether all stages take part in every transfer, as on XLA.
  bool isLockstep = false;
};

/// The modelled run of a pipeline. A stage waits only for the transfers that it
/// takes part in, which have a stream of their own. They start once both ends
/// have reached their tick.
struct StageTimeline {
  StageTimeline(const PipelineSchedule &schedule, const TickCosts &costs);

  struct Interval {
    Action action;
    double start, seconds;
  };
  struct Stage {
    std::vector<Interval> intervals;
    double busySeconds = 0;
  };
  std::vector<Stage> stages;
  /// Until the last stage ends.
  double seconds = 0;

  /// The stage with the most work.
  int64_t getBusiest() const;
};

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_STAGETIMELINE_H
