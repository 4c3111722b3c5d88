//===- Effort.h - How widely to search --------------------------*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_EFFORT_H
#define SPMD_LIB_PLANNER_EFFORT_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Each plan takes time in proportion to the program, so a larger one gets
/// fewer. These are counts and not seconds, so that a plan is the same on any
/// machine.
struct Effort {
  explicit Effort(func::FuncOp function);

  size_t meshes, meshAxes;
  /// Once a plan fits: how many variants to plan, and solves to spend on each.
  unsigned variants, rounds;
  /// The same, for the layouts of a model that has layers.
  unsigned layouts;
  /// Whether a plan takes so little time that any search is worth trying.
  bool isSmall;
  /// Whether trying one takes about a second.
  bool isLarge;
  /// What is estimated at more than this share of the memory that the arguments
  /// leave is not planned.
  double margin;
  /// The same, where computing more again is still an option.
  double keepingMargin;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_EFFORT_H
