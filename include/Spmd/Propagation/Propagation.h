//===- Propagation.h - Plan by spreading shardings --------------*- C++ -*-===//

#ifndef SPMD_PROPAGATION_PROPAGATION_H
#define SPMD_PROPAGATION_PROPAGATION_H

#include "Spmd/Plan/Graph.h"

namespace mlir::spmd {

/// The sharding that each tensor would like: the annotations, spread forward
/// and backward until nothing changes. None is partial.
std::vector<Sharding> propagateToFixedPoint(const Graph &graph);

/// A plan that follows those shardings, and resolves each conflict among an
/// op's tensors in the way that is cheapest there.
Plan propagate(const Graph &graph, Resharder &resharder);

/// Plans `function` in that way.
LogicalResult planByPropagation(func::FuncOp function, Resharder &resharder);

/// Changes `plan` to leave partial sums unfinished where that sends less.
void deferReductions(const Graph &graph, Plan &plan, Resharder &resharder);

/// The time of the communication inside an op, such as that of its halos.
double getInternalSeconds(const ShardingRule &rule, const Strategy &strategy,
                          const Resharder &resharder);

} // namespace mlir::spmd

#endif // SPMD_PROPAGATION_PROPAGATION_H
