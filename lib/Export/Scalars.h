//===- Scalars.h - Ops of arith and math, on whole tensors ------*- C++ -*-===//

#ifndef SPMD_LIB_EXPORT_SCALARS_H
#define SPMD_LIB_EXPORT_SCALARS_H

#include "HloBuilder.h"

namespace mlir::spmd {

/// Applies the scalar op `op` to each element of `operands`, which have one
/// shape or rank 0. Returns null if StableHLO has no way to.
Value exportScalarOp(HloBuilder &b, Operation *op, ValueRange operands);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXPORT_SCALARS_H
