//===- LocalSearch.h - Large-neighbourhood search ---------------*- C++ -*-===//
//
// Each step solves a region exactly at some price of memory, splits the change
// into connected moves, and keeps those that pay. Overflow is allowed for a
// fine, which rises while the plan overflows and falls while it fits, so the
// search crosses the limit back and forth and trades memory between regions.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_LOCALSEARCH_H
#define SPMD_LIB_SOLVER_LOCALSEARCH_H

#include "Context.h"
#include "MessagePassing.h"

namespace mlir::spmd::solver {

/// Improves `best` until `deadline`, or until it reaches `bound`. `messages`
/// must have been swept at `prices`. Moments that turn out to matter are added
/// to `prices`.
void searchLocally(const Graph &graph, const MessagePassing &messages,
                   Prices &prices, Incumbent &best, double bound,
                   Context &context, double deadline);

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_LOCALSEARCH_H
