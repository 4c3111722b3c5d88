//===- PoolingOps.cpp - Convert pooling and its gradient ------------------===//

#include "Window.h"

#include "mlir/Dialect/Affine/Utils.h"

using namespace mlir;
using namespace mlir::spmd;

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
      !op.expect(getShape(source) == ArrayRef(window.resultShape),
                 "a source element for each window") ||
      !op.expect(numPositions <= INT32_MAX,
                 "a window and strides that span under 2^31 elements") ||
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

void spmd::addPoolingConverters(TensorConverters &all) {
  constexpr unsigned any = TensorConverter::kAny;
  all["stablehlo.reduce_window"] = {2, any, any, 1, convertReduceWindow};
  all["stablehlo.select_and_scatter"] = {3, 3, 1, 2, convertSelectAndScatter};
}
