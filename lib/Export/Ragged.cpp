//===- Ragged.cpp - Ragged ops as XLA's own -------------------------------===//

#include "Exporter.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

/// Row i of the result is row `i + shift` of `rows`, round the end. Each matrix
/// of the batch has its own shift.
static Value rotate(HloBuilder &b, Value rows, Value shifts) {
  Shape shape(getShape(rows));
  int64_t count = getNumElements(shifts);
  Shape one{1, shape[shape.size() - 2], shape.back()};
  rows = b.reshape(rows, {count, one[1], one[2]});
  rows = b.concatenate({rows, rows}, 1);
  Values rotated;
  for (int64_t i : llvm::seq(count)) {
    Value shift =
        b.reshape(b.sliceAlong(b.reshape(shifts, count), 0, 1, i), {});
    rotated.push_back(b.dynamicSlice(b.sliceAlong(rows, 0, 1, i),
                                     {Value(), shift, Value()}, one));
  }
  return b.reshape(b.concatenate(rotated, 0), shape);
}

Values spmd::exportGroupedMatmul(Exporter &exporter, GroupedMatmulOp op) {
  HloBuilder &b = exporter.b;
  Value lhs = exporter.get(op.getLhs()), rhs = exporter.get(op.getRhs());
  int64_t count = getRank(op.getSizes()) - 1;
  // XLA's groups start at the first row.
  Value start = op.getStart()
                    ? b.convert(exporter.get(op.getStart()), b.getI64Type())
                    : Value();
  if (start) {
    lhs = rotate(b, lhs, start);
    rhs = op.sumsRows() ? rotate(b, rhs, start) : rhs;
  }
  std::string batch = spellList(llvm::to_vector(llvm::seq(count)));
  std::string numbers = llvm::formatv(
      "ragged_dot<lhs_batching_dimensions = {0}, rhs_batching_dimensions = "
      "{0}, "
      "lhs_contracting_dimensions = [{1}], rhs_contracting_dimensions = [{2}], "
      "lhs_ragged_dimensions = [{3}], rhs_group_dimensions = {4}>",
      batch, count + !op.sumsRows(),
      op.sumsRows() ? count : count + 1 + op.getTransposed(), count,
      spellList(Shape(!op.sumsRows(), count)));
  Attribute precision =
      b.spell(op->hasAttr(kFullPrecisionAttr) ? "precision HIGHEST"
                                              : "precision DEFAULT",
              "chlo");
  // XLA's result has the groups before the batch.
  Shape shape(getShape(op)), order = llvm::to_vector(llvm::seq(getRank(op)));
  if (op.sumsRows()) {
    std::rotate(shape.begin(), shape.begin() + count,
                shape.begin() + count + 1);
    std::rotate(order.begin(), order.begin() + 1, order.begin() + count + 1);
  }
  Value result = b.transpose(
      b.emit("chlo.ragged_dot", {lhs, rhs, exporter.get(op.getSizes())}, shape,
             op.getType(),
             {{"ragged_dot_dimension_numbers", b.spell(numbers, "chlo")},
              {"precision_config", b.getArrayAttr({precision, precision})}}),
      order);
  if (!start || op.sumsRows())
    return {result};
  return {rotate(b, result,
                 b.apply("subtract", {b.index(op.getNumRows()), start}))};
}

Values spmd::exportRaggedAllToAll(Exporter &exporter, RaggedAllToAllOp op) {
  HloBuilder &b = exporter.b;
  Axes axes = exporter.mesh.resolve(op.getAxes());
  auto split = [&](Value runs) {
    auto getRow = [&](int64_t row) {
      return b.reshape(b.sliceAlong(exporter.get(runs), 0, 1, row),
                       axes.getSize());
    };
    Value starts = getRow(0);
    return std::pair(starts, b.apply("subtract", {getRow(1), starts}));
  };
  auto [sendStarts, sendSizes] = split(op.getSends());
  auto [receiveStarts, receiveSizes] = split(op.getReceives());
  // A sender says where its rows go on the receiver.
  Value targets = buildAllToAll(exporter, receiveStarts, axes);
  Attribute config =
      b.getDictionaryAttr({{"channel_id", b.getI64IntegerAttr(1)},
                           {"replica_groups", listGroups(exporter, axes)}});
  return {b.emit("custom_call",
                 {exporter.get(op.getInput()), exporter.get(op.getDest()),
                  sendStarts, sendSizes, targets, receiveSizes},
                 getShape(op), op.getType(),
                 {{"call_target_name", b.getStringAttr("ragged_all_to_all")},
                  {"api_version", b.getI32IntegerAttr(4)},
                  {"backend_config", config}})};
}
