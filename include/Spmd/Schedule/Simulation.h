//===- Simulation.h - Count and price a schedule ----------------*- C++ -*-===//

#ifndef SPMD_SCHEDULE_SIMULATION_H
#define SPMD_SCHEDULE_SIMULATION_H

#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Schedule/StageTimeline.h"

namespace mlir::spmd {

/// A stretch of modelled time in which a device computes or communicates. The
/// iterations of a loop are drawn together, so each of its tasks has one span.
struct Span {
  /// The number of its task in the schedule.
  unsigned task;
  double start, seconds;
  /// Absent for compute.
  std::optional<CallDescriber::Described> call;
  /// Of its products.
  double flops = 0;
  /// Of one run of its task.
  double once = 0;
};

/// What the stages of a pipeline do.
struct PipelineSimulation {
  PipelineSchedule schedule;
  StageTimeline timeline;
  /// For each stage, the bytes of the ring buffers that it leaves unused.
  SmallVector<int64_t> unusedBytes;
};

/// What one device does in a step. Times are modelled, on the cluster given.
/// They come from a simulation of two streams, one of which computes while the
/// other carries out collectives in the order of their starts.
/// In a pipeline, the device is one of the busiest stage.
/// The planner makes many of these, so whatever takes text is in `Breakdown`.
struct Simulation {
  Simulation(const Schedule &schedule, const Mesh &mesh,
             const Cluster &cluster);

  /// In the order of their tasks.
  std::vector<Span> timeline;
  int64_t matmulFlops = 0, peakBytes = 0;
  double computeSeconds = 0, communicationSeconds = 0;
  /// How long compute stands still or is slowed down for communication.
  double exposedSeconds = 0;
  /// How long it would wait for other stages even if transfers took no time.
  double bubbleSeconds = 0;
  /// The part of the compute that repeats matmuls of the forward pass.
  double recomputeSeconds = 0;
  std::optional<PipelineSimulation> pipeline;
  /// Whether every trip count is known.
  bool isExact = true;
  /// Whether data says how many rows are sent or multiplied.
  bool isRouted = false;

  double getStepSeconds() const {
    return computeSeconds + exposedSeconds + bubbleSeconds;
  }
  double getHiddenSeconds() const {
    return std::max(communicationSeconds - exposedSeconds, 0.0);
  }
  /// Of compute to communication; infinite if nothing is sent.
  double getRatio() const {
    return communicationSeconds > 0 ? computeSeconds / communicationSeconds
                                    : INFINITY;
  }
};

/// Under the first ratio the devices mostly wait, and under the second the
/// split is too fine.
constexpr double kWaitingRatio = 1, kHealthyRatio = 3;

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_SIMULATION_H
