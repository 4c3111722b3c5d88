//===- Convolution.cpp - Convert convolutions -----------------------------===//

#include "TransposedConvolution.h"
#include "Window.h"

using namespace mlir;
using namespace mlir::spmd;

/// Splits dimension `dim` of a shape and its indices into groups.
static void splitGroups(Shape &shape, SmallVector<AffineExpr> &indices,
                        int64_t dim, int64_t groups, AffineExpr group) {
  shape[dim] /= groups;
  shape.insert(shape.begin() + dim, groups);
  indices.insert(indices.begin() + dim, group);
}

static Values convertConvolution(SourceOp &op) {
  ImplicitLocOpBuilder &b = op.b;
  Value input = op.operands[0], kernel = op.operands[1];
  int64_t rank = op.getRank();
  // Each layout is the batch or input feature, the other feature, then space.
  Shape in = op.getDims("dimension_numbers.input", getRank(input));
  Shape ker = op.getDims("dimension_numbers.kernel", getRank(kernel));
  Shape out = op.getDims("dimension_numbers.output", rank);
  if (!op.expect(rank >= 2 && getRank(input) == rank &&
                     getRank(kernel) == rank &&
                     llvm::all_equal(
                         {size_t(rank), in.size(), ker.size(), out.size()}),
                 "operands, a result and layouts of one rank"))
    return {};
  Shape strides = op.getInts("window_strides", rank - 2, 1, 1);
  Shape baseDilations = op.getInts("lhs_dilation", rank - 2, 1, 1);
  Shape dilations = op.getInts("rhs_dilation", rank - 2, 1, 1);
  Shape reversals = op.getInts("window_reversal", rank - 2, 0, 0);
  int64_t featureGroups = op.getInt("feature_group_count", 1, INT32_MAX);
  int64_t batchGroups = op.getInt("batch_group_count", 1, INT32_MAX);
  int64_t groups = featureGroups * batchGroups;

  Window window(rank);
  window.readPadding(op, ArrayRef(in).drop_front(2));
  for (int64_t i : llvm::seq<int64_t>(2, rank)) {
    window.sizes[in[i]] = getShape(kernel)[ker[i]];
    window.strides[in[i]] = strides[i - 2];
    window.baseDilations[in[i]] = baseDilations[i - 2];
    window.dilations[in[i]] = dilations[i - 2];
  }
  window.inferShapes(op, getShape(input));
  Shape shape(rank), kernelShape(getShape(kernel));
  for (int64_t i : llvm::seq(rank))
    shape[out[i]] = window.resultShape[in[i]];
  shape[out[0]] /= batchGroups;
  shape[out[1]] = kernelShape[ker[1]];
  op.expect(std::min(featureGroups, batchGroups) == 1 &&
                getShape(input)[in[0]] % batchGroups == 0 &&
                getShape(input)[in[1]] % featureGroups == 0 &&
                getShape(input)[in[1]] / featureGroups == kernelShape[ker[0]] &&
                kernelShape[ker[1]] % groups == 0,
            "features that match the kernel and the group counts");
  if (!op.expect(shape == op.getShape(), "a result of another shape"))
    return {};
  if (llvm::is_contained(shape, 0) || llvm::is_contained(kernelShape, 0))
    return {buildSplat(b, shape, b.getZeroAttr(op.getElementType()))};

  Value zero = buildSplat(b, {}, b.getZeroAttr(getElementTypeOrSelf(input)));
  kernel = buildReverse(b, kernel, [&](int64_t dim) {
    int64_t role = llvm::find(ker, dim) - ker.begin();
    return role >= 2 && reversals[role - 2];
  });

  TransposedConvolution transposed{input, kernel,        in,         ker,
                                   out,   baseDilations, window.lows};
  auto isOne = [](int64_t size) { return size == 1; };
  if (groups == 1 && llvm::all_of(strides, isOne) &&
      llvm::all_of(dilations, isOne) && transposed.gainsByPhases())
    return {transposed.buildByPhases(op)};

  // The loops are the result's, with the groups split off, then the window's,
  // then the input feature.
  bool grouped = groups > 1;
  auto resultLoop = [&](int64_t role) {
    return b.getAffineDimExpr(out[role] + (grouped && out[role] >= out[1]));
  };
  unsigned numLoops = rank + grouped;
  SmallVector<AffineExpr> inputIndices(rank), kernelIndices(rank);
  for (int64_t i : llvm::seq<int64_t>(2, rank)) {
    kernelIndices[ker[i]] = b.getAffineDimExpr(numLoops++);
    inputIndices[in[i]] = resultLoop(i) * strides[i - 2] +
                          kernelIndices[ker[i]] * dilations[i - 2];
  }
  inputIndices[in[0]] = resultLoop(0);
  inputIndices[in[1]] = kernelIndices[ker[0]] = b.getAffineDimExpr(numLoops++);
  kernelIndices[ker[1]] = resultLoop(1);
  Shape inputShape(getShape(input));
  if (grouped) {
    AffineExpr group = b.getAffineDimExpr(out[1]);
    SmallVector<AffineExpr> unused(rank);
    // Splitting before padding lets the pad and the halos be one exchange.
    int64_t dim = in[featureGroups > 1];
    splitGroups(inputShape, inputIndices, dim, groups, group);
    window.paddedShape[dim] /= groups;
    window.paddedShape.insert(window.paddedShape.begin() + dim, groups);
    window.lows.insert(window.lows.begin() + dim, 0);
    window.baseDilations.insert(window.baseDilations.begin() + dim, 1);
    splitGroups(kernelShape, kernelIndices, ker[1], groups, group);
    splitGroups(shape, unused, out[1], groups, group);
  }
  auto access = [&](Value tensor, const Shape &split, ArrayRef<AffineExpr> at) {
    return Access(buildReshape(b, tensor, split),
                  AffineMap::get(numLoops, 0, at, b.getContext()));
  };
  Access lhs = access(input, inputShape, inputIndices);
  lhs.tensor = window.pad(b, lhs.tensor, zero);
  Access rhs = access(kernel, kernelShape, kernelIndices);
  return {buildReshape(b, buildProduct(op, numLoops, lhs, rhs, shape),
                       op.getShape())};
}

void spmd::addConvolutionConverter(TensorConverters &all) {
  all["stablehlo.convolution"] = {2, 2, 1, 0, convertConvolution};
}
