//===- KernelArguments.h - What the helper kernels take ---------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_KERNELARGUMENTS_H
#define SPMD_RUNTIME_CUDA_KERNELARGUMENTS_H

#include "../Tiles.h"

namespace spmd_runtime::cuda {

constexpr int kWarpSize = 32;
/// Above the most loops that a tensor of the greatest rank can need.
constexpr int kMaxLoops = 32;

/// Loops, innermost first, and the stride of each in `N` tensors.
template <int N>
struct Nest {
  int64_t depth;
  int64_t sizes[kMaxLoops], strides[kMaxLoops][N];

  /// Adds the offsets of iteration `index` to `offsets`.
  void locate(uint64_t index, int64_t (&offsets)[N]) const {
    for (int64_t loop = 0; loop < depth; ++loop) {
      uint64_t outer = loop + 1 < depth ? index / sizes[loop] : 0;
      for (int i = 0; i < N; ++i)
        offsets[i] += (index - outer * sizes[loop]) * strides[loop][i];
      index = outer;
    }
  }
};

struct CopyArguments {
  const char *source;
  char *target;
  /// In bytes: 1, 2, 4, 8 or 16.
  int64_t unit;
  int64_t first, count;
  /// Its strides are in bytes.
  Nest<2> nest;
};

/// As `Fold`.
struct FoldArguments {
  ElementType type;
  Combiner combiner;
  const char *terms, *own;
  char *target;
  int64_t pitch, numTerms, self, count;
};

struct ProductArguments {
  ElementType inputType, resultType;
  const void *lhs, *rhs;
  void *result;
  int64_t count, depth, lhsStride, rhsStride, accumulates;
  Nest<3> nest;
};

/// target = maximum + log(sum), in f32.
struct LogSum {
  Tile target, maximum, sum;
};

/// How the threads of a kernel share an update.
struct UpdateShape {
  explicit UpdateShape(const Update &update) {
    const Tile &target = update.target;
    bool sumsRows = update.accumulates && target.rowStride == 0,
         sumsColumns = update.accumulates && target.columnStride == 0;
    (sumsRows ? summedRows : rows) = target.rows;
    (sumsColumns ? summedColumns : columns) = target.columns;
    lanes = summedRows * summedColumns > 1 ? kWarpSize : 1;
    numThreads = target.batch * rows * columns * lanes;
  }

  /// The distinct elements of a target matrix, and the terms of each.
  int64_t rows = 1, columns = 1, summedRows = 1, summedColumns = 1;
  /// The threads for each element, and for all.
  int64_t lanes, numThreads;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_KERNELARGUMENTS_H
