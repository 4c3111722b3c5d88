//===- Pricing.h - The search for memory prices -----------------*- C++ -*-===//
//
// Lagrangian relaxation of the memory limit: prices rise where the cheapest
// plan overflows and fall where it leaves room.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_PRICING_H
#define SPMD_LIB_SOLVER_PRICING_H

#include "Context.h"
#include "MessagePassing.h"

namespace mlir::spmd::solver {

/// Adjusts `prices` until `deadline` or a proof, offering the plans met on
/// the way to `best`. Leaves `messages` swept at the final prices, and returns
/// the best lower bound seen.
double findPrices(const Graph &graph, MessagePassing &messages, Prices &prices,
                  Incumbent &best, Context &context, double deadline);

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_PRICING_H
