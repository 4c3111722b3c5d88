//===- Executable.h - Compile a module and run it ---------------*- C++ -*-===//

#ifndef SPMD_EXECUTION_EXECUTABLE_H
#define SPMD_EXECUTION_EXECUTABLE_H

#include "Spmd/Tensors/HostTensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "spmd/runtime.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::spmd {

/// How far a module has been compiled.
enum class Stage { Whole, PerDevice, Lowered };
Stage getStage(ModuleOp module);

/// Partitions a whole program. It is planned for the `host` cluster, unless it
/// has a plan or a cluster already.
LogicalResult partitionWithDefaults(ModuleOp module);

/// A compiled entry function, with its memory allocated. Failures are reported
/// at the module's location.
class Executable {
public:
  /// Runs the stages that `module` still needs on a copy of it.
  static FailureOr<std::unique_ptr<Executable>>
  compile(ModuleOp module, StringRef entry, const SpmdOptions &options);
  ~Executable();

  ArrayRef<TensorSpec> getArguments() const { return arguments; }
  /// Whether a step overwrites an argument.
  bool updatesArguments() const { return hasAliases; }

  LogicalResult setArguments(ArrayRef<HostTensor> tensors);
  LogicalResult runStep();
  struct Result {
    HostTensor tensor;
    bool replicasAgree;
  };
  FailureOr<std::vector<Result>> getResults();
  /// As JSON.
  StringRef getCounters() { return spmdGetCounters(session); }

private:
  explicit Executable(Location loc);
  LogicalResult check(SpmdStatus status);

  Location loc;
  std::unique_ptr<llvm::orc::LLJIT> jit;
  SpmdProgram program;
  SpmdSession *session = nullptr;
  SmallVector<TensorSpec, 0> arguments, results;
  bool hasAliases = false;
};

} // namespace mlir::spmd

#endif // SPMD_EXECUTION_EXECUTABLE_H
