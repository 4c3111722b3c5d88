//===- Health.h - Failures and time-outs ------------------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_HEALTH_H
#define SPMD_RUNTIME_HEALTH_H

#include <atomic>
#include <chrono>
#include <mutex>
#include <stdexcept>
#include <string>

namespace spmd_runtime {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// What the runtime throws. The C interface catches it.
using Failure = std::runtime_error;

/// How often a sleeping thread looks for a failure.
constexpr std::chrono::milliseconds kPollInterval{50};

/// A sleep overshoots by 0.1 ms or so, which only a wait this long can afford.
constexpr std::chrono::milliseconds kSpinTime{20};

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

  void restart() { start = Clock::now(); }
  /// Throws if a rank has failed, or if `awaited`, as "rank 3", took too long.
  void check(const std::string &awaited) const;
  /// The same, and then gives way to other threads, for a loop that polls.
  void pause(const std::string &awaited) const;

private:
  const Health &health;
  Clock::time_point start = Clock::now();
};

inline std::string nameRank(int64_t device) {
  return "rank " + std::to_string(device);
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HEALTH_H
