//===- Random.h - The same random numbers everywhere ------------*- C++ -*-===//

#ifndef SPMD_LIB_SOLVER_RANDOM_H
#define SPMD_LIB_SOLVER_RANDOM_H

#include <random>

namespace mlir::spmd::solver {

/// The standard fixes the output of its engines but not of its distributions.
class Random {
public:
  unsigned below(unsigned bound) { return engine() % bound; }
  bool oneIn(unsigned count) { return below(count) == 0; }
  /// Uniform in [0, 1).
  double unit() { return (engine() >> 11) * 0x1p-53; }
  /// In [1, 2^octaves), with every octave equally likely.
  double magnitude(unsigned octaves) {
    double mantissa = 1 + unit();
    return mantissa * (uint64_t(1) << below(octaves));
  }

private:
  std::mt19937_64 engine;
};

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_RANDOM_H
