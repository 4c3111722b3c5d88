//===- Strategies.h - The strategies worth trying for an op -----*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_STRATEGIES_H
#define SPMD_LIB_PLANNER_STRATEGIES_H

#include "Spmd/Propagation/Graph.h"

namespace mlir::spmd {

/// Ways to place the axes of `mesh` on the factors of `rule`, at most `limit`
/// of them: `first`, then those most like it. An axis may also stay pending in
/// the linear sets that `pendingSets` has a bit for.
std::vector<Strategy> getStrategies(const ShardingRule &rule, const Mesh &mesh,
                                    const Strategy &first, unsigned pendingSets,
                                    size_t limit);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_STRATEGIES_H
