//===- IndexingOps.cpp - Random ops that use computed indices -------------===//

#include "Ops.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;

namespace {
/// What a gather and a scatter share: where the windows of a table are.
struct Indexing {
  /// Of a window, in each dimension of the table.
  Shape sizes;
  Shape collapsed, started, tableBatch, indexBatch;
  /// The shape of the indices, and which of its dimensions holds a start.
  Shape indexShape;
  int64_t vectorDim;
  /// The shape of all the windows, and which dimensions lie within one.
  Shape shape, windowDims;

  Indexing(Random &random, const Shape &table);
  /// Single positions along `dim`, `count` of them, as `a[..., ::2]` has.
  Indexing(const Shape &table, int64_t dim, int64_t count);
  bool isSmall() const {
    return shape.size() <= 4 && llvm::product_of(shape) <= kMaxDrawnSize;
  }
  /// `names` are those of the window dimensions, `collapsed`, `tableBatch`,
  /// `indexBatch` and `started`.
  std::string print(ArrayRef<StringRef> names) const;
};
} // namespace

Indexing::Indexing(Random &random, const Shape &table) : sizes(table) {
  Shape order = random.permutation(table.size()), batch, window;
  if (order.size() > 1 && random.chance(25))
    tableBatch = {order.pop_back_val()};
  started.assign(order.begin(),
                 order.begin() + 1 + (order.size() > 1 && random.chance(30)));
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    bool isStarted = llvm::is_contained(started, int64_t(dim));
    if (llvm::is_contained(tableBatch, int64_t(dim))) {
      batch.push_back(std::exchange(size, 1));
    } else if (random.chance(isStarted ? 70 : 5)) {
      collapsed.push_back(dim);
      size = 1;
    } else {
      size = isStarted || random.chance(15) ? random.between(1, size) : size;
      window.push_back(size);
    }
  }
  for (int64_t count = random.oneOf({0, 1, 1, 1, 2}); count > 0; --count)
    batch.push_back(random.between(1, 9));
  indexShape = batch;
  vectorDim = random.between(0, batch.size());
  if (started.size() > 1 || vectorDim < int64_t(batch.size()) ||
      random.chance(50))
    indexShape.insert(indexShape.begin() + vectorDim, started.size());
  if (!tableBatch.empty())
    indexBatch = {vectorDim == 0};

  windowDims = random.permutation(batch.size() + window.size());
  windowDims.truncate(window.size());
  llvm::sort(windowDims);
  shape = batch;
  for (auto [dim, size] : llvm::zip(windowDims, window))
    shape.insert(shape.begin() + dim, size);
}

Indexing::Indexing(const Shape &table, int64_t dim, int64_t count)
    : collapsed{dim}, started{dim}, indexShape{count}, vectorDim(1),
      shape(table),
      windowDims(llvm::to_vector(llvm::seq<int64_t>(table.size()))) {
  shape[dim] = count;
  windowDims.erase(windowDims.begin() + dim);
}

std::string Indexing::print(ArrayRef<StringRef> names) const {
  std::string text;
  for (auto [name, dims] :
       llvm::zip(names, std::array{windowDims, collapsed, tableBatch,
                                   indexBatch, started}))
    text += llvm::formatv("{0} = [{1}], ", name, printList(dims));
  return "<" + text + "index_vector_dim = " + std::to_string(vectorDim) + ">";
}

Tensors generator::writeGather(Writer &w) {
  Tensor table = w.pick(1);
  if (table.getNumElements() == 0)
    return {};
  Indexing at(w.random, table.shape);
  if (!at.isSmall())
    return {};
  Tensor indices = w.obtainIndices(at.indexShape, table.shape[at.started[0]]);
  return {
      w.write("gather", {table, indices}, table.with(at.shape, table.bound),
              {"dimension_numbers = #stablehlo.gather" +
                   at.print({"offset_dims", "collapsed_slice_dims",
                             "operand_batching_dims",
                             "start_indices_batching_dims", "start_index_map"}),
               printArray("slice_sizes", at.sizes)})};
}

Tensors generator::writeScatter(Writer &w) {
  Tensor table = w.pick(1);
  if (table.getNumElements() == 0)
    return {};
  Indexing at(w.random, table.shape);
  if (!at.isSmall())
    return {};
  int64_t dim = at.started[0], size = table.shape[dim];
  Tensor indices;
  if (w.random.chance(25)) {
    int64_t step = w.random.between(1, 3), start = w.random.below(size / 2 + 1);
    at = Indexing(table.shape, dim, w.random.between(1, size / step + 1));
    indices = w.iota({DType::I32, at.indexShape}, 0);
    indices = w.binary("multiply", indices, w.splat(indices, step), INFINITY);
    indices = w.binary("add", indices, w.splat(indices, start), INFINITY);
  } else {
    indices = w.obtainIndices(at.indexShape, size);
  }
  int64_t terms = llvm::product_of(at.indexShape) + 1;
  Tensor updates = w.obtain({table.dtype, at.shape});
  std::string body;
  if (w.random.chance(25)) {
    body = w.writeRegion(Tensors(2, table.with({}, table.bound)),
                         [](const Tensors &x) { return Tensors{x[1]}; });
    table.bound = std::max(table.bound, updates.bound);
  } else {
    Reduction reduction(w, updates, terms);
    body = reduction.writeBody();
    table = w.limit(w.convert(table, updates.dtype),
                    isFloat(updates.dtype) ? std::max(updates.bound, 1.0)
                                           : INFINITY);
    table.bound = isFloat(table.dtype)
                      ? std::max<double>(reduction.getResult({}).bound, 1)
                      : INFINITY;
  }
  return {w.write(
      "scatter", {table, indices, updates}, table,
      "scatter_dimension_numbers = #stablehlo.scatter" +
          at.print({"update_window_dims", "inserted_window_dims",
                    "input_batching_dims", "scatter_indices_batching_dims",
                    "scatter_dims_to_operand_dims"}),
      body)};
}

/// Draws a window of `operands[0]`, and appends its starts to `operands`.
static Shape drawWindow(Writer &w, Tensors &operands) {
  Shape sizes = operands[0].shape;
  int fixedPercent = w.random.oneOf({20, 20, 100});
  for (int64_t &size : sizes) {
    int64_t whole = size;
    if (size > 0 && w.random.chance(60))
      size = w.random.between(1, size);
    operands.push_back(
        w.random.chance(fixedPercent)
            ? w.splat({DType::I32}, w.random.between(0, whole))
            : w.convert(w.obtainIndices({}, whole - size), DType::I32));
  }
  return sizes;
}

Tensors generator::writeDynamicSlice(Writer &w) {
  Tensors operands{w.pick(1)};
  Shape sizes = drawWindow(w, operands);
  return {w.write("dynamic_slice", operands,
                  operands[0].with(sizes, operands[0].bound),
                  printArray("slice_sizes", sizes))};
}

Tensors generator::writeDynamicUpdate(Writer &w) {
  Tensor table = w.pick(1);
  Tensors operands{table};
  Tensor update = w.obtain({table.dtype, drawWindow(w, operands)});
  operands.insert(operands.begin() + 1, update);
  table.bound = std::max(table.bound, update.bound);
  return {w.write("dynamic_update_slice", operands, table)};
}
