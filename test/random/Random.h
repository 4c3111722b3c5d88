//===- Random.h - Seeded choices --------------------------------*- C++ -*-===//

#ifndef SPMD_TEST_RANDOM_RANDOM_H
#define SPMD_TEST_RANDOM_RANDOM_H

#include "Spmd/Dialect/Sharding.h"

#include <random>

namespace mlir::spmd::generator {

/// Uses no standard distribution, since those differ between libraries.
class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}

  /// From `least` to `most`, both included.
  int64_t between(int64_t least, int64_t most) {
    return least + engine() % (most - least + 1);
  }
  int64_t below(int64_t end) { return between(0, end - 1); }
  bool chance(int percent) { return below(100) < percent; }
  template <typename T>
  T oneOf(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }
  template <typename Range>
  void shuffle(Range &range) {
    for (int64_t i : llvm::seq<int64_t>(range.size()))
      std::swap(range[i], range[between(0, i)]);
  }
  Shape permutation(int64_t size) {
    Shape order = llvm::to_vector(llvm::seq(size));
    shuffle(order);
    return order;
  }
  /// Some of the numbers below `end`, ascending.
  Shape subset(int64_t end, int percent) {
    Shape some;
    for (int64_t i : llvm::seq(end))
      if (chance(percent))
        some.push_back(i);
    return some;
  }

private:
  std::mt19937_64 engine;
};

} // namespace mlir::spmd::generator

#endif // SPMD_TEST_RANDOM_RANDOM_H
