//===- Idioms.cpp - Random spellings that rewrites look for ---------------===//

#include "Ops.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;
using llvm::formatv;

static Tensor reshape(Writer &w, const Tensor &a, const Shape &shape) {
  return w.write("reshape", a, a.with(shape, a.bound));
}

static Tensor slice(Writer &w, const Tensor &a, int64_t dim, int64_t start,
                    int64_t size) {
  Shape starts(a.getRank()), limits = a.shape, shape = a.shape;
  std::tie(starts[dim], limits[dim], shape[dim]) =
      std::tuple(start, start + size, size);
  return w.write("slice", a, a.with(shape, a.bound),
                 {printArray("start_indices", starts),
                  printArray("limit_indices", limits),
                  printArray("strides", Shape(a.getRank(), 1))});
}

/// `jnp.take`, with a vector of indices.
static Tensor take(Writer &w, const Tensor &a, const Tensor &indices,
                   int64_t dim = 0) {
  Shape shape = a.shape, sizes = a.shape,
        others = llvm::to_vector(llvm::seq(a.getRank()));
  std::tie(shape[dim], sizes[dim]) = std::pair(indices.shape[0], 1);
  others.erase(others.begin() + dim);
  return w.write(
      "gather", {a, indices}, a.with(shape, a.bound),
      {formatv("dimension_numbers = #stablehlo.gather<offset_dims = [{0}], "
               "collapsed_slice_dims = "
               "[{1}], start_index_map = [{1}], index_vector_dim = 1>",
               printList(others), dim),
       printArray("slice_sizes", sizes)});
}

/// The sorted keys, and their `argsort`.
static Tensors sort(Writer &w, const Tensor &keys, int64_t dim = 0) {
  Tensors inputs{keys, w.iota({DType::I32, keys.shape}, dim)}, scalars;
  for (const Tensor &input : inputs)
    scalars.append(2, input.with({}, input.bound));
  std::string body = w.writeRegion(scalars, [&](const Tensors &x) {
    return Tensors{w.compare("LT", x[0], x[1])};
  });
  return w.write("sort", inputs, inputs,
                 {formatv("dimension = {0}", dim), "is_stable = true"}, body);
}

static Tensor clamp(Writer &w, const Tensor &a, int64_t most) {
  return w.write("clamp", {w.splat({a.dtype}, 0), a, w.splat({a.dtype}, most)},
                 a.with(a.shape, most));
}

static Tensor obtainCounts(Writer &w, int64_t length, int64_t most) {
  return clamp(w, w.convert(w.obtainIndices({length}, most), DType::I32), most);
}

/// Some number, as a matrix, or nothing.
static std::optional<Tensor> pickRows(Writer &w) {
  Tensor a = w.pickNumber(1);
  if (a.getNumElements() == 0 || a.shape.back() > 16)
    return std::nullopt;
  return reshape(w, a, {a.getNumElements() / a.shape.back(), a.shape.back()});
}

/// Multiplies the groups of `rows`, or with `sumsRows`, sums over each.
static Tensor multiplyGroups(Writer &w, Tensor rows, const Tensor &sizes,
                             bool sumsRows) {
  int64_t m = rows.shape[0], k = rows.shape[1], n = w.random.between(1, 6),
          groups = sizes.shape[0];
  bool isTransposed = w.random.chance(30);
  auto [other, result] = prepareProduct(w, rows,
                                        sumsRows       ? Shape{m, n}
                                        : isTransposed ? Shape{groups, n, k}
                                                       : Shape{groups, k, n},
                                        sumsRows ? m : k);
  return w.write(
      "chlo.ragged_dot", {rows, other, sizes},
      result.with(sumsRows ? Shape{groups, k, n} : Shape{m, n}, result.bound),
      formatv(
          "ragged_dot_dimension_numbers = "
          "#chlo.ragged_dot<lhs_contracting_dimensions = [{0}], "
          "rhs_contracting_dimensions = [{1}], lhs_ragged_dimensions = [0], "
          "rhs_group_dimensions = [{2}]>",
          int(!sumsRows), sumsRows ? 0 : 1 + isTransposed, sumsRows ? "" : "0")
          .str());
}

Tensors generator::writeRaggedDot(Writer &w) {
  std::optional<Tensor> rows = pickRows(w);
  if (!rows)
    return {};
  int64_t groups = w.random.between(1, 6);
  Tensor sizes = obtainCounts(w, groups, 2 * rows->shape[0] / groups);
  return {multiplyGroups(w, *rows, sizes, w.random.chance(30))};
}

Tensors generator::writeExperts(Writer &w) {
  std::optional<Tensor> tokens = pickRows(w);
  if (!tokens || tokens->shape[0] > 40)
    return {};
  int64_t chosen = w.random.between(1, 2),
          groups = w.random.oneOf({2, 3, 4, 6, 12}),
          count = tokens->shape[0] * chosen;
  if (w.random.chance(70))
    tokens = w.pinAlongFirstAxis(*tokens, 0);
  // Few experts may get all the tokens, and the last ids are no expert's.
  Tensor ids = obtainCounts(
      w, count,
      w.random.oneOf({int64_t(0), int64_t(1), groups - 1, groups - 1, groups}));
  Tensor order = sort(w, ids)[1], zeros = w.splat({DType::I32, {groups}}, 0);
  std::string sum =
      w.writeRegion(Tensors(2, ids.with({}, count)), [&](const Tensors &x) {
        return Tensors{w.binary("add", x[0], x[1], count)};
      });
  Tensor sizes = w.write(
      "scatter", {zeros, ids, w.splat(ids, 1)}, zeros.with({groups}, count),
      std::string("scatter_dimension_numbers = "
                  "#stablehlo.scatter<inserted_window_dims = [0], "
                  "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"),
      sum);
  Tensor rows = take(w, *tokens,
                     w.binary("divide", order, w.splat(order, chosen), count));
  for (int64_t layers = w.random.between(1, 2); layers > 0; --layers) {
    rows = multiplyGroups(w, rows, sizes, /*sumsRows=*/false);
    rows =
        w.binary("maximum", rows, w.splat(rows, 1), std::max(rows.bound, 1.0));
  }
  Tensors results{take(w, rows, sort(w, order)[1])};
  if (w.random.chance(30))
    results.push_back(multiplyGroups(w, rows, sizes, /*sumsRows=*/true));
  return results;
}

Tensors generator::writeFlattened(Writer &w) {
  Tensor a = w.pick(2);
  int64_t dim = w.random.below(a.getRank() - 1);
  Shape flat = a.shape, sizes{a.shape[dim], a.shape[dim + 1]};
  flat[dim + 1] *= flat[dim];
  flat.erase(flat.begin() + dim);
  w.offer(reshape(w, w.pinAlongFirstAxis(a, dim + 1), flat));
  Tensors results = w.random.oneOf(
      {writeElementwise, writeDot, writeReduce, writeSort, writeScan,
       writeConcat, writeSlice, writeTranspose, writeGather})(w);
  for (Tensor &result : results) {
    Shape shape = result.shape;
    if (auto *merged = llvm::find(shape, flat[dim]);
        merged != shape.end() && shape.size() < 4) {
      shape.insert(shape.erase(merged), sizes.begin(), sizes.end());
      result = reshape(w, result, shape);
    }
  }
  return results;
}

Tensors generator::writeKnownGather(Writer &w) {
  Tensor a = w.pick(1);
  int64_t dim = w.random.below(a.getRank()), size = a.shape[dim],
          times = w.random.between(1, 3);
  if (a.getNumElements() == 0 || a.getNumElements() * times > kMaxDrawnSize)
    return {};
  Tensor indices =
      w.iota({DType::I32,
              {w.random.chance(70) ? size * times : w.random.between(1, size)}},
             0);
  for (int64_t steps = w.random.between(0, 2); steps > 0; --steps) {
    auto [op, operand] =
        w.random.oneOf<std::pair<StringRef, int64_t>>({{"divide", times},
                                                       {"remainder", size},
                                                       {"add", 1},
                                                       {"subtract", 2},
                                                       {"multiply", 2},
                                                       {"xor", 1}});
    indices = w.binary(op, indices, w.splat(indices, operand), INFINITY);
  }
  return {take(w, a, indices, dim)};
}

Tensors generator::writeSortEnd(Writer &w) {
  Tensor a = w.pickNumber(1);
  int64_t dim = w.random.below(a.getRank()), size = a.shape[dim];
  if (size < 2)
    return {};
  int64_t count = w.random.between(1, size / 2),
          start = w.random.chance(50) ? 0 : size - count;
  Tensors results = sort(w, a, dim);
  for (Tensor &result : results) {
    if (w.random.chance(20))
      result =
          w.write("reverse", result, result, printArray("dimensions", dim));
    result = slice(w, result, dim, start, count);
  }
  return results;
}

Tensors generator::writeStencil(Writer &w) {
  Tensor a = w.limitForSum(w.pickNumber(1, 4), 4), padded = a;
  int64_t width = w.random.between(1, 2);
  Shape dims = w.random.subset(std::min<int64_t>(a.getRank(), 2), 80);
  if (dims.empty() || *llvm::min_element(a.shape) < width)
    return {};
  padded = w.pinAlongFirstAxis(a, dims.front());
  for (int64_t dim : dims) {
    Tensors parts{slice(w, padded, dim, a.shape[dim] - width, width), padded,
                  slice(w, padded, dim, 0, width)};
    padded.shape[dim] += 2 * width;
    padded = w.write("concatenate", parts, padded,
                     formatv("dimension = {0}", dim).str());
  }
  Tensor sum = w.splat(a, 0);
  for (int64_t terms = w.random.between(2, 4); terms > 0; --terms) {
    Tensor shifted = padded;
    for (int64_t dim : dims)
      shifted =
          slice(w, shifted, dim, w.random.between(0, 2 * width), a.shape[dim]);
    sum = w.binary("add", sum, shifted, sum.bound + shifted.bound);
  }
  return {sum};
}

Tensors generator::writeNarrow(Writer &w) {
  Tensor wide = w.limit(w.convert(w.pickNumber(1), DType::F32), 7), a = wide;
  if (a.getNumElements() == 0)
    return {};
  a.dtype = w.random.oneOf({DType::F8E4M3FN, DType::F8E5M2, DType::I4});
  int64_t dim = w.random.below(a.getRank());
  a = w.pinAlongFirstAxis(w.write("convert", wide, a), dim);
  if (w.random.chance(50) && a.getRank() < 3) {
    Tensor product{{isFloat(a.dtype) ? DType::F32 : DType::I32,
                    Shape(2 * a.getRank() - 2, a.shape.back())},
                   49.0 * a.shape[0]};
    if (product.getNumElements() <= kMaxDrawnSize)
      return {w.write(
          "dot_general", {a, a}, product,
          std::string("dot_dimension_numbers = "
                      "#stablehlo.dot<lhs_contracting_dimensions = [0], "
                      "rhs_contracting_dimensions = [0]>"))};
  }
  a = take(w, a, w.obtainIndices({a.shape[dim]}, a.shape[dim]), dim);
  return {w.write("convert", a, wide)};
}
