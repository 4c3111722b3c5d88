//===- Fences.h - Hold XLA to the plan's order ------------------*- C++ -*-===//
//
// XLA orders a block for itself. In a long one it puts off the weights'
// gradients and starts recomputation early, and may take twice the planned
// memory. A fence lets no work cross it, so only what lies between two fences
// can pile up.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_EXPORT_FENCES_H
#define SPMD_LIB_EXPORT_FENCES_H

#include "Spmd/Dialect/Sharding.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// For some ops, the values to pass through one optimization barrier before it.
using Fences = DenseMap<Operation *, SmallVector<Value>>;

/// A program that is far from its memory budget gets none.
Fences placeFences(func::FuncOp function, const Mesh &mesh, int64_t budget);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXPORT_FENCES_H
