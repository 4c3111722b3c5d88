//===- Rewrites.h - Rewrites that open cheaper plans ------------*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_REWRITES_H
#define SPMD_LIB_PLANNER_REWRITES_H

#include "Spmd/Cost/Cluster.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Moves slices and concatenations from the activations of a product to its
/// weights, where those are smaller: `slice(x @ w)` becomes `x @ slice(w)`.
/// Returns whether it changed anything.
bool splitProducts(func::FuncOp function);

/// Lets nearby collectives of one kind and group share a call, which then holds
/// at most `limit` bytes.
void joinCollectives(Block &block, const Mesh &mesh, const Cluster &cluster,
                     int64_t limit);

/// Moves ops so that buffers are freed early.
void orderForMemory(func::FuncOp function);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_REWRITES_H
