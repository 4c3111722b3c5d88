//===- AttentionOp.cpp - Attention whose results are exact ----------------===//
//
// No two scores of a query are equal, and all are far apart. Each softmax then
// picks one key, and the results are integers.
//
//===----------------------------------------------------------------------===//

#include "Ops.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;
using llvm::formatv;

/// More than there are keys, and a power of two.
static constexpr int64_t kSpacing = 16;
/// At this distance from the best score, a weight is 0 even in f64.
static constexpr int64_t kScale = 1024;

static Tensor writeScaled(Writer &w, const Tensor &tensor, int64_t factor) {
  return w.binary("multiply", tensor, w.splat(tensor, factor),
                  factor * tensor.bound);
}

static Tensor writeSum(Writer &w, const Tensor &a, const Tensor &b) {
  return w.binary("add", a, b, a.bound + b.bound);
}

Tensors generator::writeAttention(Writer &w) {
  Random &random = w.random;
  DType dtype = random.oneOf(
      {DType::F32, DType::F32, DType::F64, DType::BF16, DType::F16});
  int64_t batch = random.between(1, 3), heads = random.between(1, 3),
          group = random.between(1, 2),
          queries = random.chance(50) ? 12 : w.drawSize(),
          depth = random.between(1, 2), valueDepth = random.between(1, 2);
  bool isSelf = random.chance(75);
  int64_t keys = isSelf ? queries : w.drawSize();
  auto obtain = [&](Shape shape) {
    return w.limit(w.obtain({dtype, shape}), 3);
  };

  // A score is a multiple of the spacing, plus the key's index times an odd
  // number.
  Tensor query = w.limit(
      w.conform(w.pick(), {dtype, {batch, queries, heads, group, depth}}), 3);
  query = writeSum(w, writeScaled(w, query, 2), w.splat(query, 1));
  Tensor key = writeScaled(w, obtain({batch, keys, heads, depth}), kSpacing);
  Tensor isFirst = w.compare("EQ", w.iota(key, 3), w.splat(key, 0));
  key = writeSum(w, key, w.select(isFirst, w.iota(key, 1), w.splat(key, 0)));
  Tensor value = obtain({batch, keys, heads, valueDepth});

  // Gathered keys are what a ring replaces.
  bool splitsSequence = random.chance(50);
  if (splitsSequence)
    for (Tensor *tensor : {&query, &key, &value})
      *tensor = w.pinAlongFirstAxis(*tensor, /*dim=*/1);

  Tensors rest;
  bool hasBias = random.chance(20), hasSegments = isSelf && random.chance(25);
  if (hasBias)
    rest.push_back(
        writeScaled(w,
                    w.limit(w.obtain({DType::F32,
                                      {random.oneOf({int64_t(1), batch}), heads,
                                       1, queries, keys}}),
                            3),
                    kSpacing * kScale));
  if (hasSegments)
    rest.append(2, w.obtain({DType::I32, {batch, queries}}));
  // Each query may attend to itself.
  auto drawDistance = [&] {
    return isSelf && random.chance(60) ? random.oneOf({0, 0, 1, 3}) : kSpacing;
  };
  int64_t least = -drawDistance(), most = drawDistance();
  std::string options =
      formatv("composite_attributes = {{scale = {0}.0, cap = 0.0, fill = "
              "-1.0e30, min_distance = {1}, max_distance = {2}, has_bias = "
              "{3}, has_segments = {4}}",
              kScale, least, most, hasBias, hasSegments);
  auto write = [&](StringRef name, Tensors operands, const Tensors &results) {
    operands.append(rest);
    return w.write("composite", operands, results,
                   {options, "version = 1 : i32",
                    formatv("name = \"shardopt.{0}\"", name)});
  };

  Tensor row{{dtype == DType::F64 ? dtype : DType::F32,
              {batch, heads, group, queries}},
             INFINITY};
  Tensors results = write(
      "attention", {query, key, value},
      {value.with({batch, queries, heads, group, valueDepth}, 3), row, row});
  if (splitsSequence)
    results.front() = w.pinAlongFirstAxis(results.front(), /*dim=*/1);
  if (random.chance(50))
    return {results.front()};
  Tensors operands{query,
                   key,
                   value,
                   results[0],
                   results[1],
                   results[2],
                   obtain(results[0].shape)};
  Tensors gradients{query, key, value.with(value.shape, 3 * queries * group)};
  if (hasBias)
    gradients.push_back(rest.front());
  if (splitsSequence)
    operands.back() = w.pinAlongFirstAxis(operands.back(), /*dim=*/1);
  gradients = write("attention_gradient", operands, gradients);
  for (Tensor &gradient : MutableArrayRef(gradients).slice(1, 2))
    if (splitsSequence)
      gradient = w.pinAlongFirstAxis(gradient, /*dim=*/1);
  gradients.push_back(results.front());
  return gradients;
}
