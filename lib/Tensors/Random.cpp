//===- Random.cpp - Random arguments --------------------------------------===//

#include "Spmd/Tensors/Random.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace llvm;

namespace mlir::spmd {

/// Output `position` of SplitMix64, from `state`.
static uint64_t drawBits(uint64_t state, uint64_t position) {
  uint64_t x = state + (position + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

static void draw(const TensorSpec &spec, uint64_t state, int64_t bound,
                 int64_t first, int64_t count, char *target) {
  // Uniform, with the variance that a weight of this fan-in is given.
  double fanIn =
      spec.shape.size() == 2 ? std::max<int64_t>(spec.shape[0], 1) : 1;
  double scale = std::sqrt(3 / fanIn);
  bool holdsFloats = isFloat(spec.dtype);
  HostTensor run({spec.dtype, {count}}, {std::shared_ptr<char>(), target});
  for (int64_t i = 0; i < count; ++i) {
    uint64_t bits = drawBits(state, first + i);
    if (holdsFloats)
      run.setFloat(i, scale * ((bits >> 11) * 0x1p-52 - 1));
    else
      run.setInteger(i, bits % bound);
  }
}

std::vector<ArgumentReader> drawArguments(ArrayRef<TensorSpec> specs,
                                          uint64_t seed, int64_t bound) {
  std::vector<ArgumentReader> readers;
  for (const TensorSpec &spec : specs)
    readers.push_back([spec, bound, state = drawBits(seed, readers.size())](
                          function_ref<void(ReadRunFn)> use) {
      use([&](int64_t first, int64_t count, char *target) {
        draw(spec, state, bound, first, count, target);
      });
      return Error::success();
    });
  return readers;
}

} // namespace mlir::spmd
