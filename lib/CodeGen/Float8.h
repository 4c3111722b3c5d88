//===- Float8.h - Convert floats of 8 bits ----------------------*- C++ -*-===//
//
// LLVM has no such types. Integer arithmetic converts them on any target, and
// vectorizes.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_CODEGEN_FLOAT8_H
#define SPMD_LIB_CODEGEN_FLOAT8_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::spmd {

/// The f32 that an 8-bit float stands for.
Value emitFromFloat8(ImplicitLocOpBuilder &b, Value value);
/// Rounds an f32 to nearest even. What is too large becomes infinite, or NaN in
/// a format that has no infinity.
Value emitToFloat8(ImplicitLocOpBuilder &b, Value value, FloatType type);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_FLOAT8_H
