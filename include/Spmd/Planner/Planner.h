//===- Planner.h - Choose shardings by cost ---------------------*- C++ -*-===//

#ifndef SPMD_PLANNER_PLANNER_H
#define SPMD_PLANNER_PLANNER_H

#include "Spmd/Cost/Resharder.h"
#include "Spmd/Support/Policies.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

struct PlannerOptions {
  /// For one device. The default is the memory that the cluster gives it.
  std::optional<int64_t> memoryBudget;
  /// If set, the module has no mesh yet, and gets one of this many devices.
  std::optional<int64_t> devices;
  /// A deadline for each solve. Without one, the plan is the same on any
  /// machine.
  std::optional<double> seconds;
  /// If no plan fits, whether to fail rather than take the least in memory.
  bool mustFit = true;
  /// Whether it may split in time and recompute, as far as the next two allow.
  bool tradesTimeForMemory = true;
  /// If set, the functions have been split into this many parts already.
  std::optional<int64_t> microbatches;
  RecomputePolicy recompute = RecomputePolicy::Auto;
  bool leavesRoomForOverlap = true;
};

/// Plans each function of a prepared module that is not partitioned yet.
LogicalResult minimizeReshards(ModuleOp module, const Cluster &cluster,
                               const PlannerOptions &options);

} // namespace mlir::spmd

#endif // SPMD_PLANNER_PLANNER_H
