//===- Executable.h - Compile a module and run it ---------------*- C++ -*-===//

#ifndef SPMD_EXECUTION_EXECUTABLE_H
#define SPMD_EXECUTION_EXECUTABLE_H

#include "Spmd/Launch/Session.h"
#include "Spmd/Support/Cache.h"
#include "mlir/IR/BuiltinOps.h"

#include <future>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::spmd {

/// How far a module has been compiled.
enum class Form { Whole, PerDevice, Lowered };
Form getForm(ModuleOp module);

/// Partitions a whole program. It is planned for the `host` cluster, unless it
/// has a plan or a cluster already.
LogicalResult partitionWithDefaults(ModuleOp module);
/// The same for just `entry`, if it is not partitioned yet.
LogicalResult partitionEntry(ModuleOp module, StringRef entry);

/// LLVM's first use in a process takes as long as reading a small program. This
/// starts it on another thread, which the result waits for when it ends.
std::future<void> warmUpCodeGeneration();

/// `module` as MLIR's bytecode, which has all of it.
std::string getBytecode(ModuleOp module);
/// What the code for `backend` depends on outside a module, for a cache's key.
std::string describeToolchain(StringRef backend);

/// Runs the passes that a copy of `module` still needs, and writes its entry as
/// a shared library. `processor` is "x86-64" or one of its levels, or "" for
/// the highest of this machine.
LogicalResult compileLibrary(ModuleOp module, StringRef entry,
                             StringRef backend, StringRef processor,
                             StringRef path, const Cache &cache = {});

/// An entry function, compiled in this process.
class JitProgram {
public:
  /// Runs the passes that `module` still needs on a copy of it.
  static FailureOr<JitProgram> compile(ModuleOp module, StringRef entry,
                                       StringRef backend,
                                       const Cache &cache = {});

  const SpmdProgram *program = nullptr;
  std::shared_ptr<llvm::orc::LLJIT> code;
};

/// A compiled entry function, with its memory allocated. Failures are reported
/// at the module's location.
class Executable {
public:
  static FailureOr<std::unique_ptr<Executable>>
  compile(ModuleOp module, StringRef entry, const SpmdOptions &options);

  ArrayRef<TensorSpec> getArguments() const { return session->getArguments(); }
  LogicalResult setArguments(ArrayRef<HostTensor> tensors);
  LogicalResult runStep();
  using Result = Session::Result;
  FailureOr<std::vector<Result>> getResults();
  /// As JSON.
  FailureOr<StringRef> getCounters();

private:
  Executable(Location loc, JitProgram compiled)
      : loc(loc), compiled(std::move(compiled)) {}

  Location loc;
  JitProgram compiled;
  std::unique_ptr<Session> session;
};

} // namespace mlir::spmd

#endif // SPMD_EXECUTION_EXECUTABLE_H
