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

/// Moves the products and reductions that a loop does not change out of it.
/// Returns whether it changed anything.
bool hoistReductions(func::FuncOp function);

/// Gives each user its own copy of a cheap op that makes a large tensor from
/// small ones, so that the large one need never be resharded. Returns whether
/// it changed anything.
bool duplicateExpansions(func::FuncOp function);
/// Merges the copies that a plan has left alike.
void mergeDuplicates(func::FuncOp function);

/// Lets nearby collectives of one kind and group share a call, which then holds
/// at most `limit` bytes.
void joinCollectives(Block &block, const Mesh &mesh, const Cluster &cluster,
                     int64_t limit);

/// Moves ops so that buffers are freed early.
void orderForMemory(func::FuncOp function);

/// Whether `op` makes tensors and depends on nothing but its operands.
bool isMovable(Operation *op);
/// Reorders `block` by `slots`, and within a slot keeps the order that it has.
void sortBySlots(Block &block, const DenseMap<Operation *, size_t> &slots);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_REWRITES_H
