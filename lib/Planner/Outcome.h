//===- Outcome.h - A plan, and what it comes to -----------------*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_OUTCOME_H
#define SPMD_LIB_PLANNER_OUTCOME_H

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Cost/Resharder.h"
#include "Spmd/Schedule/Simulation.h"
#include "Spmd/Solver/Solver.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::spmd {

/// The modelled step of a per-device program.
struct StepTimes {
  StepTimes() = default;
  explicit StepTimes(const Simulation &simulation);
  double getSeconds() const { return compute + exposed + bubble; }

  double compute = INFINITY, recompute = 0, communication = 0, exposed = 0,
         bubble = 0;
};

/// A planned function, and what it comes to once it is scheduled.
struct Outcome {
  /// Partitions and schedules a copy of `planned`.
  static FailureOr<Outcome> measure(OwningOpRef<func::FuncOp> planned,
                                    Resharder &resharder, int64_t budget);
  /// Replaces `times` by those after the passes that follow planning, unless it
  /// has done so.
  void overlap(const Cluster &cluster, int64_t budget);
  /// No overlap can bring the step below this.
  double getLeastSeconds() const {
    return std::max(times.compute + times.bubble, times.communication);
  }
  /// The least is the best. Time is a float, so that the order of a sum does
  /// not decide a tie.
  auto getRank(int64_t budget, double creditSeconds = 0) const {
    return std::tuple(std::max(peakBytes, budget),
                      float(times.getSeconds() - creditSeconds), peakBytes);
  }
  LayoutAttr describe() const;

  OwningOpRef<func::FuncOp> function, perDevice;
  std::optional<Mesh> mesh;
  /// As the solver sees it.
  solver::Cost cost = 0, lowerBound = 0;
  StepTimes times;
  int64_t peakBytes = INT64_MAX;
  /// Whether more memory would give a faster plan.
  bool isCramped = false;
  /// Whether `perDevice` and `times` are those after overlap.
  bool isOverlapped = false;
  /// If it does not fit, the largest tensors that are live at the peak.
  SmallVector<std::pair<Type, Location>, 0> largest;
};

/// Says that `function` does not fit, with the remedies that `leanest`
/// suggests.
LogicalResult reportNoFit(func::FuncOp function, const Outcome &leanest,
                          int64_t budget);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_OUTCOME_H
