//===- Planner.h - Choose shardings by cost ---------------------*- C++ -*-===//

#ifndef SPMD_PLANNER_PLANNER_H
#define SPMD_PLANNER_PLANNER_H

#include "Spmd/Cost/Resharder.h"
#include "Spmd/Support/Policies.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// To rank its plans, the planner partitions and overlaps them. These are the
/// results for the plans that it chose, by name, for later passes to take over.
using OverlappedFunctions = DenseMap<StringAttr, OwningOpRef<func::FuncOp>>;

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
  /// If set, into how many parts the batch must be split.
  std::optional<int64_t> microbatches;
  RecomputePolicy recompute = RecomputePolicy::Auto;
  /// Whether `--spmd-overlap` is to follow. Plans then leave it room, and are
  /// ranked by their step after it.
  bool leavesRoomForOverlap = true;
  /// If set, the number of pipeline stages of the mesh that `devices` asks for.
  std::optional<int64_t> stages;
  /// If set, the axis of the module's own mesh that holds stages.
  StringAttr stageAxis;
  std::optional<int64_t> interleave;
  SchedulePolicy schedule = SchedulePolicy::Auto;
  /// If set, the most layouts to compile once one fits.
  std::optional<unsigned> maxLayouts;
  /// If set, where to leave each chosen plan that has been overlapped already.
  OverlappedFunctions *overlapped = nullptr;

  bool asksForStages() const { return stageAxis || stages.value_or(1) > 1; }
};

/// Plans each function of a prepared module that is not partitioned yet.
LogicalResult minimizeReshards(ModuleOp module, const Cluster &cluster,
                               const PlannerOptions &options);

} // namespace mlir::spmd

#endif // SPMD_PLANNER_PLANNER_H
