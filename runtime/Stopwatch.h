//===- Stopwatch.h - The time that a wait has taken -------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_STOPWATCH_H
#define SPMD_RUNTIME_STOPWATCH_H

#include <algorithm>
#include <chrono>

namespace spmd_runtime {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// How often a sleeping thread looks for a failure.
constexpr std::chrono::milliseconds kPollInterval{50};

/// For a wait that reads it at least every `kPollInterval`. A much longer gap
/// means that the process was suspended, as by Ctrl-Z, and is not counted.
class Stopwatch {
public:
  Seconds read() {
    Clock::time_point now = Clock::now();
    elapsed += std::min<Seconds>(now - last, 5 * kPollInterval);
    last = now;
    return elapsed;
  }

private:
  Clock::time_point last = Clock::now();
  Seconds elapsed{0};
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_STOPWATCH_H
