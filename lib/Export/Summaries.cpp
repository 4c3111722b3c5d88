//===- Summaries.cpp - Variadic reductions, scans and sorts ---------------===//

#include "Exporter.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// XLA combines elements in any order, and our bodies need only be associative.
static bool isCommutative(Operation *op) {
  Block &body = op->getRegion(0).front();
  return op->hasAttr(kCommutativeAttr) ||
         (body.getOperations().size() == 2 && body.getNumArguments() == 2 &&
          llvm::all_of(body.getArguments(), [&](Value argument) {
            return matchCombiner(body.back().getOperand(0), argument);
          }));
}

static SmallVector<Type> convertResultTypes(HloBuilder &b, Operation *op) {
  return llvm::map_to_vector(op->getResultTypes(),
                             [&](Type type) { return b.convertType(type); });
}

static Values combine(Exporter &exporter, Operation *op, Values earlier,
                      ValueRange later) {
  llvm::append_range(earlier, later);
  return exporter.applyBody(op->getRegion(0).front(), earlier);
}

/// Combines neighbours until one element is left of the last dimension.
static Values reduceInOrder(Exporter &exporter, ReduceOp op) {
  HloBuilder &b = exporter.b;
  Shape reduced(op.getDims()), shape(getShape(op.getResult(0)));
  llvm::sort(reduced);
  Shape all = llvm::to_vector(llvm::seq(getRank(op.getOperand(0))));
  int64_t dim = shape.size();
  shape.push_back(getNumElements(op.getOperand(0)) / llvm::product_of(shape));
  Values values = llvm::map_to_vector(op.getInputs(), [&](Value input) {
    return b.reshape(b.transpose(exporter.get(input),
                                 join({subtract(all, reduced), reduced})),
                     shape);
  });
  while (shape.back() > 1) {
    int64_t half = llvm::divideCeil(shape.back(), 2);
    shape.back() = 2 * half;
    Values evens, odds;
    for (auto [value, init] : llvm::zip(values, op.getInits())) {
      Value padded = b.pad(value, exporter.get(init), shape);
      evens.push_back(b.sliceAlong(padded, dim, half, 0, 2));
      odds.push_back(b.sliceAlong(padded, dim, half, 1, 2));
    }
    values = combine(exporter, op, evens, odds);
    shape.back() = half;
  }
  Values inits;
  for (auto [value, init] : llvm::zip(values, op.getInits())) {
    value = b.reshape(value, getShape(op.getResult(0)));
    inits.push_back(b.broadcast(exporter.get(init), getShape(value)));
  }
  return combine(exporter, op, inits, values);
}

Values spmd::exportReduce(Exporter &exporter, ReduceOp op) {
  if (!isCommutative(op))
    return reduceInOrder(exporter, op);
  HloBuilder &b = exporter.b;
  Operation *reduce =
      b.emit("reduce", exporter.get(op->getOperands()),
             convertResultTypes(b, op), {{"dimensions", op.getDimsAttr()}}, 1);
  exporter.exportBody(op, reduce->getRegion(0));
  return reduce->getResults();
}

/// Each pass doubles the run of elements that a result has combined.
static Values scanInOrder(Exporter &exporter, ScanOp op) {
  HloBuilder &b = exporter.b;
  Values values = exporter.get(op.getInputs());
  Shape shape(getShape(values[0])), starts(shape.size());
  int64_t dim = op.getDim(), size = shape[dim];
  // The last pass shifts everything out, and so brings in the initial values.
  for (int64_t shift = 1; shift < 2 * size; shift *= 2) {
    starts[dim] = (op.getReverse() ? -1 : 1) * std::min(shift, size);
    Values earlier;
    for (auto [value, init] : llvm::zip(values, op.getInits()))
      earlier.push_back(b.pad(value, exporter.get(init), shape, starts));
    values = combine(exporter, op, earlier, values);
  }
  return values;
}

Values spmd::exportScan(Exporter &exporter, ScanOp op) {
  if (!isCommutative(op))
    return scanInOrder(exporter, op);
  // JAX spells a running sum so too, and XLA has a pass for that form.
  HloBuilder &b = exporter.b;
  int64_t rank = getRank(op.getResult(0)), dim = op.getDim();
  Shape sizes(rank, 1), padding(2 * rank);
  sizes[dim] = getShape(op.getResult(0))[dim];
  padding[2 * dim + op.getReverse()] = sizes[dim] - 1;
  Values operands = exporter.get(op->getOperands());
  SmallVector<Type> types = convertResultTypes(b, op);
  Type type = getElementTypeOrSelf(types[0]);
  std::optional<Combiner> combiner;
  if (isPlainReduction(op) && (type.isF16() || type.isBF16()) &&
      op.getRegion().front().getOperations().size() == 2) {
    combiner = getCombiner(&op.getRegion().front().front());
    for (Value &operand : operands)
      operand = b.convert(operand, b.getF32Type());
    types = {operands[0].getType()};
  }
  Operation *scan = b.emit(
      "reduce_window", operands, types,
      {{"window_dimensions", b.getDenseI64ArrayAttr(sizes)},
       {"padding", b.getI64TensorAttr(padding).reshape(
                       RankedTensorType::get({rank, 2}, b.getI64Type()))}},
      1);
  if (!combiner) {
    exporter.exportBody(op, scan->getRegion(0));
    return scan->getResults();
  }
  b.fillCombiner(scan->getRegion(0), types[0], *combiner);
  return {b.convert(scan->getResult(0), type)};
}

Values spmd::exportSort(Exporter &exporter, SortOp op) {
  HloBuilder &b = exporter.b;
  Values inputs = exporter.get(op.getInputs());
  Operation *sort = b.emit(
      "sort", inputs, ValueRange(inputs).getTypes(),
      {{"dimension", op.getDimAttr()}, {"is_stable", b.getBoolAttr(true)}}, 1);
  exporter.exportBody(op, sort->getRegion(0), /*interleaves=*/true);
  return llvm::map_to_vector(sort->getResults(), [&](Value sorted) {
    return b.slice(sorted, getShape(op.getResult(0)));
  });
}
