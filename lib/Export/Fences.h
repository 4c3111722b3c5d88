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

struct Fence {
  /// The values that pass through it.
  llvm::SetVector<Value> held;
  /// Earlier ops whose results the plan does not store, and which are needed
  /// after it. They are computed again, or XLA would keep them or their inputs.
  SmallVector<Operation *> repeated;
};
/// By the op before which each stands.
using Fences = DenseMap<Operation *, Fence>;

/// A program that is far from its memory budget gets none.
Fences placeFences(func::FuncOp function, const Mesh &mesh, int64_t budget);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXPORT_FENCES_H
