//===- Rewrites.h - Rewrites that open cheaper plans ------------*- C++ -*-===//

#ifndef SPMD_TRANSFORMS_REWRITES_H
#define SPMD_TRANSFORMS_REWRITES_H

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

} // namespace mlir::spmd

#endif // SPMD_TRANSFORMS_REWRITES_H
