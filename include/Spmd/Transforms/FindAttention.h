//===- FindAttention.h - Replace softmax attention by its op ----*- C++ -*-===//

#ifndef SPMD_TRANSFORMS_FINDATTENTION_H
#define SPMD_TRANSFORMS_FINDATTENTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Replaces each attention in a prepared function, and its gradient, by
/// `spmd.attention`. Remarks say what was found, and why a likely one was not.
void findAttention(func::FuncOp function);

} // namespace mlir::spmd

#endif // SPMD_TRANSFORMS_FINDATTENTION_H
