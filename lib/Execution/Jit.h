//===- Jit.h - Machine code from the LLVM dialect ---------------*- C++ -*-===//

#ifndef SPMD_LIB_EXECUTION_JIT_H
#define SPMD_LIB_EXECUTION_JIT_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::spmd {

/// Optimizes `module` for this machine, and links it to the runtime.
llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>> createJit(ModuleOp module);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXECUTION_JIT_H
