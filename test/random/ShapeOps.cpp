//===- ShapeOps.cpp - Random ops that map or move elements ----------------===//

#include "Ops.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;

static Tensor writeProduct(Writer &w, Tensor a) {
  double most = std::sqrt(getLimit(a.dtype));
  a = w.limit(a, most);
  Tensor b = w.limit(w.obtain(a), most);
  return w.binary("multiply", a, b, a.bound * b.bound);
}

/// `6 * a / b` for a `b` of 1, 2 or 3, which is exact.
static Tensor writeQuotient(Writer &w, Tensor a) {
  a = w.limit(a, getLimit(a.dtype) / 6);
  a = w.binary("multiply", a, w.splat(a, 6), 6 * a.bound);
  Tensor b = w.obtain(a);
  b = w.write("clamp", {w.splat({a.dtype}, 1), b, w.splat({a.dtype}, 3)},
              b.with(b.shape, 3));
  return w.binary("divide", a, b, a.bound);
}

Tensors generator::writeElementwise(Writer &w) {
  Tensor a = w.pick();
  StringRef op =
      w.random.oneOf({"add", "add", "subtract", "multiply", "divide", "maximum",
                      "minimum", "negate", "abs", "select", "compare",
                      "convert", "optimization_barrier"});
  if (op == "convert")
    return {w.convert(a, w.drawType())};
  if (op == "optimization_barrier")
    return {w.write(op, a, a)};
  if (op == "select") {
    Tensor test = w.obtain({DType::Bool, a.shape});
    return {w.select(test, a, w.obtain(a))};
  }
  if (a.dtype == DType::Bool) {
    op = w.random.oneOf({"and", "or", "xor"});
    return {w.binary(op, a, w.obtain(a), 1)};
  }
  if (op == "compare") {
    StringRef direction = w.random.oneOf({"LT", "GE", "EQ"});
    return {w.compare(direction, a, w.obtain(a))};
  }
  if (op == "negate" || op == "abs")
    return {w.write(isUnsigned(a.dtype) ? "not" : op, a, a)};
  if (op == "multiply")
    return {writeProduct(w, a)};
  if (op == "divide")
    return {writeQuotient(w, a)};
  a = w.limitForSum(a, 2);
  Tensor b = w.limitForSum(w.obtain(a), 2);
  return {w.binary(op, a, b, a.bound + b.bound)};
}

Tensors generator::writeBroadcast(Writer &w) {
  Tensor a = w.pick();
  Shape shape(a.getRank() + w.random.between(a.getRank() == 0, 1));
  for (int64_t &size : shape)
    size = w.drawSize();
  Shape dims = w.random.permutation(shape.size());
  dims.truncate(a.getRank());
  for (auto [dim, size] : llvm::zip(dims, a.shape))
    if (size != 1)
      shape[dim] = size;
  if (shape.size() > 4 || llvm::product_of(shape) > kMaxDrawnSize)
    return {};
  return {w.write("broadcast_in_dim", a, a.with(shape, a.bound),
                  printArray("broadcast_dimensions", dims))};
}

Tensors generator::writeTranspose(Writer &w) {
  Tensor a = w.pick(2);
  Shape order = w.random.permutation(a.getRank()), shape;
  for (int64_t dim : order)
    shape.push_back(a.shape[dim]);
  return {w.write("transpose", a, a.with(shape, a.bound),
                  printArray("permutation", order))};
}

Tensors generator::writeReshape(Writer &w) {
  Tensor a = w.pick(1);
  Shape primes;
  for (int64_t size : a.shape) {
    for (int64_t prime = 2; prime < size; ++prime)
      for (; size % prime == 0 && size > prime; size /= prime)
        primes.push_back(prime);
    primes.push_back(size);
  }
  if (w.random.chance(40))
    w.random.shuffle(primes);
  Shape shape{1};
  for (int64_t prime : primes) {
    if (shape.size() < 4 && w.random.chance(shape.back() == 1 ? 10 : 50))
      shape.push_back(1);
    shape.back() *= prime;
  }
  return {w.write("reshape", a, a.with(shape, a.bound))};
}

Tensors generator::writeSlice(Writer &w) {
  Tensor a = w.pick(1);
  Shape starts(a.getRank()), limits = a.shape, steps(a.getRank(), 1);
  Shape shape = a.shape;
  for (int64_t dim : w.random.subset(a.getRank(), 65)) {
    int64_t size = a.shape[dim];
    starts[dim] = w.random.between(0, size / 2);
    limits[dim] = w.random.between(
        std::min(starts[dim] + w.random.chance(97), size), size);
    steps[dim] = w.random.oneOf({1, 1, 1, 2, 3});
    shape[dim] = llvm::divideCeilSigned(limits[dim] - starts[dim], steps[dim]);
  }
  return {w.write("slice", a, a.with(shape, a.bound),
                  {printArray("start_indices", starts),
                   printArray("limit_indices", limits),
                   printArray("strides", steps)})};
}

Tensors generator::writePad(Writer &w) {
  Tensor a = w.pick(1);
  Shape lows(a.getRank()), highs = lows, gaps = lows, shape = a.shape;
  for (int64_t dim : w.random.subset(a.getRank(), 65)) {
    lows[dim] = w.random.between(-2, 4);
    highs[dim] = w.random.between(-2, 4);
    gaps[dim] = w.random.oneOf({0, 0, 0, 1, 2});
    shape[dim] += lows[dim] + highs[dim] +
                  gaps[dim] * std::max<int64_t>(shape[dim] - 1, 0);
    if (shape[dim] <= 0 || llvm::product_of(shape) > kMaxDrawnSize)
      return {};
  }
  Tensor fill =
      w.random.chance(50) ? w.splat({a.dtype}, 0) : w.obtain({a.dtype});
  return {w.write("pad", {a, fill},
                  a.with(shape, std::max(a.bound, fill.bound)),
                  {printArray("edge_padding_low", lows),
                   printArray("edge_padding_high", highs),
                   printArray("interior_padding", gaps)})};
}

Tensors generator::writeReverse(Writer &w) {
  Tensor a = w.pick(1);
  return {w.write("reverse", a, a,
                  printArray("dimensions", w.random.subset(a.getRank(), 65)))};
}

Tensors generator::writeConcat(Writer &w) {
  Tensor whole = w.pick(1);
  int64_t dim = w.random.below(whole.getRank());
  Tensors parts{whole};
  for (int64_t count = w.random.between(1, 2); count > 0; --count) {
    TensorSpec part = parts.front();
    if (w.random.chance(70))
      part.shape[dim] = w.drawSize();
    whole.shape[dim] += part.shape[dim];
    if (whole.getNumElements() > kMaxDrawnSize)
      return {};
    parts.push_back(w.obtain(part));
    whole.bound = std::max(whole.bound, parts.back().bound);
  }
  w.random.shuffle(parts);
  return {w.write("concatenate", parts, whole,
                  "dimension = " + std::to_string(dim))};
}
