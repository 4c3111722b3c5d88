//===- Watch.h - End the process with a message -----------------*- C++ -*-===//
//
// However a run ends early, it says which rank was doing what, removes its
// temporary files, and exits at once: a rank that has stalled would block any
// clean-up, and it is the exit that makes `mpirun` end the other processes.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TOOLS_SHARD_RUN_WATCH_H
#define SPMD_TOOLS_SHARD_RUN_WATCH_H

#include "Spmd/Launch/Session.h"

namespace mlir::spmd {

/// Handles Ctrl-C, termination and a lack of memory from now on.
void startWatching(llvm::StringRef toolName);
/// Says what the process is doing, as "reading the inputs".
void setTask(const char *task, const Session *session = nullptr);

/// The rank that `mpirun` or its like gave this process, if any.
std::optional<int64_t> getLaunchedRank();
void printNote(const llvm::Twine &message);
void printWarning(const llvm::Twine &message);
[[noreturn]] void fail(const llvm::Twine &message);
/// Ends the process after an error that has been printed.
[[noreturn]] void exitWithFailure();

inline void orFail(llvm::Error error) {
  if (error)
    fail(toString(std::move(error)));
}
template <typename T>
T orFail(llvm::Expected<T> value) {
  orFail(value.takeError());
  return std::move(*value);
}

} // namespace mlir::spmd

#endif // SPMD_TOOLS_SHARD_RUN_WATCH_H
