//===- TimeLoop.h - The loop that a split in time makes ---------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_TIMESPLIT_TIMELOOP_H
#define SPMD_LIB_TRANSFORMS_TIMESPLIT_TIMELOOP_H

#include "TimeAxis.h"

namespace mlir::spmd {

/// The units that one loop along a time axis can hold. All others run whole,
/// before the loop or after it.
struct TimeLoop {
  /// Chooses the body with the most work.
  explicit TimeLoop(const TimeAxis &axis);

  /// Moves the body into a loop, at `loc`. That ends the use of the scope.
  /// `count` divides that of the axis.
  void build(int64_t count, Location loc) const;

  const TimeAxis &axis;
  /// In program order.
  llvm::SetVector<Operation *> body;
  double work = 0;
  /// The first op that keeps a matmul out of the loop, or null. It combines the
  /// parts, or needs them all.
  Operation *obstacle = nullptr;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_TIMESPLIT_TIMELOOP_H
