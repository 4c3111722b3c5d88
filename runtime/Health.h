//===- Health.h - Failures and time-outs ------------------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_HEALTH_H
#define SPMD_RUNTIME_HEALTH_H

#include "Stopwatch.h"

#include <atomic>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

namespace spmd_runtime {

/// What the runtime throws. The C interface catches it.
using Failure = std::runtime_error;

/// A failure that installing some Debian packages mends.
struct MissingPackages : Failure {
  MissingPackages(const std::string &problem, const char *packages)
      : Failure(problem + "; install " + packages), packages(packages) {}

  /// Separated by spaces.
  const char *packages;
};

/// A sleep overshoots by 0.1 ms or so, which only a wait this long can afford.
constexpr std::chrono::milliseconds kSpinTime{20};

/// Stays awake until `isDone`, or for `kSpinTime` at most.
template <typename Fn>
void spinUntil(Fn isDone) {
  for (auto end = Clock::now() + kSpinTime; !isDone() && Clock::now() < end;)
    std::this_thread::yield();
}

/// The first failure of any rank of a session. It ends the session's use.
class Health {
public:
  explicit Health(double timeoutSeconds) : timeout(timeoutSeconds) {}

  void fail(const std::string &message);
  bool hasFailed() const { return isFailed; }
  void throwIfFailed() const;
  /// For messages: "2.5 s".
  std::string describeTimeout() const;

  const Seconds timeout;

private:
  std::string failure;
  std::once_flag isFirst;
  std::atomic<bool> isFailed = false;
};

/// Bounds one wait.
class Deadline {
public:
  explicit Deadline(const Health &health) : health(health) {}

  void restart() { waited = {}; }
  /// Throws if a rank has failed, or if `awaited`, as "rank 3", took too long.
  void check(const std::string &awaited);
  /// The same, and then gives way to other threads, for a loop that polls.
  void pause(const std::string &awaited);

private:
  const Health &health;
  Stopwatch waited;
};

inline std::string nameRank(int64_t device) {
  return "rank " + std::to_string(device);
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HEALTH_H
