//===- Window.h - A window that slides over a tensor ------------*- C++ -*-===//
//
// An op with a window becomes a pad and a generic op that reads
// `stride * i + dilation * k`, from which the partitioner derives the halos.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_IMPORT_WINDOW_H
#define SPMD_LIB_IMPORT_WINDOW_H

#include "Importer.h"

namespace mlir::spmd {

/// A window over every dimension of a tensor.
struct Window {
  Shape sizes, strides, dilations;
  Shape lows, highs, baseDilations;
  /// Of the tensor once padded, and of the positions of the window in that.
  Shape paddedShape, resultShape;

  explicit Window(size_t rank)
      : sizes(rank, 1), strides(sizes), dilations(sizes), lows(rank),
        highs(rank), baseDilations(sizes) {}

  /// Reads the attribute "padding", which covers `dims`.
  void readPadding(SourceOp &op, ArrayRef<int64_t> dims);
  void inferShapes(SourceOp &op, ArrayRef<int64_t> shape);
  Value pad(ImplicitLocOpBuilder &b, Value input, Value fill) const {
    return buildPad(b, input, fill, paddedShape, lows, baseDilations);
  }
  /// A generic op with a loop for each result dimension, then for each
  /// dimension of the window above size 1. `body` takes the inputs, then the
  /// outputs.
  Values slide(ImplicitLocOpBuilder &b, ValueRange inputs, ValueRange outputs,
               BodyFn body) const;
  /// Inside such a body, the position in the window along each dimension.
  Values getOffsets(ImplicitLocOpBuilder &b) const;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_WINDOW_H
