//===- NarrowTypes.h - Floats of 8 bits, integers of 4 ----------*- C++ -*-===//

#ifndef SPMD_UTILS_NARROWTYPES_H
#define SPMD_UTILS_NARROWTYPES_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace mlir::spmd {

inline bool isFloat8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}
inline bool isNarrow(Type type) { return isFloat8(type) || type.isInteger(4); }

/// The type in which our runtime takes the operands of `product`. For narrow
/// ones, it is one that libraries multiply, and that holds the same values.
Type getLibraryType(Operation *product);

/// Makes the all-gathers of 4-bit integers send two in each byte.
void packGathers(Block &body);

} // namespace mlir::spmd

#endif // SPMD_UTILS_NARROWTYPES_H
