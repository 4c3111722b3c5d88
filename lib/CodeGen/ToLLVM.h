//===- ToLLVM.h - Convert loops and scalars to LLVM -------------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_TOLLVM_H
#define SPMD_LIB_CODEGEN_TOLLVM_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir {
class LLVMTypeConverter;
} // namespace mlir

namespace mlir::spmd {

/// Converts the `scf`, `arith` and `math` ops in a module of any kind. A target
/// gives `expansions` to apply first, and its own `conversions`.
LogicalResult convertToLLVM(Operation *module, const LLVMTypeConverter &types,
                            RewritePatternSet expansions,
                            RewritePatternSet conversions);

/// The same, for the CPU.
LogicalResult convertToLLVM(ModuleOp module);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_TOLLVM_H
