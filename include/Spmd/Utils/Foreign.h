//===- Foreign.h - Ops of a host compiler -----------------------*- C++ -*-===//

#ifndef SPMD_UTILS_FOREIGN_H
#define SPMD_UTILS_FOREIGN_H

#include "mlir/IR/Operation.h"

namespace mlir::spmd {

/// Whether `op` is opaque, or of none of the dialects that programs are written
/// in. The passes know such an op only by its interfaces, and never rewrite it.
bool isForeign(Operation *op);

/// Whether `op` is or holds a foreign op that may have an effect. All such ops
/// keep their order.
bool hasForeignEffects(Operation *op);

/// Whether `op` makes tensors and depends on nothing but its operands.
bool isMovable(Operation *op);

} // namespace mlir::spmd

#endif // SPMD_UTILS_FOREIGN_H
