//===- ShardingSearch.h - Plan one program on one mesh ----------*- C++ -*-===//
//
// The solver's view of memory is an estimate. Each plan that it offers is
// therefore partitioned and scheduled, and its limit moved by the error, until
// a plan fits in truth.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_PLANNER_SHARDINGSEARCH_H
#define SPMD_LIB_PLANNER_SHARDINGSEARCH_H

#include "Effort.h"
#include "Encoding.h"
#include "Outcome.h"

namespace mlir::spmd {

/// What a search is held to.
struct SearchLimits {
  int64_t budget;
  /// The peak that it works toward, which may leave room for overlap.
  int64_t aim;
  /// A deadline for each solve.
  std::optional<double> seconds;
  unsigned rounds;
  bool isLarge;
  /// Whether to count on overlap for the reshards that have slack. That fails
  /// if they outlast the compute.
  bool countsOnOverlap = false;
  /// Whether nothing is annotated, and the outermost axis is meant for the
  /// batch.
  bool startsWithData = false;
};

/// Works on a copy of its program, so several can run at once.
class ShardingSearch {
public:
  /// Fails if the annotations of `program` disagree.
  static std::unique_ptr<ShardingSearch> create(func::FuncOp program,
                                                const Mesh &mesh,
                                                const Cluster &cluster,
                                                SearchLimits limits);

  /// Solves for each turn of free axes, around the best solution so far.
  void solveInTurns();
  /// What makes its solution better than another, as a number to minimize.
  std::pair<bool, double> getRank() const;
  /// After that, goes on until a plan fits in truth, and gives the best that it
  /// met.
  FailureOr<Outcome> finish();
  /// The plan that propagation gives.
  FailureOr<Outcome> measurePropagated();

  const Mesh mesh;

private:
  ShardingSearch(func::FuncOp program, const Mesh &mesh, const Cluster &cluster,
                 SearchLimits limits);
  void solve(int64_t limit);
  /// Solves with each of `turns` free, around the best solution so far.
  void solve(ArrayRef<FreeAxes> turns, int64_t limit);
  /// Places the three `axes` of a mesh that `startsWithData`.
  void solveFromData(ArrayRef<Axis> axes);
  FailureOr<Outcome> measure(const Plan &plan);
  /// Keeps the solution if it is the best so far, and returns its true peak.
  FailureOr<int64_t> tryOut();

  OwningOpRef<func::FuncOp> function;
  Cluster cluster;
  SearchLimits limits;
  Resharder resharder;
  std::unique_ptr<Graph> graph;
  Plan propagated;
  llvm::BitVector hidden;
  SmallVector<FreeAxes> turns;
  std::unique_ptr<Encoding> encoding;
  solver::Solution solution{};
  Outcome best;
};

/// Applies the rewrites that give the solver more to choose from.
void rewriteForPlanning(func::FuncOp function, const Mesh &mesh);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_SHARDINGSEARCH_H
