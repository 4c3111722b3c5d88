//===- Search.h - The rounds of a solve -------------------------*- C++ -*-===//

#ifndef SPMD_LIB_SOLVER_SEARCH_H
#define SPMD_LIB_SOLVER_SEARCH_H

#include "Context.h"
#include "Watchlist.h"

namespace mlir::spmd::solver {

struct Outcome {
  Plan plan;
  /// No plan that fits costs less.
  double bound;
  Prices prices;
};

/// Looks for the best plan of `graph` until it is proved or `deadline` comes.
/// The result is no worse than `start`, which may be empty.
Outcome search(Graph graph, const Plan &start, Context &context,
               double deadline);

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_SEARCH_H
