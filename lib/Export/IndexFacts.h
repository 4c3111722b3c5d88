//===- IndexFacts.h - What is known of computed indices ---------*- C++ -*-===//
//
// Our lookups take an index for each element, and ignore those out of range.
// XLA is far faster on a slice, and needs no mask for an index that is in
// range.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_EXPORT_INDEXFACTS_H
#define SPMD_LIB_EXPORT_INDEXFACTS_H

#include "mlir/IR/Value.h"

#include <optional>

namespace mlir::spmd {

/// Whether every element of the integer tensor `indices` is provably from 0 up
/// to, but not including, `size`.
bool isInBounds(Value indices, int64_t size);

/// By how much `indices` grow from one element to the next along `dim`, if that
/// is provably a constant.
std::optional<int64_t> findStride(Value indices, unsigned dim);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXPORT_INDEXFACTS_H
