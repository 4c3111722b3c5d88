//===- LayoutSearch.h - Plan the most promising layouts ---------*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_LAYOUTSEARCH_H
#define SPMD_LIB_PLANNER_LAYOUTSEARCH_H

#include "ShardingSearch.h"
#include "Spmd/Planner/Planner.h"

namespace mlir::spmd {

/// Plans the layouts of `function`, which has not been split in time, in the
/// order of their estimates. It stops when the rest are unlikely to beat the
/// best, which may be among `outcomes` already, and adds its own there. It adds
/// none if the function has no layers or no batch.
LogicalResult searchLayouts(func::FuncOp function, const Mesh &mesh,
                            bool choosesMesh, const Cluster &cluster,
                            const PlannerOptions &options, SearchLimits limits,
                            std::vector<Outcome> &outcomes);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_LAYOUTSEARCH_H
