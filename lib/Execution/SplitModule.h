//===- SplitModule.h - Divide a lowered module among cores ------*- C++ -*-===//

#ifndef SPMD_LIB_EXECUTION_SPLITMODULE_H
#define SPMD_LIB_EXECUTION_SPLITMODULE_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::spmd {

/// Moves the kernels of `module` into modules that can be compiled apart, and
/// gives them that `visibility`. The parts do not depend on the machine.
SmallVector<OwningOpRef<ModuleOp>> splitOffKernels(ModuleOp module,
                                                   LLVM::Visibility visibility);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXECUTION_SPLITMODULE_H
