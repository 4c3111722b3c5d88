//===- Ptx.h - Compile kernels to PTX ---------------------------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_GPU_PTX_H
#define SPMD_LIB_CODEGEN_GPU_PTX_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::spmd {

void registerPtxDialects(DialectRegistry &registry);

/// Adds an empty GPU module to `module`, and returns its body.
Block *createGpuModule(ModuleOp module);
/// Marks a function as a kernel with at most `threads` in a block.
void markAsKernel(Operation *function, int64_t threads);
/// Compiles the GPU module whose body is `kernels`, and erases it.
FailureOr<std::string> compileToPtx(Block *kernels);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_GPU_PTX_H
