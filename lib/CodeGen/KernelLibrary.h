//===- KernelLibrary.h - The kernels of a module ----------------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_KERNELLIBRARY_H
#define SPMD_LIB_CODEGEN_KERNELLIBRARY_H

#include "Kernels.h"
#include "Spmd/CodeGen/Lowering.h"

namespace mlir::spmd {

/// Equal kernels, as of repeated layers, are kept once.
class KernelLibrary {
public:
  KernelLibrary(ModuleOp module, Target target);

  struct Call {
    LLVM::LLVMFuncOp function;
    /// Counted from 0.
    int64_t number;
    Launch launch;
    /// They follow the device number.
    SmallVector<ElementEmitter::Parameter> parameters;
  };
  /// Makes a function with the body that `emit` gives for `task`.
  Call add(const Mesh &mesh, const Schedule &schedule, const Task &task,
           function_ref<Launch(ElementEmitter &)> emit);
  /// A function for the runtime to call, which takes the words of `call`'s
  /// parameters and then its bounds.
  LLVM::LLVMFuncOp getUnpacker(const Call &call);
  int64_t size() const { return functions.size(); }

  const Target target;
  /// Of the module that holds them.
  Block *const body;

private:
  /// Takes `function`, which is in no module. Returns its number or its
  /// equal's.
  int64_t intern(LLVM::LLVMFuncOp function);

  SmallVector<LLVM::LLVMFuncOp> functions;
  std::map<size_t, SmallVector<int64_t, 1>> byHash;
  DenseMap<int64_t, LLVM::LLVMFuncOp> unpackers;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_KERNELLIBRARY_H
