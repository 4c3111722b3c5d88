//===- Loads.h - How lookups fall on the devices ----------------*- C++ -*-===//

#ifndef SPMD_COST_LOADS_H
#define SPMD_COST_LOADS_H

#include "Spmd/Cost/Cluster.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// What balancing did for one table.
struct Loads {
  int64_t argument, hotRows;
  /// For each device, its lookups over those that are due to its speed.
  SmallVector<double> before, after;
  bool haveSpeeds;
};

std::vector<Loads> getLoads(func::FuncOp function, const Mesh &mesh,
                            const Cluster &cluster);

/// How long the busiest device takes over a gather or scatter, as a fraction of
/// the time of all its lookups on the slowest. Without counts, that may be 1.
double getBusiestShare(Operation *lookup, const Cluster &cluster);

} // namespace mlir::spmd

#endif // SPMD_COST_LOADS_H
