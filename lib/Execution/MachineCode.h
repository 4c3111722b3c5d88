//===- MachineCode.h - Machine code from the LLVM dialect -------*- C++ -*-===//

#ifndef SPMD_LIB_EXECUTION_MACHINECODE_H
#define SPMD_LIB_EXECUTION_MACHINECODE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::spmd {

/// The contents of object files, which are linked together.
using Objects = std::vector<std::string>;

/// What code is compiled for.
struct Machine {
  /// This process.
  static llvm::Expected<Machine> getHost();
  /// A shared library, for the machines that `processor` names.
  static llvm::Expected<Machine> getForLibrary(StringRef processor,
                                               bool isForGpus);
  /// All that decides the code.
  std::string describe() const;

  llvm::orc::JITTargetMachineBuilder target;
  /// For a library, the level of x86-64 that it needs.
  std::optional<int64_t> level;
};

/// Compiles a lowered module, on the threads of its context, and takes it apart
/// to do so. Its global `symbol` becomes the program.
llvm::Expected<Objects> compileObjects(ModuleOp module, StringRef symbol,
                                       const Machine &machine);

llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
createJit(const Objects &objects, const Machine &machine);
llvm::Error writeLibrary(const Objects &objects, StringRef path);

/// The thread of `warmUpCodeGeneration` has this while it uses LLVM.
std::mutex &getWarmUpMutex();

} // namespace mlir::spmd

#endif // SPMD_LIB_EXECUTION_MACHINECODE_H
