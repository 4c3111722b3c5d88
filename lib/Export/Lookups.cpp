//===- Lookups.cpp - Gathers, scatters and dynamic slices -----------------===//

#include "Exporter.h"
#include "IndexFacts.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// A gather or a scatter in StableHLO's terms.
class Lookup {
public:
  Lookup(Exporter &exporter, LookupOpInterface op);

  Value gather(Value table);
  Values scatter(ScatterOp op);

private:
  /// Whether the lookup is one box of the table. Sets the members for that.
  bool matchSlice();
  /// The indices with a last dimension for the dimensions of the table.
  Value stackIndices(ArrayRef<int64_t> batch);
  /// The fields that gathers and scatters have in common, under `names`.
  Attribute describe(StringRef kind, ArrayRef<StringRef> names,
                     const Loops &batch);
  /// A table without the dimensions of the loops of size 1.
  Value squeeze(Value table) { return b.reshape(table, tableShape); }

  Exporter &exporter;
  HloBuilder &b;
  LoopNest nest;
  AffineMap rowsMap;
  ValueRange originals;
  SmallVector<AffineMap> maps;
  SmallVector<Indexed> indices;
  /// For each dimension of a squeezed table: its size, and its loop or else -1.
  Shape tableShape;
  Loops tableLoops;
  /// The dimension that each index looks up.
  Shape indexedDims;
  /// Which rows are inside the table, unless all of them are.
  std::optional<Indexed> isInside;
  /// The loops that take a dimension of the table whole.
  Loops windowLoops;

  Values sliceStarts;
  Shape sliceSizes;
  Loops sliceLoops;
};
} // namespace

Lookup::Lookup(Exporter &exporter, LookupOpInterface op)
    : exporter(exporter), b(exporter.b),
      nest(b, Shape(getShape(op.getRows().front()))),
      rowsMap(b.getMultiDimIdentityMap(nest.sizes.size())),
      originals(OperandRange(op.getIndicesMutable())), maps(getLookupMaps(op)),
      indexedDims(originals.size()) {
  for (auto [expr, size] :
       llvm::zip(maps[0].getResults(), getShape(op->getOperand(0)))) {
    auto symbol = dyn_cast<AffineSymbolExpr>(expr);
    if (symbol)
      indexedDims[symbol.getPosition()] = tableShape.size();
    else if (size == 1)
      continue;
    tableShape.push_back(size);
    tableLoops.push_back(symbol ? -1 : nest.getLoops(expr).front());
  }
  for (auto [i, original] : llvm::enumerate(originals)) {
    indices.push_back(nest.read(exporter.get(original), maps[i + 1]));
    int64_t size = tableShape[indexedDims[i]];
    if (isInBounds(original, size))
      continue;
    Indexed own = nest.map(indices.back(), [&](ValueRange x) {
      Value index = size > INT32_MAX ? b.convert(x[0], b.getI64Type()) : x[0];
      return b.apply("and",
                     {b.compare("GE", index, 0), b.compare("LT", index, size)});
    });
    isInside = isInside ? nest.apply("and", {*isInside, own}) : own;
  }
  windowLoops = subtract(subtract(tableLoops, -1), nest.unite(indices));
}

bool Lookup::matchSlice() {
  Loops loops = tableLoops;
  sliceStarts.resize(tableShape.size());
  sliceSizes = tableShape;
  for (auto [i, index, dim] : llvm::enumerate(indices, indexedDims)) {
    sliceSizes[dim] = 1;
    if (!index.loops.empty()) {
      int64_t loop = index.loops[0];
      // XLA would move a box that is partly outside the table.
      if (index.loops.size() != 1 || llvm::is_contained(loops, loop) ||
          !isInBounds(originals[i], tableShape[dim]) ||
          findStride(originals[i], *maps[i + 1].getResultPosition(
                                       b.getAffineDimExpr(loop))) != 1)
        return false;
      loops[dim] = loop;
      sliceSizes[dim] = nest.sizes[loop];
    }
    sliceStarts[dim] =
        b.reshape(b.slice(index.tensor, Shape(index.loops.size(), 1)), {});
  }
  sliceLoops = subtract(loops, -1);
  return true;
}

Value Lookup::stackIndices(ArrayRef<int64_t> batch) {
  bool isNarrow = llvm::all_of(indices, [](const Indexed &index) {
    return getElementTypeOrSelf(index.tensor).isInteger(32);
  });
  Type type = isNarrow ? b.getI32Type() : b.getI64Type();
  Shape shape = nest.getShape(batch);
  shape.push_back(!indices.empty());
  if (indices.empty())
    return b.zeros(RankedTensorType::get(shape, type));
  auto columns = llvm::map_to_vector(indices, [&](const Indexed &index) {
    return b.reshape(nest.spread(nest.convert(index, type), batch), shape);
  });
  return b.concatenate(columns, batch.size());
}

Attribute Lookup::describe(StringRef kind, ArrayRef<StringRef> names,
                           const Loops &batch) {
  Loops shared = intersect(tableLoops, batch);
  Shape collapsed = indexedDims;
  llvm::sort(collapsed);
  Shape fields[] = {
      Indexed({}, join({batch, windowLoops})).findDims(windowLoops), collapsed,
      Indexed({}, tableLoops).findDims(shared),
      Indexed({}, batch).findDims(shared), indexedDims};
  std::string text;
  for (auto [name, field] : llvm::zip(names, fields))
    if (!field.empty())
      text += llvm::formatv("{} = {}, ", name, spellList(field));
  return b.spell(
      llvm::formatv("{}<{}index_vector_dim = {}>", kind, text, batch.size()));
}

Value Lookup::gather(Value table) {
  Indexed rows;
  if (matchSlice()) {
    rows = {b.reshape(b.dynamicSlice(squeeze(table), sliceStarts, sliceSizes),
                      nest.getShape(sliceLoops)),
            sliceLoops};
  } else {
    Loops batch = nest.unite(indices);
    Shape sizes = llvm::map_to_vector(tableLoops, [&](int64_t loop) {
      return llvm::is_contained(windowLoops, loop) ? nest.sizes[loop] : 1;
    });
    Attribute numbers = describe(
        "gather",
        {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
         "start_indices_batching_dims", "start_index_map"},
        batch);
    rows.loops = join({batch, windowLoops});
    rows.tensor = b.emit("gather", {squeeze(table), stackIndices(batch)},
                         nest.getShape(rows.loops), table.getType(),
                         {{"dimension_numbers", numbers},
                          {"slice_sizes", b.getDenseI64ArrayAttr(sizes)}});
  }
  if (isInside)
    rows =
        nest.apply("select", {*isInside, rows, b.integer(table.getType(), 0)});
  return nest.write(rows, rowsMap, nest.sizes);
}

Values Lookup::scatter(ScatterOp op) {
  Values tables = llvm::map_to_vector(op.getTables(), [&](Value table) {
    return squeeze(exporter.get(table));
  });
  Loops all = nest.getLoops(rowsMap);
  auto getUpdates = [&](ArrayRef<int64_t> loops) {
    return llvm::map_to_vector(op.getUpdates(), [&](Value update) {
      return nest.spread(nest.read(exporter.get(update), rowsMap), loops);
    });
  };
  if (matchSlice() && sliceLoops.size() == all.size()) {
    Values arguments = llvm::map_to_vector(tables, [&](Value table) {
      return b.dynamicSlice(table, sliceStarts, sliceSizes);
    });
    for (Value update : getUpdates(sliceLoops))
      arguments.push_back(b.reshape(update, sliceSizes));
    Values made = exporter.applyBody(op.getRegion().front(), arguments);
    for (auto [table, old, next] : llvm::zip(tables, arguments, made))
      table = b.dynamicUpdateSlice(
          table, isInside ? b.select(isInside->tensor, next, old) : next,
          sliceStarts);
  } else {
    Loops batch = subtract(all, windowLoops);
    Values operands = tables;
    operands.push_back(stackIndices(batch));
    operands.append(getUpdates(join({batch, windowLoops})));
    Attribute numbers = describe(
        "scatter",
        {"update_window_dims", "inserted_window_dims", "input_batching_dims",
         "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"},
        batch);
    Operation *scatter =
        b.emit("scatter", operands, ValueRange(tables).getTypes(),
               {{"scatter_dimension_numbers", numbers}}, 1);
    exporter.exportBody(op, scatter->getRegion(0));
    tables = scatter->getResults();
  }
  return llvm::map_to_vector(tables, [&](Value table) {
    return b.reshape(table, getShape(op.getResult(0)));
  });
}

Values spmd::exportGather(Exporter &exporter, GatherOp op) {
  return {Lookup(exporter, op).gather(exporter.get(op.getTable()))};
}

Values spmd::exportScatter(Exporter &exporter, ScatterOp op) {
  return Lookup(exporter, op).scatter(op);
}
