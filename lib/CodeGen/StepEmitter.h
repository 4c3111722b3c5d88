//===- StepEmitter.h - Emit the step function -------------------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_STEPEMITTER_H
#define SPMD_LIB_CODEGEN_STEPEMITTER_H

#include "KernelLibrary.h"

namespace mlir::spmd {

/// Emits, before `function`, the calls of its tasks and the program that the
/// runtime loads. Their kernels go to `kernels`.
void emitStep(func::FuncOp function, const Schedule &schedule, const Mesh &mesh,
              KernelLibrary &kernels);

/// A constant global that holds `bytes`, aligned as a buffer is.
LLVM::GlobalOp addBytes(ImplicitLocOpBuilder &b, StringRef name,
                        StringRef bytes);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_STEPEMITTER_H
