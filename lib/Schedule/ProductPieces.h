//===- ProductPieces.h - The GEMMs that make a product ----------*- C++ -*-===//
//
// Most products are one call. A convolution is a GEMM on its unfolded input,
// which for a 3x3 window is nine times as large. It is unfolded and multiplied
// a piece at a time, so that this copy stays smaller than the input.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SCHEDULE_PRODUCTPIECES_H
#define SPMD_LIB_SCHEDULE_PRODUCTPIECES_H

#include "Views.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::spmd {

struct ProductPieces {
  /// Of one piece, with the strides of its operands and its result by loop. An
  /// operand is packed where they differ from those that it has.
  spmd_runtime::Product product;
  std::array<Shape, 3> strides;
  /// Each piece takes a stretch of this loop.
  unsigned loop = 0;
  int64_t count = 1;
};

/// `natural` has the strides that the tensors of `op` have without packing.
ProductPieces cutProduct(linalg::GenericOp op,
                         const std::array<Shape, 3> &natural);

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_PRODUCTPIECES_H
