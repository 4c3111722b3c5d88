//===- Driver.h - Run a compiled program as the flags say -------*- C++ -*-===//
//
// This is all of `shard-launch`, and the part of `shard-run` after compiling.
// A failure ends the process.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TOOLS_SHARD_RUN_DRIVER_H
#define SPMD_TOOLS_SHARD_RUN_DRIVER_H

#include "Profile.h"
#include "Watch.h"

#include "llvm/Support/CommandLine.h"

#include <chrono>

namespace mlir::spmd {

llvm::cl::OptionCategory &getRunCategory();
void parseFlags(int argc, char **argv, llvm::StringRef tool,
                llvm::StringRef overview);
/// Refuses the empty name that an unset shell variable leaves.
void checkPath(const llvm::cl::opt<std::string> &flag);
/// The same, and a file that could not be written after the run.
void checkOutputPath(const llvm::cl::opt<std::string> &flag);
/// What `--backend` names, or "".
llvm::StringRef getBackendName();
/// Each `--inputs`. A run takes the last.
llvm::ArrayRef<std::string> getInputsPaths();
SpmdOptions getRuntimeOptions();

/// Opens a library that `shard-run --compile` wrote.
const SpmdProgram &loadLibrary(const std::string &path);

/// What only the compiler knows.
struct RunExtras {
  /// Random integers are below this.
  std::optional<int64_t> indexBound;
  /// Holds the results against the inputs, and returns the relative error.
  std::function<double(llvm::ArrayRef<HostTensor>,
                       llvm::ArrayRef<Session::Result>)>
      check;
  std::optional<ModelledStep> model;
  /// As `SpmdOptions` has them, or none.
  std::vector<double> collectiveSeconds;
};
void runProgram(const SpmdProgram &program, const RunExtras &extras);
/// Whether the flags ask for the step's modelled time.
bool wantsModel();

/// Returns once all the processes have done a step.
double timeStep(Session &session);

} // namespace mlir::spmd

#endif // SPMD_TOOLS_SHARD_RUN_DRIVER_H
