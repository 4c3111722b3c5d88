//===- Clock.h - Time, real or counted --------------------------*- C++ -*-===//

#ifndef SPMD_LIB_SOLVER_CLOCK_H
#define SPMD_LIB_SOLVER_CLOCK_H

#include <chrono>
#include <cstdint>

namespace mlir::spmd::solver {

/// Tells the time in seconds since the solve began. A counting clock advances
/// only by the work charged to it, which makes a solve repeatable.
class Clock {
public:
  enum Kind { Real, Counting };
  explicit Clock(Kind kind) : kind(kind) {}

  /// A unit of work is about one addition and comparison in an inner loop.
  void charge(uint64_t units) { work += units; }

  double now() const {
    if (kind == Counting)
      return work / kUnitsPerSecond;
    return std::chrono::duration<double>(Steady::now() - start).count();
  }

  /// The time at which `share` of what is left until `deadline` has passed.
  double after(double share, double deadline) const {
    double time = now();
    return time + share * (deadline - time);
  }

  /// Makes a counted second about a real one on a server core.
  static constexpr double kUnitsPerSecond = 1.6e9;

private:
  using Steady = std::chrono::steady_clock;
  Kind kind;
  Steady::time_point start = Steady::now();
  uint64_t work = 0;
};

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_CLOCK_H
