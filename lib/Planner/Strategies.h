//===- Strategies.h - The strategies worth trying for an op -----*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_STRATEGIES_H
#define SPMD_LIB_PLANNER_STRATEGIES_H

#include "Spmd/Plan/Graph.h"

namespace mlir::spmd {

/// One or two groups of axes that are placed afresh, each as a whole, while the
/// other axes stay where they are.
using FreeAxes = SmallVector<Axes, 2>;

/// What to free in turn. A mesh of two axes needs one turn.
SmallVector<FreeAxes> getTurns(const Axes &all);

/// `first`, then the other ways to place `free` on the factors of `rule`: at
/// most `limit`, those most like `first`. Axes may also stay pending in the
/// linear sets that `pendingSets` has a bit for.
std::vector<Strategy> getStrategies(const ShardingRule &rule,
                                    const FreeAxes &free, const Strategy &first,
                                    unsigned pendingSets, size_t limit);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_STRATEGIES_H
