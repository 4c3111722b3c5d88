//===- BranchAndBound.h - Exhaustive search of small graphs -----*- C++ -*-===//

#ifndef SPMD_LIB_SOLVER_BRANCHANDBOUND_H
#define SPMD_LIB_SOLVER_BRANCHANDBOUND_H

#include "MessagePassing.h"

namespace mlir::spmd::solver {

/// Searches depth first for plans better than `best`, pruning with `messages`,
/// which must have been swept at `prices`. Returns whether it finished before
/// `deadline`, in which case no plan is better than `best`.
bool branchAndBound(const Graph &graph, MessagePassing &messages,
                    const Prices &prices, Incumbent &best, Clock &clock,
                    double deadline);

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_BRANCHANDBOUND_H
