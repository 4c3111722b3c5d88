//===- MathFunctions.h - Math that a CPU can vectorize ----------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_CPU_MATHFUNCTIONS_H
#define SPMD_LIB_CODEGEN_CPU_MATHFUNCTIONS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::spmd {

/// Makes up for what upstream's polynomial approximations lack: it expands the
/// functions that they miss or get too roughly, and guards their edge cases.
void prepareCpuMath(ModuleOp module);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_CPU_MATHFUNCTIONS_H
