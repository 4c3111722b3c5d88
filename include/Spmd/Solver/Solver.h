//===- Solver.h - Cheapest choices under a memory limit ---------*- C++ -*-===//
//
// Picks one choice for each node so that node costs plus edge costs are least
// and the nodes live at any one time stay within a usage limit. For two ops
// that are each cheap when whole, small when split, and pay 5 to disagree:
//
//   Problem problem;
//   problem.nodes = {{{1, 3}, {8, 2}, 0, 2}, {{1, 4}, {8, 2}, 1, 3}};
//   problem.matrices = {{0, 5, 5, 0}};
//   problem.edges = {{0, 1, 0}};
//   problem.usageLimit = 10;
//   solve(problem, {}); // Both split: choices {1, 1}, cost 7, peak usage 4.
//
// docs/planning.md describes the method.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_SOLVER_SOLVER_H
#define SPMD_SOLVER_SOLVER_H

#include "llvm/Support/Error.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace mlir::spmd::solver {

using Cost = int64_t;

/// A choice or a pair of choices that costs this much or more is not allowed.
constexpr Cost kForbidden = 1'000'000'000'000'000'000;

struct Node {
  /// One cost and one usage for each choice.
  std::vector<Cost> costs;
  std::vector<int64_t> usages;
  /// The half-open interval of time in which the usage counts.
  int64_t begin = 0, end = 0;
};

/// Edges may repeat, and many may share a matrix.
struct Edge {
  unsigned from, to;
  /// An index into `Problem::matrices`.
  unsigned matrix;
};

struct Problem {
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  /// Row-major, as [choice of `from`][choice of `to`].
  std::vector<std::vector<Cost>> matrices;
  int64_t usageLimit = INT64_MAX;
};

struct Progress {
  /// The share of the time or of the work budget that is spent, from 0 to 1.
  double fraction;
  /// The cost of the best plan so far, once one fits.
  std::optional<Cost> cost;
  std::optional<Cost> lowerBound;
};

struct Options {
  /// A deadline. Without one the solver stops after a fixed amount of work,
  /// and gives the same answer on every machine.
  std::optional<double> seconds;
  /// Scales that amount of work.
  double effort = 1;
  /// Empty, or a choice for each node. If it fits, the answer is no worse.
  std::vector<unsigned> initial;
  /// Called on the solving thread, at most about ten times a second.
  std::function<void(const Progress &)> progress;
};

struct Solution {
  std::vector<unsigned> choices;
  /// `kForbidden` if no plan was found that avoids everything forbidden.
  Cost cost;
  /// No plan that fits costs less. At most `cost`.
  Cost lowerBound;
  int64_t peakUsage;
  /// Whether the plan is allowed and within the limit. If not, it is the
  /// allowed plan with the least peak that was found.
  bool fits;
};

/// Checks that sizes and indices agree and that numbers are in range.
llvm::Error verify(const Problem &problem);

/// Solves a problem that passes `verify`. Keeps no state between calls.
Solution solve(const Problem &problem, const Options &options);

} // namespace mlir::spmd::solver

#endif // SPMD_SOLVER_SOLVER_H
