//===- Storage.h - How an op's results get into memory ----------*- C++ -*-===//

#ifndef SPMD_RULES_STORAGE_H
#define SPMD_RULES_STORAGE_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

enum class Storage {
  /// A kernel, a library call or a collective writes them whole.
  Computed,
  /// Any one element of the result can be computed on its own.
  Elementwise,
  /// The result picks elements of the first operand at even strides.
  View,
  /// The result has the elements of the operand, in the same row-major order.
  Reshape,
  /// The results are the operands. The op leaves nothing on a device.
  Alias,
  /// The operands are copied to the places that the sharding rule gives them.
  Placed,
  /// The results are the first operands, with some elements overwritten.
  Updated,
  /// The result is part of the compiled program.
  Constant,
  /// The elements of the result may be anything.
  Undefined
};

} // namespace mlir::spmd

#include "Spmd/Rules/StorageOpInterface.h.inc"

namespace mlir::spmd {

/// An op that says nothing, as a host's does, is `Computed`.
Storage getStorage(Operation *op);

/// Whether a kernel that uses the result of `op` can compute it on the way.
bool isInlinable(Operation *op);

/// Whether the result of `op` never needs memory beside that of its operand.
inline bool sharesMemory(Operation *op) {
  return llvm::is_contained({Storage::Reshape, Storage::Alias}, getStorage(op));
}

inline bool isUndefined(Value value) {
  Operation *op = value.getDefiningOp();
  return op && getStorage(op) == Storage::Undefined;
}

} // namespace mlir::spmd

#endif // SPMD_RULES_STORAGE_H
