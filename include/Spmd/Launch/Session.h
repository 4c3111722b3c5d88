//===- Session.h - The runtime, with tensors and files ----------*- C++ -*-===//
//
// This needs only LLVM's Support library. Where there is a process for each
// rank, all must make the same calls.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LAUNCH_SESSION_H
#define SPMD_LAUNCH_SESSION_H

#include "Spmd/Tensors/TensorFiles.h"
#include "spmd/runtime.h"

namespace mlir::spmd {

/// Frees `status`.
llvm::Error toError(SpmdStatus status);

class Session {
public:
  static llvm::Expected<std::unique_ptr<Session>>
  create(const SpmdProgram &program, const SpmdOptions &options);
  Session(const Session &) = delete;
  ~Session() { spmdDestroySession(handle); }

  llvm::ArrayRef<TensorSpec> getArguments() const { return arguments; }
  llvm::ArrayRef<TensorSpec> getResultSpecs() const { return results; }
  /// Whether a step overwrites an argument.
  bool updatesArguments() const { return hasAliases; }
  bool isFirstProcess() const { return spmdGetProcessIndex(handle) == 0; }
  int64_t getRankMemory() const { return spmdGetRankMemory(handle); }
  /// As `spmdGetActivity`.
  std::string getActivity() const;

  llvm::Error setArguments(llvm::ArrayRef<HostTensor> tensors);
  /// Reads only what this process holds.
  llvm::Error setArguments(llvm::ArrayRef<ArgumentReader> readers);
  llvm::Error runStep() { return toError(spmdRunStep(handle)); }
  /// Waits for the other processes.
  llvm::Error meet() { return toError(spmdBroadcast(handle, nullptr, 0)); }

  struct Result {
    HostTensor tensor;
    bool replicasAgree;
  };
  /// Whole, in every process.
  llvm::Expected<std::vector<Result>> getResults();
  /// The first `count` elements at most, in the first process.
  llvm::Expected<HostTensor> getHead(size_t result, int64_t count);
  /// Each process writes its own part, so they must share a file system.
  llvm::Error writeResults(llvm::StringRef path);

  /// These are JSON, which lasts until the next such call.
  llvm::Expected<llvm::StringRef> getCounters();
  llvm::Expected<llvm::StringRef> profileStep();

private:
  explicit Session(SpmdSession *handle) : handle(handle) {}

  using WriteRunFn =
      llvm::function_ref<void(int64_t first, int64_t count, const char *)>;
  /// As `spmdWriteResult`, but fails if replicas disagree.
  llvm::Error visitResult(size_t result, bool gathers, WriteRunFn write);
  llvm::Error writeInParts(llvm::StringRef path);
  llvm::Error writeOwnParts(std::vector<FilePlace> places);

  SpmdSession *handle;
  std::vector<TensorSpec> arguments, results;
  bool hasAliases = false;
};

/// The error for a result whose copies differ.
llvm::Error makeDisagreement(size_t result);

} // namespace mlir::spmd

#endif // SPMD_LAUNCH_SESSION_H
