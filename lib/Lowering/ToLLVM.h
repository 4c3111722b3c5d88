//===- ToLLVM.h - Convert loops and scalars to LLVM -------------*- C++ -*-===//

#ifndef SPMD_LIB_LOWERING_TOLLVM_H
#define SPMD_LIB_LOWERING_TOLLVM_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::spmd {

/// Converts the `scf`, `arith` and `math` ops in the functions of `module`.
LogicalResult convertToLLVM(ModuleOp module);

} // namespace mlir::spmd

#endif // SPMD_LIB_LOWERING_TOLLVM_H
