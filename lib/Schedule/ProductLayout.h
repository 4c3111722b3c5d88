//===- ProductLayout.h - A contraction as a GEMM ----------------*- C++ -*-===//

#ifndef SPMD_LIB_SCHEDULE_PRODUCTLAYOUT_H
#define SPMD_LIB_SCHEDULE_PRODUCTLAYOUT_H

#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// How a contraction's loops map to one product of the runtime.
class ProductLayout {
public:
  enum Operand { Lhs, Rhs, Result };
  /// For each of those, by loop.
  using Strides = std::array<Shape, 3>;
  struct Choice {
    spmd_runtime::Product product;
    /// An operand is packed where these differ from those that it has.
    Strides strides;
  };

  explicit ProductLayout(linalg::GenericOp op)
      : sizes(getLoopSizes(op)), maps(op.getIndexingMapsArray()) {}

  /// A product that BLAS can take, with as little packed as can be.
  Choice choose(const Strides &natural) const;
  /// A product that reads its windows where they are.
  Choice describeConvolution(const Strides &strides) const;
  /// Whether each element of the left operand meets several of the right one.
  bool hasColumns() const;

private:
  enum Role { Batch, Row, Column, Sum };
  using LoopsByRole = std::array<SmallVector<spmd_runtime::Loop>, 4>;

  Role getRole(unsigned loop) const;
  spmd_runtime::Loop getLoop(unsigned loop, const Strides &strides) const {
    return {sizes[loop], strides[Lhs][loop], strides[Rhs][loop],
            strides[Result][loop]};
  }
  /// Each role gets at least one, and as few as the strides allow, outermost
  /// first.
  LoopsByRole mergeLoops(const Strides &strides) const;
  /// The product, if BLAS can take operands with these strides.
  std::optional<spmd_runtime::Product> match(const Strides &strides) const;
  std::optional<spmd_runtime::Convolution>
  matchWindows(const Strides &strides) const;
  /// Dense strides for `operand` that suit those that the others have.
  Shape pack(Operand operand, const Strides &strides) const;

  Shape sizes;
  SmallVector<AffineMap> maps;
};

/// Whether `op` is a convolution with one filter for each channel. No matrix is
/// in that, so a plain kernel is faster than a library.
inline bool isDepthwise(linalg::GenericOp op) {
  return !isMatrixProduct(op) && !ProductLayout(op).hasColumns();
}

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_PRODUCTLAYOUT_H
