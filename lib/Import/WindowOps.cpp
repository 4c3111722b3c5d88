//===- WindowOps.cpp - Convert ops that slide a window --------------------===//
//
// Each becomes a pad and a generic op that reads `stride * i + dilation * k`,
// from which the partitioner derives the halos.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"
#include "TransposedConvolution.h"

#include "mlir/Dialect/Affine/Utils.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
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
} // namespace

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

static Window readWindow(SourceOp &op) {
  ArrayRef<int64_t> shape = getShape(op.operands[0]);
  Window window(shape.size());
  window.sizes = op.getInts("window_dimensions", shape.size(), 1);
  window.strides = op.getInts("window_strides", shape.size(), 1, 1);
  window.dilations = op.getInts("window_dilations", shape.size(), 1, 1);
  window.baseDilations = op.getInts("base_dilations", shape.size(), 1, 1);
  window.readPadding(op, getOtherDims(shape.size(), {}));
  window.inferShapes(op, shape);
  return window;
}

/// JAX writes a running sum as a window as long as its dimension, padded on one
/// side. Returns that dimension.
static std::optional<int64_t> matchScan(const Window &window,
                                        ArrayRef<int64_t> shape) {
  std::optional<int64_t> found;
  for (auto [dim, size] : llvm::enumerate(window.sizes)) {
    auto [least, most] = std::minmax(window.lows[dim], window.highs[dim]);
    if (window.strides[dim] != 1 || window.dilations[dim] != 1 ||
        window.baseDilations[dim] != 1 || least != 0 || most != size - 1 ||
        (size > 1 && (found || size != shape[dim])))
      return std::nullopt;
    if (size > 1)
      found = dim;
  }
  return found;
}

static Values convertReduceWindow(SourceOp &op) {
  auto [inputs, inits] = op.getInputsAndInits();
  Window window = readWindow(op);
  if (!op.ok() || !op.expectCombiner(0, inputs))
    return {};
  if (std::optional<int64_t> dim = matchScan(window, getShape(inputs[0]))) {
    auto scan = ScanOp::create(op.b, inputs.getTypes(), inputs, inits, *dim,
                               /*reverse=*/window.highs[*dim] != 0);
    op.buildBody(scan, inputs.getTypes());
    scan->setDiscardableAttr(kCommutativeAttr, op.b.getUnitAttr());
    return scan.getResults();
  }
  Values padded, outputs;
  for (auto [input, init] : llvm::zip(inputs, inits)) {
    padded.push_back(window.pad(op.b, input, init));
    outputs.push_back(buildRearrangement(op.b, window.resultShape, init));
  }
  return window.slide(
      op.b, padded, outputs, [&](ImplicitLocOpBuilder &b, ValueRange x) {
        Values arguments(x.drop_front(padded.size()));
        llvm::append_range(arguments, x.take_front(padded.size()));
        return op.inlineScalarRegion(b, 0, arguments);
      });
}

/// `x * scale + y`, on indices.
static Value buildMultiplyAdd(ImplicitLocOpBuilder &b, Value x, int64_t scale,
                              Value y) {
  return arith::AddIOp::create(
      b, arith::MulIOp::create(b, x, buildNumber(b, x.getType(), scale)), y);
}

/// How many windows may cover one element, along `dim`.
static int64_t countTaps(const Window &window, size_t dim) {
  return llvm::divideCeil(window.sizes[dim], window.strides[dim]);
}

/// The number of the position at `offsets` in a window that is made whole
/// strides long.
static Value buildPosition(ImplicitLocOpBuilder &b, const Window &window,
                           ValueRange offsets) {
  Value position = buildNumber(b, b.getIndexType(), 0);
  for (auto [dim, offset] : llvm::enumerate(offsets))
    position = buildMultiplyAdd(
        b, position, countTaps(window, dim) * window.strides[dim], offset);
  return arith::IndexCastOp::create(b, b.getI32Type(), position);
}

/// Which position each window selects, or -1 where it covers only padding.
static Value buildSelection(SourceOp &op, const Window &window, Value none) {
  Value input = op.operands[0], init = op.operands[2];
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange x) -> Values {
    using arith::CmpIPredicate;
    Value keeps = arith::AndIOp::create(
        b, op.inlineScalarRegion(b, 0, {x[1], x[0]})[0],
        arith::CmpIOp::create(b, CmpIPredicate::sge, x[2],
                              buildNumber(b, b.getI32Type(), 0)));
    for (auto [dim, offset] : llvm::enumerate(window.getOffsets(b))) {
      Value index = arith::SubIOp::create(
          b,
          buildMultiplyAdd(b, linalg::IndexOp::create(b, dim),
                           window.strides[dim], offset),
          buildNumber(b, b.getIndexType(), window.lows[dim]));
      Value size = buildNumber(b, b.getIndexType(), getShape(input)[dim]);
      keeps = arith::OrIOp::create(
          b, keeps, arith::CmpIOp::create(b, CmpIPredicate::uge, index, size));
    }
    return {
        arith::SelectOp::create(b, keeps, x[1], x[0]),
        arith::SelectOp::create(
            b, keeps, x[2], buildPosition(b, window, window.getOffsets(b)))};
  };
  return window.slide(op.b, window.pad(op.b, input, init),
                      {buildRearrangement(op.b, window.resultShape, init),
                       buildRearrangement(op.b, window.resultShape, none)},
                      body)[1];
}

/// Rather than scatter, each element collects from the windows that cover it
/// and `selected` it. That needs only halos. An index is taken apart into whole
/// strides and a phase, so that no other window is visited.
static Value buildCollection(SourceOp &op, const Window &window, Value selected,
                             Value none) {
  ImplicitLocOpBuilder &b = op.b;
  Value source = op.operands[1], init = op.operands[2];
  ArrayRef<int64_t> shape = getShape(op.operands[0]);
  size_t rank = shape.size();
  Window taps(rank);
  Shape phased, merged, lows;
  for (auto [dim, stride] : llvm::enumerate(window.strides)) {
    int64_t count = llvm::divideCeil(
        std::max<int64_t>(shape[dim] + window.lows[dim], 1), stride);
    taps.sizes[dim] = countTaps(window, dim);
    taps.lows[dim] = taps.sizes[dim] - 1;
    taps.paddedShape.push_back(count + taps.lows[dim]);
    phased.push_back(count);
    if (stride > 1)
      phased.push_back(stride);
    merged.push_back(count * stride);
    lows.push_back(-window.lows[dim]);
  }

  // The loops are those of `phased`, and then those over several taps.
  unsigned numLoops = phased.size(), loop = 0;
  SmallVector<AffineExpr> indices, offsets;
  Shape tapShape;
  for (auto [count, stride] : llvm::zip(taps.sizes, window.strides)) {
    AffineExpr zero = b.getAffineConstantExpr(0), tap = zero;
    if (count > 1) {
      tap = b.getAffineDimExpr(numLoops++);
      tapShape.push_back(count);
    }
    indices.push_back(b.getAffineDimExpr(loop++) + tap);
    offsets.push_back((count - 1 - tap) * stride +
                      (stride > 1 ? b.getAffineDimExpr(loop++) : zero));
  }
  AffineMap loops = b.getMultiDimIdentityMap(numLoops),
            covering = AffineMap::get(numLoops, 0, indices, b.getContext());
  auto body = [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Values {
    auto all =
        llvm::map_to_vector(llvm::seq(numLoops), [&](unsigned i) -> Value {
          return linalg::IndexOp::create(inner, i);
        });
    Value own = buildPosition(
        inner, window, llvm::map_to_vector(offsets, [&](AffineExpr offset) {
          return affine::expandAffineExpr(inner, inner.getLoc(), offset, all,
                                          {});
        }));
    Value isSelected =
        arith::CmpIOp::create(inner, arith::CmpIPredicate::eq, x[2], own);
    return {arith::SelectOp::create(
        inner, isSelected, op.inlineScalarRegion(inner, 1, {x[3], x[1]})[0],
        x[3])};
  };
  Value collected =
      buildGeneric(b, numLoops,
                   {{buildEmpty(b, tapShape, b.getI1Type()),
                     loops.getSliceMap(phased.size(), tapShape.size())},
                    {taps.pad(b, source, init), covering},
                    {taps.pad(b, selected, none), covering}},
                   {{buildRearrangement(b, phased, init),
                     loops.getSliceMap(0, phased.size())}},
                   body)
          .getResult(0);
  return buildPad(b, buildReshape(b, collected, merged), init, shape, lows,
                  Shape(rank, 1));
}

static Values convertSelectAndScatter(SourceOp &op) {
  Value input = op.operands[0], source = op.operands[1], init = op.operands[2];
  Type type = input.getType();
  Window window = readWindow(op);
  if (!op.ok())
    return {};
  double numPositions = 1;
  for (auto [dim, length] : llvm::enumerate(window.paddedShape)) {
    // Any longer stride also leaves room for only one window.
    int64_t &stride = window.strides[dim];
    stride = std::min(stride, std::max<int64_t>(length, 1));
    numPositions *= countTaps(window, dim) * stride;
  }
  if (!op.expect(!op.getAttr("window_dilations") &&
                     !op.getAttr("base_dilations"),
                 "no dilations") ||
      !op.expect(getShape(source) == ArrayRef(window.resultShape) &&
                     numPositions <= INT32_MAX,
                 "a source element for each window") ||
      !op.expectScalarFor(input, init) || !op.expectScalarFor(source, init) ||
      !op.expectRegion(0, {type, type}, op.b.getI1Type(), /*scalar=*/true) ||
      !op.expectCombiner(1, input))
    return {};
  if (llvm::is_contained(getShape(source), 0) ||
      llvm::is_contained(getShape(input), 0))
    return {buildRearrangement(op.b, getShape(input), init)};
  Value none = buildSplat(op.b, {}, op.b.getI32IntegerAttr(-1));
  return {buildCollection(op, window, buildSelection(op, window, none), none)};
}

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

void spmd::addWindowConverters(TensorConverters &all) {
  constexpr unsigned any = TensorConverter::kAny;
  all["stablehlo.convolution"] = {2, 2, 1, 0, convertConvolution};
  all["stablehlo.reduce_window"] = {2, any, any, 1, convertReduceWindow};
  all["stablehlo.select_and_scatter"] = {3, 3, 1, 2, convertSelectAndScatter};
}
