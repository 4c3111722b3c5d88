//===- TransposedConvolution.cpp - Skip the zeros of a dilated input ------===//
//
// With an input that is dilated by d, output q * d + r meets only the taps of
// the kernel at r, r + d and so on. So each of the d phases is a plain
// convolution of the undilated input with a d-th of the kernel. The phases are
// computed as further output features of one convolution, and then interleaved.
//
//===----------------------------------------------------------------------===//

#include "TransposedConvolution.h"

using namespace mlir;
using namespace mlir::spmd;

bool TransposedConvolution::gainsByPhases() const {
  // The plain form has simpler halos, so it is kept up to a stride of 2 by 2.
  constexpr double kLeastGain = 4;
  double gain = 1;
  for (auto [dim, dilation] : llvm::zip(kernelDims.drop_front(2), dilations)) {
    int64_t taps = getShape(kernel)[dim];
    if (dilation > taps)
      return false;
    gain *= double(taps) / llvm::divideCeil(taps, dilation);
  }
  return gain > kLeastGain;
}

static Value padWithZeros(ImplicitLocOpBuilder &b, Value input,
                          ArrayRef<int64_t> shape, ArrayRef<int64_t> lows) {
  return buildPad(b, input,
                  buildSplat(b, {}, b.getZeroAttr(getElementTypeOrSelf(input))),
                  shape, lows, Shape(shape.size(), 1));
}

/// The kernel with the dimensions [input feature, output feature and phases,
/// taps...].
static Value splitKernel(ImplicitLocOpBuilder &b,
                         const TransposedConvolution &convolution) {
  Value kernel = buildTranspose(b, convolution.kernel, convolution.kernelDims);
  Shape padded(getShape(kernel)), lows(padded.size());
  Shape split{padded[0], padded[1]}, merged = split, order{0, 1}, taps;
  for (auto [i, dilation] : llvm::enumerate(convolution.dilations)) {
    int64_t count = llvm::divideCeil(padded[i + 2], dilation);
    lows[i + 2] = count * dilation - padded[i + 2];
    padded[i + 2] += lows[i + 2];
    split.append({count, dilation});
    taps.push_back(split.size() - 2);
    order.push_back(split.size() - 1);
    merged[1] *= dilation;
    merged.push_back(count);
  }
  order.append(taps);
  kernel = buildReshape(b, padWithZeros(b, kernel, padded, lows), split);
  // A later output meets an earlier tap.
  kernel = buildReverse(b, kernel,
                        [](int64_t dim) { return dim > 1 && dim % 2 == 1; });
  return buildReshape(b, buildTranspose(b, kernel, order), merged);
}

Value TransposedConvolution::buildByPhases(SourceOp &op) const {
  ImplicitLocOpBuilder &b = op.b;
  Value weights = splitKernel(b, *this);
  int64_t rank = inputDims.size(), numSpatial = rank - 2;
  // The loops are the batch, the positions and the features of the result, and
  // then the taps and the input feature.
  auto loop = [&](int64_t number) { return b.getAffineDimExpr(number); };
  int64_t numLoops = rank + numSpatial + 1;
  SmallVector<AffineExpr> inputIndices(rank),
      weightIndices{loop(numLoops - 1), loop(rank - 1)};
  inputIndices[inputDims[0]] = loop(0);
  inputIndices[inputDims[1]] = loop(numLoops - 1);
  Shape padded(getShape(input)), inputLows(rank), starts(rank),
      interleaved(op.getShape());
  Shape shape{padded[inputDims[0]]};
  for (auto [i, dilation] : llvm::enumerate(dilations)) {
    int64_t from = inputDims[i + 2], to = resultDims[i + 2],
            taps = getShape(weights)[i + 2];
    // Where the result starts among all the outputs that any input reaches.
    int64_t start = getShape(kernel)[kernelDims[i + 2]] - 1 - lows[from];
    int64_t first = llvm::divideFloorSigned(start, dilation);
    starts[to] = start - first * dilation;
    shape.push_back(llvm::divideCeil(starts[to] + interleaved[to], dilation));
    interleaved[to] = shape.back() * dilation;
    inputLows[from] = taps - 1 - first;
    padded[from] = shape.back() + taps - 1;
    inputIndices[from] = loop(i + 1) + loop(rank + i);
    weightIndices.push_back(loop(rank + i));
  }
  shape.push_back(getShape(weights)[1]);
  Value phases = buildProduct(
      op, numLoops,
      {padWithZeros(b, input, padded, inputLows),
       AffineMap::get(numLoops, 0, inputIndices, b.getContext())},
      {weights, AffineMap::get(numLoops, 0, weightIndices, b.getContext())},
      shape);

  shape.back() = getShape(kernel)[kernelDims[1]];
  llvm::append_range(shape, dilations);
  Shape order;
  for (int64_t dim : llvm::seq(rank)) {
    int64_t role = llvm::find(resultDims, dim) - resultDims.begin();
    if (role < 2)
      order.push_back(role == 0 ? 0 : rank - 1);
    else
      order.append({role - 1, rank + role - 2});
  }
  phases = buildTranspose(b, buildReshape(b, phases, shape), order);
  return buildExtractSlice(b, buildReshape(b, phases, interleaved),
                           op.getShape(), starts);
}
