//===- Session.h - What the C interface works on ----------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_SESSION_H
#define SPMD_RUNTIME_SESSION_H

#include "ArgumentVersions.h"
#include "Backend.h"
#include "Counters.h"
#include "Reordering.h"

#include "Ragged.h"
#include <map>
#include <optional>

struct SpmdError {
  std::string message;
  const char *missingPackages = "";
};

struct SpmdRank {
  SpmdSession *session;
  int64_t number;
  /// For each argument, the shard that stands in for it during a step, if any.
  /// A failed step keeps them, as it may not have stopped.
  std::vector<spmd_runtime::Block> lent;
  std::unique_ptr<spmd_runtime::Device> device;
  /// Its own memory for each argument, or null until that is needed.
  std::vector<char *> own;
  /// What a step is given: the arguments, then the extras of Manifest.h.
  std::vector<void *> arguments;
  char *arena = nullptr;

  // These are about the current or last step.
  spmd_runtime::Activity *activity = nullptr;
  spmd_runtime::Counters counters;
  /// By the number of a ragged all-to-all, the runs of its last call.
  std::map<int64_t, spmd_runtime::FetchedRuns> runs;
  /// While profiling, the call that each pair of marks is around.
  std::optional<std::vector<spmd_runtime::MarkedCall>> marked;

  char *getOwnArgument(int64_t index);
  /// Where a step that was lent nothing leaves `result`.
  char *findResult(const spmd_runtime::Tensor &result);
  char *getExtra(spmd_runtime::Extra extra) const;
};

struct SpmdSession {
  SpmdSession(const SpmdProgram &program, const SpmdOptions &options);

  void runStep(bool profiles);
  /// Runs a task in which the ranks communicate, and aborts them if it fails.
  void runTogether(spmd_runtime::RankThreads::Task task);
  /// Sessions on GPUs share their communicators, so they use them in turn.
  std::unique_lock<std::mutex> takeTurn() const;
  /// As `ProcessGroup::agreeOn`, for a call on this session.
  void agreeOn(const std::string &call) const {
    processes.agreeOn(call + " in " + name);
  }

  const SpmdProgram program;
  const spmd_runtime::Manifest manifest;
  const bool poisons;
  const std::string backend;
  spmd_runtime::Health health;
  const spmd_runtime::ProcessGroup processes;
  /// The same in every process.
  const std::string name;
  int64_t numSteps = 0;
  spmd_runtime::ArgumentVersions versions{manifest.arguments.size()};
  /// Those of this process, by number.
  std::map<int64_t, SpmdRank> ranks;
  std::optional<spmd_runtime::RankThreads> threads;
  /// See `spmdGetCopiedBytes`.
  int64_t copiedBytes = 0, copiedInLastStep = 0;
  /// What was last returned as text.
  std::string text;
};

namespace spmd_runtime {

Manifest decodeManifest(const SpmdProgram &program);

/// Finds a rank's block of some tensor.
using Locator = std::function<const char *(SpmdRank &)>;
/// Puts `tensor` together from its blocks, in every process.
void assemble(SpmdSession &session, const Tensor &tensor, Places places,
              const Locator &locate, void *whole, int *replicasAgree);

template <typename Fn>
SpmdStatus catchFailures(Fn body) {
  try {
    body();
    return nullptr;
  } catch (const MissingPackages &error) {
    return new SpmdError{error.what(), error.packages};
  } catch (const std::exception &error) {
    return new SpmdError{error.what()};
  }
}

/// The same, for work between steps: its failure names the process and `task`,
/// and ends the session's use, as the other processes are out of step.
template <typename Fn>
SpmdStatus catchFailures(SpmdSession &session, const std::string &task,
                         Fn body) {
  return catchFailures([&] {
    session.health.throwIfFailed();
    try {
      body();
    } catch (const std::exception &error) {
      session.health.fail(nameRank(session.processes.getIndex()) + ", " + task +
                          ": " + error.what());
      session.health.throwIfFailed();
    }
  });
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_SESSION_H
