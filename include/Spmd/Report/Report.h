//===- Report.h - Count and price a schedule --------------------*- C++ -*-===//

#ifndef SPMD_REPORT_REPORT_H
#define SPMD_REPORT_REPORT_H

#include "Spmd/Lowering/Schedule.h"

namespace mlir::spmd {

/// A stretch of modelled time in which a device computes or communicates. The
/// iterations of a loop are drawn together, so each of its steps has one span.
struct Span {
  /// The number of its step in the schedule.
  unsigned step;
  double start, seconds;
  /// Absent for compute.
  std::optional<CallDescriber::Described> call;
};

/// What one device does in a step. Times are modelled, on the cluster given.
/// The planner makes many of these, so whatever takes text is in `Breakdown`.
struct Report {
  Report(const Schedule &schedule, const Mesh &mesh, const Cluster &cluster);

  /// In order of their starts.
  std::vector<Span> timeline;
  int64_t matmulFlops = 0, peakBytes = 0;
  double computeSeconds = 0, communicationSeconds = 0;
  /// Whether every trip count is known.
  bool isExact = true;

  double getStepSeconds() const {
    return computeSeconds + communicationSeconds;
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

#endif // SPMD_REPORT_REPORT_H
