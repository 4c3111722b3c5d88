//===- Contraction.h - A product as one large matrix product ----*- C++ -*-===//
//
// The loops of a product that move only one operand all count rows, or all
// count columns. So a convolution is a matrix product whose rows are the loops
// over the batch and the image, and whose depth is those over the window and
// the channels. Only the offsets of its elements are irregular.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_CONTRACTION_H
#define SPMD_RUNTIME_CONTRACTION_H

#include "spmd/Manifest.h"
#include "spmd/step.h"

#include <functional>
#include <span>

namespace spmd_runtime {

/// Which tensor's strides are meant.
using Stride = int64_t Loop::*;

/// Takes some rows and columns of a result, as soon as they are complete.
using Epilogue = std::function<void(Interval rows, Interval columns)>;

/// What `spmdMultiplyFused` does with a product.
struct FusedEpilogue {
  const void *bias, *addend;
  SpmdActivation activation;
  void *target;
};

/// Loops that are counted through as one.
class LoopNest {
public:
  /// Adds a loop inside the others.
  void append(const Loop &loop);
  int64_t getSize() const { return size; }
  Interval getInterval() const { return {0, size}; }
  /// Outermost first.
  std::span<const Loop> getLoops() const { return loops; }
  Loop getInnermost() const { return loops.empty() ? Loop() : loops.back(); }
  /// Whether it takes equal steps through a tensor.
  bool isRegular(Stride stride) const;

  int64_t getOffset(int64_t index, Stride stride) const;
  /// The offsets of the indices from `first` on.
  void getOffsets(int64_t first, Stride stride,
                  std::span<int64_t> offsets) const;

private:
  std::vector<Loop> loops;
  int64_t size = 1;
};

/// For each point of `batch`:
///   result[rows, columns] (+)= lhs[rows, depth] * rhs[depth, columns]
struct Contraction {
  explicit Contraction(const Product &product);
  /// The same product with its operands swapped.
  Contraction transpose() const;

  ElementType inputType, resultType;
  LoopNest batch, rows, columns, depth;
  bool accumulates;
  int64_t lhsKey, rhsKey;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_CONTRACTION_H
