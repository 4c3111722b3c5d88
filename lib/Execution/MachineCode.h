//===- MachineCode.h - Machine code from the LLVM dialect -------*- C++ -*-===//

#ifndef SPMD_EXECUTION_MACHINECODE_H
#define SPMD_EXECUTION_MACHINECODE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::spmd {

llvm::Expected<llvm::orc::JITTargetMachineBuilder> describeHost();
/// Optimized LLVM IR for a lowered module.
llvm::Expected<std::unique_ptr<llvm::Module>>
translate(ModuleOp module, llvm::LLVMContext &context,
          llvm::TargetMachine &machine);

/// Compiles a lowered module for this machine.
llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>> createJit(ModuleOp module);
/// Writes a shared library whose program is the global `symbol` of `module`.
llvm::Error writeLibrary(ModuleOp module, StringRef symbol, StringRef processor,
                         StringRef path);

} // namespace mlir::spmd

#endif // SPMD_EXECUTION_MACHINECODE_H
