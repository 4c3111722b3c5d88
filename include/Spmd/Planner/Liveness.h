//===- Liveness.h - When the tensors of a graph take memory -----*- C++ -*-===//

#ifndef SPMD_PLANNER_LIVENESS_H
#define SPMD_PLANNER_LIVENESS_H

#include "Spmd/Plan/Graph.h"

namespace mlir::spmd {

/// What lowering is likely to make of a tensor. Times are positions of ops.
struct LiveRange {
  enum Kind {
    /// It has a buffer of its own.
    Stored,
    /// It is an argument, or takes the memory of one that its op updates.
    Lent,
    /// It is computed where it is used, or is a view.
    Inlined
  };
  Kind kind;
  int64_t birth;
  /// The last time that its memory is read, directly or through inlined values.
  int64_t death;
  /// The time of each use.
  SmallVector<int64_t, 2> uses;
};

/// For each tensor of `graph`, judged from the whole program.
std::vector<LiveRange> estimateLiveRanges(const Graph &graph);

} // namespace mlir::spmd

#endif // SPMD_PLANNER_LIVENESS_H
