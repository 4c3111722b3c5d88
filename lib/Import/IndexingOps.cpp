//===- IndexingOps.cpp - Convert ops that use computed indices ------------===//
//
// All four move a window of a table from a start that is data. They become a
// gather or scatter with one index for each dimension that the window does not
// cover whole.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// How one dimension of the table is indexed: by the start plus the loop.
struct TableDim {
  std::optional<Access> start;
  bool startIsUnsigned = false;
  std::optional<int64_t> loop;
  /// Of the window, which a start is clamped to keep inside.
  int64_t size = 1;
};

struct Indexing {
  Values indices;
  ArrayAttr maps;
};
} // namespace

/// The index into a dimension of `size`, over only the loops that it needs.
static Access buildIndex(ImplicitLocOpBuilder &b, const TableDim &dim,
                         int64_t size, ArrayRef<int64_t> loops, bool clamps) {
  Shape used = llvm::filter_to_vector(
      llvm::seq<int64_t>(loops.size()), [&](int64_t loop) {
        return (loop == dim.loop && loops[loop] != 1) ||
               (dim.start && usesLoop(dim.start->map, loop));
      });
  AffineMap map = getProjection(b.getContext(), loops.size(), used);
  SmallVector<Access> inputs;
  if (dim.start)
    inputs.push_back(
        {dim.start->tensor,
         dim.start->map.compose(inverseAndBroadcastProjectedPermutation(map))});
  Type type = b.getIntegerType(size < INT32_MAX / 2 ? 32 : 64);
  auto element = [&](ImplicitLocOpBuilder &inner, ValueRange x) {
    Value index = buildNumber(inner, type, 0);
    if (dim.start) {
      // An index that is dropped is still bounded, so that adding cannot wrap.
      bool isWide = x[0].getType().isInteger(64) || type.isInteger(64);
      Type wide = inner.getIntegerType(isWide ? 64 : 32);
      index = convertScalar(inner, x[0], dim.startIsUnsigned, wide, false);
      Value most = buildNumber(inner, wide, clamps ? size - dim.size : size);
      Value least = buildNumber(inner, wide, clamps ? 0 : -dim.size);
      if (dim.startIsUnsigned)
        index = arith::MinUIOp::create(inner, index, most);
      else
        index = arith::MinSIOp::create(
            inner, arith::MaxSIOp::create(inner, index, least), most);
      index = convertScalar(inner, index, false, type, false);
    }
    if (const auto *loop = llvm::find(used, dim.loop); loop != used.end())
      index = arith::AddIOp::create(
          inner, index,
          arith::IndexCastOp::create(
              inner, type,
              linalg::IndexOp::create(inner, loop - used.begin())));
    return index;
  };
  return {buildElementwise(b, map.compose(loops), type, inputs, element), map};
}

static Indexing buildIndexing(ImplicitLocOpBuilder &b, ArrayRef<TableDim> dims,
                              Value table, ArrayRef<int64_t> loops,
                              bool clamps) {
  Values indices;
  SmallVector<AffineMap> maps(1);
  SmallVector<AffineExpr> positions;
  for (auto [dim, size] : llvm::zip(dims, getShape(table))) {
    if (dim.loop && loops[*dim.loop] == size && (clamps || !dim.start)) {
      positions.push_back(b.getAffineDimExpr(*dim.loop));
      continue;
    }
    positions.push_back(b.getAffineSymbolExpr(indices.size()));
    Access index = buildIndex(b, dim, size, loops, clamps);
    indices.push_back(index.tensor);
    maps.push_back(index.map);
  }
  maps[0] =
      AffineMap::get(loops.size(), indices.size(), positions, b.getContext());
  return {indices, b.getAffineMapArrayAttr(maps)};
}

static bool expectWindowFits(SourceOp &op, ArrayRef<TableDim> dims) {
  for (auto [dim, size] : llvm::zip(dims, getShape(op.operands[0])))
    op.expect(dim.size <= size || (!dim.loop && size == 0),
              "a window that fits its table");
  return op.ok();
}

/// Reads the dimension numbers of a gather or scatter. `names` are those of the
/// window's loops, the dimensions that have no loop, the batch dimensions of
/// the table and of the indices, and the dimensions that have a start.
static SmallVector<TableDim> readDims(SourceOp &op, const std::string &prefix,
                                      ArrayRef<const char *> names,
                                      unsigned startsOperand,
                                      ArrayRef<int64_t> loops) {
  Value starts = op.operands[startsOperand];
  ArrayRef<int64_t> tableShape = getShape(op.operands[0]);
  int64_t rank = tableShape.size();
  Shape windowLoops = op.getDims(prefix + names[0], loops.size());
  Shape collapsed = op.getDims(prefix + names[1], rank);
  Shape tableBatch = op.getDims(prefix + names[2], rank);
  Shape startsBatch = op.getDims(prefix + names[3], getRank(starts));
  Shape started = op.getDims(prefix + names[4], rank);
  int64_t vectorDim =
      op.getInt(prefix + "index_vector_dim", 0, getRank(starts), 0);
  Shape batchLoops = getOtherDims(loops.size(), windowLoops);
  Shape batchDims = getOtherDims(getRank(starts), vectorDim);
  Shape windowDims = getOtherDims(rank, collapsed, tableBatch);
  bool hasVector = vectorDim < getRank(starts);
  if (!op.expect(isa<IntegerType>(getElementTypeOrSelf(starts)) &&
                     batchLoops.size() == batchDims.size() &&
                     windowLoops.size() == windowDims.size() &&
                     tableBatch.size() == startsBatch.size() &&
                     !llvm::is_contained(startsBatch, vectorDim) &&
                     int64_t(started.size()) ==
                         (hasVector ? getShape(starts)[vectorDim] : 1),
                 "integer indices, and dimension numbers that match the ranks"))
    return {};

  SmallVector<AffineExpr> position(getRank(starts));
  for (auto [dim, loop] : llvm::zip(batchDims, batchLoops)) {
    op.expect(getShape(starts)[dim] == loops[loop],
              "batch dimensions of the same size as in its indices");
    position[dim] = op.b.getAffineDimExpr(loop);
  }
  SmallVector<TableDim> dims(rank);
  for (auto [dim, loop] : llvm::zip(windowDims, windowLoops))
    dims[dim] = {.loop = loop, .size = loops[loop]};
  for (auto [dim, startsDim] : llvm::zip(tableBatch, startsBatch)) {
    dims[dim].loop = cast<AffineDimExpr>(position[startsDim]).getPosition();
    dims[dim].size = 0;
    op.expect(
        tableShape[dim] == loops[*dims[dim].loop] &&
            !llvm::is_contained(started, dim),
        "batch dimensions of the same size as in its table, with no start");
  }
  for (auto [component, dim] : llvm::enumerate(started)) {
    if (hasVector)
      position[vectorDim] = op.b.getAffineConstantExpr(component);
    dims[dim].start = {
        starts, AffineMap::get(loops.size(), 0, position, op.b.getContext())};
    dims[dim].startIsUnsigned = isUnsigned(op.op->getOperand(startsOperand));
  }
  return dims;
}

/// The same for a window of `sizes` whose starts are the trailing operands.
static SmallVector<TableDim> readStarts(SourceOp &op, unsigned first,
                                        ArrayRef<int64_t> sizes) {
  if (!op.expect(op.operands.size() == first + sizes.size() &&
                     getRank(op.operands[0]) == int64_t(sizes.size()),
                 "a start and a size for each dimension"))
    return {};
  SmallVector<TableDim> dims;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    Value start = op.operands[first + dim];
    op.expect(getRank(start) == 0 &&
                  isa<IntegerType>(getElementTypeOrSelf(start)),
              "starts that are integers of rank 0");
    dims.push_back(
        {Access(start, AffineMap::get(sizes.size(), 0, op.b.getContext())),
         isUnsigned(op.op->getOperand(first + dim)), dim, size});
  }
  return dims;
}

static Values buildGather(SourceOp &op, ArrayRef<TableDim> dims) {
  if (!expectWindowFits(op, dims))
    return {};
  Value table = op.operands[0];
  auto [indices, maps] =
      buildIndexing(op.b, dims, table, op.getShape(), /*clamps=*/true);
  return {GatherOp::create(op.b, op.getType(), table, indices, maps)};
}

static Values convertGather(SourceOp &op) {
  SmallVector<TableDim> dims =
      readDims(op, "dimension_numbers.",
               {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                "start_indices_batching_dims", "start_index_map"},
               1, op.getShape());
  Shape sizes = op.getInts("slice_sizes", getRank(op.operands[0]), 0);
  for (auto [dim, size] : llvm::zip(dims, sizes))
    op.expect(dim.size == size || (size <= 1 && dim.size <= 1),
              "slice sizes that match its result");
  return buildGather(op, dims);
}

static Values convertDynamicSlice(SourceOp &op) {
  op.expect(op.getInts("slice_sizes", op.getRank(), 0) == op.getShape(),
            "slice sizes that match its result");
  return buildGather(op, readStarts(op, 1, op.getShape()));
}

static Values convertScatter(SourceOp &op) {
  size_t count = op.operands.size() / 2;
  if (!op.expect(op.operands.size() % 2 == 1, "an update for each input"))
    return {};
  op.promoteForBody(0, count);
  op.promoteForBody(count + 1, count);
  ValueRange tables = ValueRange(op.operands).take_front(count);
  ValueRange updates = ValueRange(op.operands).take_back(count);
  SmallVector<TableDim> dims = readDims(
      op, "scatter_dimension_numbers.",
      {"update_window_dims", "inserted_window_dims", "input_batching_dims",
       "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"},
      count, getShape(updates[0]));
  if (!expectWindowFits(op, dims) || !op.expectCombiner(0, tables))
    return {};
  auto [indices, maps] = buildIndexing(op.b, dims, tables[0],
                                       getShape(updates[0]), /*clamps=*/false);
  auto scatter = ScatterOp::create(op.b, tables.getTypes(), tables, indices,
                                   updates, maps);
  op.buildBody(scatter, tables.getTypes());
  return scatter.getResults();
}

static Values convertDynamicUpdateSlice(SourceOp &op) {
  ImplicitLocOpBuilder &b = op.b;
  Value table = op.operands[0], update = op.operands[1];
  SmallVector<TableDim> dims = readStarts(op, 2, getShape(update));
  if (!expectWindowFits(op, dims))
    return {};
  auto [indices, maps] =
      buildIndexing(b, dims, table, getShape(update), /*clamps=*/true);
  return {buildOverwrite(b, table, indices, update, maps)};
}

void spmd::addIndexingConverters(TensorConverters &all) {
  constexpr unsigned any = TensorConverter::kAny;
  all["stablehlo.dynamic_slice"] = {1, any, 1, 0, convertDynamicSlice};
  all["stablehlo.dynamic_update_slice"] = {2, any, 1, 0,
                                           convertDynamicUpdateSlice};
  all["stablehlo.gather"] = {2, 2, 1, 0, convertGather};
  all["stablehlo.scatter"] = {3, any, any, 1, convertScatter};
}
