//===- SpmdOps.cpp - Interpret our own tensor ops -------------------------===//

#include "Interpreter.h"

#include "Spmd/Utils/ExpandAttention.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

/// Visits each point of `loops` that is inside the table, by number and
/// position.
void Interpreter::runLookups(
    Value table, ValueRange indexValues, ArrayAttr attrs,
    ArrayRef<int64_t> sizes,
    function_ref<void(int64_t, ArrayRef<int64_t>)> visit) {
  auto maps = llvm::to_vector(attrs.getAsValueRange<AffineMapAttr>());
  SmallVector<Array> indices = getArrays(indexValues);
  Array whole = getArray(table);
  int64_t number = 0;
  forEachPosition(sizes, [&](ArrayRef<int64_t> point) {
    auto pick = [&](AffineExpr expr) {
      return point[cast<AffineDimExpr>(expr).getPosition()];
    };
    Shape position =
        llvm::map_to_vector(maps[0].getResults(), [&](AffineExpr expr) {
          auto symbol = dyn_cast<AffineSymbolExpr>(expr);
          if (!symbol)
            return pick(expr);
          unsigned k = symbol.getPosition();
          return indices[k]
              .at(llvm::map_to_vector(maps[k + 1].getResults(), pick))
              .i;
        });
    if (whole.contains(position))
      visit(number, position);
    ++number;
  });
}

void Interpreter::runScatter(ScatterOp op) {
  SmallVector<Array> tables = getArrays(op.getTables()),
                     updates = getArrays(op.getUpdates());
  for (auto [table, result] : llvm::zip(tables, op.getResults()))
    getArray(result) = table = table.clone();
  Body body = compile(op.getRegion().front());
  runLookups(op.getOperand(0), op.getIndices(), op.getMaps(), updates[0].shape,
             [&](int64_t number, ArrayRef<int64_t> position) {
               for (auto [i, table] : llvm::enumerate(tables)) {
                 *body.arguments[i] = table.at(position);
                 *body.arguments[tables.size() + i] = updates[i][number];
               }
               body.run();
               for (auto [table, result] : llvm::zip(tables, body.results))
                 table.at(position) = *result;
             });
}

/// A reduce, or a scan, which keeps every running value.
void Interpreter::runFold(Operation *op, ValueRange inputValues,
                          ValueRange inits, ArrayRef<int64_t> dims) {
  SmallVector<Array> inputs = getArrays(inputValues), running, history;
  Shape shape = inputs[0].shape, reduced = shape;
  for (int64_t dim : dims)
    reduced[dim] = 1;
  auto scan = dyn_cast<ScanOp>(op);
  for (const Array &init : getArrays(inits)) {
    running.emplace_back(reduced);
    std::fill_n(&running.back()[0], running.back().size(), init[0]);
    history.push_back(scan ? Array(shape) : running.back());
  }
  Body body = compile(op->getRegion(0).front(), isPlainReduction(op));
  forEachPosition(shape, [&](ArrayRef<int64_t> point) {
    Shape position(point), slot(point);
    for (int64_t dim : dims)
      slot[dim] = 0;
    if (scan && scan.getReverse())
      position[dims[0]] = shape[dims[0]] - 1 - position[dims[0]];
    for (auto [i, input] : llvm::enumerate(inputs)) {
      *body.arguments[i] = running[i].at(slot);
      *body.arguments[inputs.size() + i] = input.at(position);
    }
    body.run();
    for (auto [i, result] : llvm::enumerate(body.results))
      history[i].at(scan ? position : slot) = running[i].at(slot) = *result;
  });
  for (auto [result, array] : llvm::zip(op->getResults(), history)) {
    Narrower narrow = getNarrower(result);
    for (int64_t i : llvm::seq(array.size()))
      array[i] = narrow(array[i]);
    array.shape.assign(getShape(result));
    getArray(result) = array;
  }
}

void Interpreter::runSort(SortOp op) {
  SmallVector<Array> inputs = getArrays(op.getInputs()), results;
  for (Value result : op.getResults())
    results.push_back(getArray(result) = Array(getShape(result)));
  Shape rows = inputs[0].shape;
  int64_t dim = op.getDim(), length = std::exchange(rows[dim], 1);
  Body body = compile(op.getRegion().front());
  forEachPosition(rows, [&](ArrayRef<int64_t> start) {
    Shape position(start);
    auto at = [&](const Array &array, int64_t index) -> Scalar & {
      position[dim] = index;
      return array.at(position);
    };
    // Unlike the library's sorts, inserting is safe with any comparison.
    std::vector<int64_t> order;
    for (int64_t next : llvm::seq(length))
      order.insert(llvm::partition_point(
                       order,
                       [&](int64_t earlier) {
                         for (auto [i, input] : llvm::enumerate(inputs)) {
                           *body.arguments[i] = at(input, next);
                           *body.arguments[inputs.size() + i] =
                               at(input, earlier);
                         }
                         body.run();
                         return body.results[0]->i == 0;
                       }),
                   next);
    for (auto [input, result] : llvm::zip(inputs, results)) {
      for (int64_t i : llvm::seq(result.shape[dim])) {
        Scalar element = at(input, order[i]);
        at(result, i) = element;
      }
    }
  });
}

void Interpreter::runAttention(AttentionOp op) {
  if (op.getMesh())
    return fail(op, "a device's part of attention cannot be evaluated");
  std::unique_ptr<Block> &expansion = expansions[op];
  if (!expansion) {
    expansion = std::make_unique<Block>();
    ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
    b.setInsertionPointToEnd(expansion.get());
    Attention attention(op);
    for (unsigned role : attention.getOperandRoles()) {
      Value &operand = attention.tensors[role].value;
      operand = expansion->addArgument(operand.getType(), op.getLoc());
    }
    YieldOp::create(b, expandAttention(b, attention));
  }
  assign(expansion->getArguments(), op->getOperands());
  run(*expansion);
  assign(op.getResults(), expansion->back().getOperands());
}

bool Interpreter::runSpmdOp(Operation *op) {
  bool isKnown = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](GatherOp gather) {
        Array table = getArray(gather.getTable()), result(getShape(gather));
        std::fill_n(&result[0], result.size(),
                    getScalar(getNeutralValue(
                        Combiner::Sum, gather.getType().getElementType())));
        runLookups(gather.getTable(), gather.getIndices(), gather.getMaps(),
                   result.shape, [&](int64_t i, ArrayRef<int64_t> position) {
                     result[i] = table.at(position);
                   });
        getArray(gather) = result;
      })
      .Case([&](ScatterOp scatter) { runScatter(scatter); })
      .Case([&](ReduceOp reduce) {
        runFold(op, reduce.getInputs(), reduce.getInits(), reduce.getDims());
      })
      .Case([&](ScanOp scan) {
        runFold(op, scan.getInputs(), scan.getInits(), scan.getDim());
      })
      .Case([&](SortOp sort) { runSort(sort); })
      .Case([&](AttentionOp attention) { runAttention(attention); })
      .Default([&](Operation *) { isKnown = runExpertOp(op); });
  return isKnown;
}
