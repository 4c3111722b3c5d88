//===- Window.cpp - A window that slides over a tensor --------------------===//

#include "Window.h"

using namespace mlir;
using namespace mlir::spmd;

void Window::readPadding(SourceOp &op, ArrayRef<int64_t> dims) {
  Shape padding = op.getInts("padding", 2 * dims.size(), -kMaxSize, 0);
  for (auto [i, dim] : llvm::enumerate(dims)) {
    lows[dim] = padding[2 * i];
    highs[dim] = padding[2 * i + 1];
  }
}

void Window::inferShapes(SourceOp &op, ArrayRef<int64_t> shape) {
  paddedShape = op.getPaddedShape(shape, lows, highs, baseDilations);
  Shape none(shape.size());
  Shape spans = op.getPaddedShape(sizes, none, none, dilations);
  for (auto [length, span, stride] : llvm::zip(paddedShape, spans, strides))
    resultShape.push_back(
        length == 0 || length < span ? 0 : (length - span) / stride + 1);
}

Values Window::slide(ImplicitLocOpBuilder &b, ValueRange inputs,
                     ValueRange outputs, BodyFn body) const {
  if (llvm::is_contained(getShape(outputs[0]), 0))
    return outputs;
  unsigned rank = sizes.size(), numLoops = rank;
  SmallVector<AffineExpr> indices;
  Shape windowShape;
  for (unsigned dim : llvm::seq(rank)) {
    indices.push_back(b.getAffineDimExpr(dim) * strides[dim]);
    if (sizes[dim] == 1)
      continue;
    indices.back() =
        indices.back() + b.getAffineDimExpr(numLoops++) * dilations[dim];
    windowShape.push_back(sizes[dim]);
  }
  AffineMap loops = b.getMultiDimIdentityMap(numLoops);
  SmallVector<Access> reads, writes;
  // As in linalg's pooling ops, an unread operand gives the window its size.
  reads.push_back({buildEmpty(b, windowShape, b.getI1Type()),
                   loops.getSliceMap(rank, numLoops - rank)});
  for (Value input : inputs)
    reads.push_back(
        {input, AffineMap::get(numLoops, 0, indices, b.getContext())});
  for (Value output : outputs)
    writes.push_back({output, loops.getSliceMap(0, rank)});
  return buildGeneric(b, numLoops, reads, writes,
                      [&](ImplicitLocOpBuilder &inner, ValueRange x) {
                        return body(inner, x.drop_front());
                      })
      .getResults();
}

Values Window::getOffsets(ImplicitLocOpBuilder &b) const {
  unsigned loop = sizes.size();
  return llvm::map_to_vector(sizes, [&](int64_t size) -> Value {
    if (size == 1)
      return buildNumber(b, b.getIndexType(), 0);
    return linalg::IndexOp::create(b, loop++);
  });
}
