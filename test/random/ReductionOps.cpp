//===- ReductionOps.cpp - Random products, reductions, windows and sorts --===//

#include "Ops.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;
using llvm::formatv;

static Shape selectDims(const Shape &shape, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector(dims, [&](int64_t dim) { return shape[dim]; });
}

static Shape dropDims(const Shape &shape, ArrayRef<int64_t> dims) {
  Shape rest;
  for (auto [dim, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(dims, int64_t(dim)))
      rest.push_back(size);
  return rest;
}

Reduction::Reduction(Writer &w, Tensor &input, int64_t terms) : w(w) {
  if (input.dtype == DType::Bool)
    op = w.random.oneOf({"or", "and", "xor"});
  else
    op = w.random.oneOf({"add", "add", "add", "maximum", "minimum",
                         isFloat(input.dtype) ? "add" : "xor", "multiply"});
  if (op == "add")
    input = w.limitForSum(input, terms);
  if (op == "multiply" && isFloat(input.dtype))
    input = w.limit(input, 1);
  dtype = input.dtype;
  bound = op == "add"      ? input.bound * std::max<int64_t>(terms, 1)
          : isFloat(dtype) ? std::max(input.bound, 1.0)
                           : INFINITY;
}

/// The least or the greatest value within `bound`.
static Tensor writeExtreme(Writer &w, DType dtype, double bound, bool isLeast) {
  int64_t most =
      isFloat(dtype)
          ? int64_t(bound)
          : llvm::maxIntN(8 * getByteWidth(dtype) + isUnsigned(dtype));
  int64_t least = isFloat(dtype) ? -most : isUnsigned(dtype) ? 0 : -most - 1;
  return w.splat({dtype}, isLeast ? least : most);
}

Tensor Reduction::writeNeutral() const {
  if (op == "maximum" || op == "minimum")
    return writeExtreme(w, dtype, bound, op == "maximum");
  return w.splat({dtype}, op == "multiply" || op == "and");
}

std::string Reduction::writeBody() const {
  return w.writeRegion(Tensors(2, getResult({})), [&](const Tensors &x) {
    return Tensors{w.binary(op, x[0], x[1], bound)};
  });
}

std::pair<Tensor, Tensor> generator::prepareProduct(Writer &w, Tensor &a,
                                                    const Shape &otherShape,
                                                    int64_t terms) {
  terms = std::max<int64_t>(terms, 1);
  if (4 * terms > getLimit(a.dtype))
    a = w.convert(a, DType::F32);
  DType dtype = a.dtype;
  if (getByteWidth(dtype) < 4 && !isUnsigned(dtype) && w.random.chance(30))
    dtype = isFloat(dtype) ? DType::F32 : DType::I32;
  double most = std::sqrt(getLimit(dtype) / terms);
  a = w.limit(a, most);
  Tensor b = w.limit(w.obtain({a.dtype, otherShape}), most);
  return {b,
          {{dtype}, std::max(a.bound, 1.0) * std::max(b.bound, 1.0) * terms}};
}

Tensors generator::writeDot(Writer &w) {
  Tensor a = w.pickNumber(1);
  Shape paired = w.random.permutation(a.getRank());
  int64_t numSummed =
      std::min<int64_t>(w.random.oneOf({0, 1, 1, 1, 1, 1, 2}), a.getRank());
  paired.truncate(std::min(numSummed + w.random.chance(30), a.getRank()));
  Shape otherShape(paired.size() + w.random.oneOf({0, 1, 1, 1, 2}));
  for (int64_t &size : otherShape)
    size = w.drawSize();
  Shape otherPaired = w.random.permutation(otherShape.size());
  otherPaired.truncate(paired.size());
  for (auto [own, other] : llvm::zip(paired, otherPaired))
    otherShape[other] = a.shape[own];

  ArrayRef<int64_t> left = paired, right = otherPaired;
  Shape shape = selectDims(a.shape, left.drop_front(numSummed));
  shape.append(dropDims(a.shape, left));
  shape.append(dropDims(otherShape, right));
  if (shape.size() > 4 || llvm::product_of(shape) > kMaxDrawnSize ||
      llvm::product_of(otherShape) > kMaxDrawnSize)
    return {};
  auto [b, result] = prepareProduct(
      w, a, otherShape,
      llvm::product_of(selectDims(a.shape, left.take_front(numSummed))));
  std::string numbers = formatv(
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{0}], "
      "rhs_batching_dimensions = [{1}], lhs_contracting_dimensions = [{2}], "
      "rhs_contracting_dimensions = [{3}]>",
      printList(left.drop_front(numSummed)),
      printList(right.drop_front(numSummed)),
      printList(left.take_front(numSummed)),
      printList(right.take_front(numSummed)));
  return {w.write("dot_general", {a, b}, result.with(shape, result.bound),
                  numbers)};
}

namespace {
struct Window {
  Shape sizes, strides, dilations, baseDilations, lows, highs;

  explicit Window(size_t rank)
      : sizes(rank, 1), strides(sizes), dilations(sizes), baseDilations(sizes),
        lows(rank), highs(rank) {}

  void draw(Random &random, int64_t dim, bool dilates) {
    sizes[dim] = random.oneOf({1, 2, 2, 3, 3, 3, 4, 5});
    strides[dim] = random.oneOf({1, 1, 1, 2, 2, 3});
    dilations[dim] = 1 + (dilates && random.chance(20));
    baseDilations[dim] = 1 + (dilates && random.chance(20));
    lows[dim] = random.between(-dilates, sizes[dim] - 1);
    highs[dim] = random.between(-dilates, sizes[dim] - 1);
  }
  /// Fails unless the window fits, and the result is small.
  std::optional<Shape> getResultShape(Shape shape) const {
    for (auto [dim, size] : llvm::enumerate(shape)) {
      int64_t room = (size - 1) * baseDilations[dim] + lows[dim] + highs[dim] -
                     (sizes[dim] - 1) * dilations[dim];
      if (size == 0 || room < 0)
        return std::nullopt;
      size = room / strides[dim] + 1;
    }
    if (llvm::product_of(shape) > kMaxDrawnSize || llvm::product_of(sizes) > 16)
      return std::nullopt;
    return shape;
  }
  std::string printPadding() const {
    SmallVector<std::string> pairs;
    for (auto [low, high] : llvm::zip(lows, highs))
      pairs.push_back("[" + printList({low, high}) + "]");
    return formatv("padding = dense<[{0}]> : tensor<{1}x2xi64>",
                   llvm::join(pairs, ", "), pairs.size());
  }
  SmallVector<std::string> printAttrs() const {
    return {printArray("window_dimensions", sizes),
            printArray("window_strides", strides), printPadding()};
  }
};
} // namespace

/// A convolution's layout. `dims` has the two named dimensions, then space.
static std::string printLayout(const Shape &dims, StringRef letters) {
  SmallVector<std::string> roles(dims.size());
  for (auto [role, dim] : llvm::enumerate(dims))
    roles[dim] =
        role < 2 ? letters.substr(role, 1).str() : std::to_string(role - 2);
  return "[" + llvm::join(roles, ", ") + "]";
}

static Shape placeDims(const Shape &sizes, const Shape &dims) {
  Shape shape(dims.size());
  for (auto [dim, size] : llvm::zip(dims, sizes))
    shape[dim] = size;
  return shape;
}

Tensors generator::writeConvolution(Writer &w) {
  Tensor a = w.pickNumber(3);
  int64_t rank = a.getRank();
  Shape in = w.random.permutation(rank), kernel = w.random.permutation(rank);
  Shape out = w.random.permutation(rank), sizes = selectDims(a.shape, in);
  Window window(rank - 2);
  for (int64_t dim : llvm::seq(rank - 2))
    window.draw(w.random, dim, /*dilates=*/true);
  std::optional<Shape> space =
      window.getResultShape(Shape(sizes.begin() + 2, sizes.end()));
  // Of the batch, and of the features.
  int64_t groups[] = {1, 1}, grouped = w.random.chance(70);
  if (int64_t count = w.random.between(1, 6); sizes[grouped] % count == 0)
    groups[grouped] = count;
  int64_t features = groups[grouped] * w.random.between(1, 4);
  if (!space || llvm::product_of(*space) * features * sizes[0] / groups[0] >
                    kMaxDrawnSize)
    return {};

  Shape kernelSizes{sizes[1] / groups[1], features};
  Shape resultSizes{sizes[0] / groups[0], features};
  kernelSizes.append(window.sizes);
  resultSizes.append(*space);
  auto [b, result] = prepareProduct(w, a, placeDims(kernelSizes, kernel),
                                    llvm::product_of(kernelSizes) / features);
  SmallVector<StringRef> reversals(rank - 2);
  for (StringRef &reversal : reversals)
    reversal = w.random.chance(20) ? "true" : "false";
  return {w.write(
      "convolution", {a, b},
      result.with(placeDims(resultSizes, out), result.bound),
      {formatv("dimension_numbers = #stablehlo.conv<{0}x{1}->{2}>",
               printLayout(in, "bf"), printLayout(kernel, "io"),
               printLayout(out, "bf")),
       printArray("window_strides", window.strides), window.printPadding(),
       printArray("lhs_dilation", window.baseDilations),
       printArray("rhs_dilation", window.dilations),
       "window_reversal = array<i1: " + llvm::join(reversals, ", ") + ">",
       formatv("batch_group_count = {0}", groups[0]),
       formatv("feature_group_count = {0}", groups[1])})};
}

Tensors generator::writeReduce(Writer &w) {
  Tensor a = w.pick(1);
  Shape dims = w.random.subset(a.getRank(), 50);
  Reduction reduction(w, a, llvm::product_of(selectDims(a.shape, dims)));
  Tensor init = reduction.writeNeutral();
  return {w.write("reduce", {a, init},
                  reduction.getResult(dropDims(a.shape, dims)),
                  printArray("dimensions", dims), reduction.writeBody())};
}

Tensors generator::writeArgmax(Writer &w) {
  Tensor a = w.pickNumber(1);
  int64_t dim = w.random.below(a.getRank());
  Tensor positions = w.iota({DType::I32, a.shape}, dim);
  Tensor value = a.with({}, isFloat(a.dtype) ? a.bound : INFINITY);
  Tensor position = positions.with({}, INFINITY);
  std::string body =
      w.writeRegion({value, position, value, position}, [&](const Tensors &x) {
        Tensor isAbove = w.compare("GT", x[0], x[2]);
        Tensor isTied = w.compare("EQ", x[0], x[2]);
        isTied = w.binary("and", isTied, w.compare("LT", x[1], x[3]), 1);
        Tensor wins = w.binary("or", isAbove, isTied, 1);
        return Tensors{w.select(wins, x[0], x[2]), w.select(wins, x[1], x[3])};
      });
  Shape shape = dropDims(a.shape, dim);
  return w.write("reduce",
                 {a, positions,
                  writeExtreme(w, a.dtype, a.bound, /*isLeast=*/true),
                  w.splat(position, a.shape[dim])},
                 Tensors{value.with(shape, value.bound),
                         positions.with(shape, a.shape[dim])},
                 printArray("dimensions", dim), body);
}

static Tensors writeWindow(Writer &w, Tensor a, const Window &window,
                           const Shape &shape) {
  Reduction reduction(w, a, llvm::product_of(window.sizes));
  SmallVector<std::string> attrs = window.printAttrs();
  attrs.push_back(printArray("window_dilations", window.dilations));
  attrs.push_back(printArray("base_dilations", window.baseDilations));
  Tensor init = reduction.writeNeutral();
  return {w.write("reduce_window", {a, init}, reduction.getResult(shape), attrs,
                  reduction.writeBody())};
}

Tensors generator::writeReduceWindow(Writer &w) {
  Tensor a = w.pick(1);
  Window window(a.getRank());
  for (int64_t dim : w.random.subset(a.getRank(), 60))
    window.draw(w.random, dim, /*dilates=*/true);
  std::optional<Shape> shape = window.getResultShape(a.shape);
  return shape ? writeWindow(w, a, window, *shape) : Tensors();
}

Tensors generator::writeScan(Writer &w) {
  Tensor a = w.pick(1);
  if (a.getNumElements() == 0)
    return {};
  Window window(a.getRank());
  int64_t dim = w.random.below(a.getRank());
  window.sizes[dim] = a.shape[dim];
  (w.random.chance(60) ? window.lows : window.highs)[dim] = a.shape[dim] - 1;
  return writeWindow(w, a, window, a.shape);
}

Tensors generator::writeSelectAndScatter(Writer &w) {
  Tensor a = w.pickNumber(1);
  Window window(a.getRank());
  for (int64_t dim : w.random.subset(a.getRank(), 60))
    window.draw(w.random, dim, /*dilates=*/false);
  std::optional<Shape> shape = window.getResultShape(a.shape);
  if (!shape)
    return {};
  int64_t terms = llvm::product_of(window.sizes);
  Tensor source = w.limitForSum(w.obtain({a.dtype, *shape}), terms);
  Tensors scalars(2, a.with({}, a.bound));
  std::string select = w.writeRegion(scalars, [&](const Tensors &x) {
    return Tensors{w.compare("GE", x[0], x[1])};
  });
  std::string add = w.writeRegion(scalars, [&](const Tensors &x) {
    return Tensors{w.binary("add", x[0], x[1], a.bound)};
  });
  return {w.write("select_and_scatter", {a, source, w.splat({a.dtype}, 0)},
                  a.with(a.shape, source.bound * terms), window.printAttrs(),
                  {select, add})};
}

Tensors generator::writeSort(Writer &w) {
  Tensors inputs{w.pickNumber(1)}, scalars;
  if (w.random.chance(50))
    inputs.push_back(w.obtain({w.drawType(), inputs[0].shape}));
  for (const Tensor &input : inputs)
    scalars.append(2, input.with({}, input.bound));
  std::string body = w.writeRegion(scalars, [&](const Tensors &x) {
    return Tensors{w.compare(w.random.oneOf({"LT", "GT"}), x[0], x[1])};
  });
  return w.write(
      "sort", inputs, inputs,
      {formatv("dimension = {0}", w.random.below(inputs[0].getRank())),
       "is_stable = true"},
      body);
}

Tensors generator::writeTopK(Writer &w) {
  Tensor a = w.pickNumber(1);
  if (a.shape.back() == 0)
    return {};
  // Top-k tells the two zeros apart, and a sum in another order may not.
  if (isFloat(a.dtype)) {
    a = w.limitForSum(a, 2);
    a = w.binary("add", a, w.splat(a, 1), a.bound + 1);
  }
  Shape shape = a.shape;
  shape.back() = w.random.between(1, std::min<int64_t>(shape.back(), 5));
  return w.write("chlo.top_k", a,
                 Tensors{a.with(shape, a.bound),
                         {{DType::I32, shape}, double(a.shape.back())}},
                 "k = " + std::to_string(shape.back()));
}
