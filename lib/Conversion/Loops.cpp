//===- Loops.cpp - Our tensor ops as upstream loops -----------------------===//

#include "Loops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;
using enum arith::CmpIPredicate;

Values spmd::buildIndices(At &b, ArrayRef<int64_t> values) {
  return llvm::map_to_vector(
      values, [&](int64_t value) { return buildIndex(b, value); });
}

Values spmd::buildLoops(At &b, ValueRange sizes, ValueRange carried,
                        LoopBodyFn body) {
  return scf::buildLoopNest(b, b.getLoc(),
                            Values(sizes.size(), buildIndex(b, 0)), sizes,
                            Values(sizes.size(), buildIndex(b, 1)), carried,
                            [&](OpBuilder &nested, Location loc,
                                ValueRange position, ValueRange values) {
                              At at(loc, nested);
                              return body(at, position, values);
                            })
      .results;
}

Values spmd::buildIf(At &b, Value condition, ValueRange unchanged,
                     function_ref<Values(At &)> body) {
  return scf::IfOp::create(
             b, condition,
             [&](OpBuilder &nested, Location loc) {
               At at(loc, nested);
               scf::YieldOp::create(at, body(at));
             },
             [&](OpBuilder &nested, Location loc) {
               scf::YieldOp::create(nested, loc, unchanged);
             })
      .getResults();
}

static Values extractEach(At &b, ValueRange tensors, ValueRange position) {
  return llvm::map_to_vector(tensors, [&](Value tensor) -> Value {
    return tensor::ExtractOp::create(b, tensor, position);
  });
}

static Values insertEach(At &b, ValueRange elements, ValueRange tensors,
                         ValueRange position) {
  Values results;
  for (auto [element, tensor] : llvm::zip_equal(elements, tensors))
    results.push_back(tensor::InsertOp::create(b, element, tensor, position));
  return results;
}

static Values buildEmptyEach(At &b, ValueRange like) {
  return llvm::map_to_vector(like, [&](Value tensor) {
    return buildEmpty(b, getShape(tensor), getElementTypeOrSelf(tensor));
  });
}

static Values join(Values first, ValueRange second) {
  llvm::append_range(first, second);
  return first;
}

/// Where in `table` a gather or scatter is at `point`, and whether that is
/// inside it.
static std::pair<Values, Value> locate(At &b, Value table, ValueRange indices,
                                       ArrayAttr attrs, ValueRange point) {
  auto maps = llvm::to_vector(attrs.getAsValueRange<AffineMapAttr>());
  auto pick = [&](AffineExpr expr) -> Value {
    return point[cast<AffineDimExpr>(expr).getPosition()];
  };
  Values position;
  Value isInside = buildNumber(b, b.getI1Type(), 1);
  for (auto [expr, size] : llvm::zip(maps[0].getResults(), getShape(table))) {
    auto symbol = dyn_cast<AffineSymbolExpr>(expr);
    Value index =
        !symbol ? pick(expr)
                : tensor::ExtractOp::create(
                      b, indices[symbol.getPosition()],
                      llvm::map_to_vector(
                          maps[symbol.getPosition() + 1].getResults(), pick));
    if (!index.getType().isIndex())
      index = arith::IndexCastOp::create(b, b.getIndexType(), index);
    position.push_back(index);
    // Unsigned, so that a negative index is outside too.
    isInside = arith::AndIOp::create(
        b, isInside, arith::CmpIOp::create(b, ult, index, buildIndex(b, size)));
  }
  return {position, isInside};
}

static Values expandGather(At &b, GatherOp op) {
  Type type = op.getType().getElementType();
  Value zero =
      arith::ConstantOp::create(b, getNeutralValue(Combiner::Sum, type));
  return {buildElementwise(b, getShape(op), type, {}, [&](At &at, ValueRange) {
    Values point;
    for (int64_t dim : llvm::seq(getRank(op)))
      point.push_back(linalg::IndexOp::create(at, dim));
    auto [position, isInside] =
        locate(at, op.getTable(), op.getIndices(), op.getMaps(), point);
    return buildIf(at, isInside, zero, [&](At &inside) {
      return extractEach(inside, op.getTable(), position);
    })[0];
  })};
}

static Values expandScatter(At &b, ScatterOp op) {
  return buildLoops(
      b, buildIndices(b, getShape(op.getUpdates()[0])), op.getTables(),
      [&](At &at, ValueRange point, ValueRange tables) {
        auto [position, isInside] =
            locate(at, tables[0], op.getIndices(), op.getMaps(), point);
        return buildIf(at, isInside, tables, [&](At &inside) {
          Values old = extractEach(inside, tables, position);
          Values updates = extractEach(inside, op.getUpdates(), point);
          return insertEach(
              inside, inlineBody(inside, *op.getBody(), join(old, updates)),
              tables, position);
        });
      });
}

static Values expandReduce(At &b, ReduceOp op) {
  int64_t rank = getRank(op.getInputs()[0]);
  size_t count = op.getInputs().size();
  auto kept = llvm::filter_to_vector(llvm::seq(rank), [&](int64_t dim) {
    return !llvm::is_contained(op.getDims(), dim);
  });
  SmallVector<Access> inputs, outputs;
  llvm::append_range(inputs, op.getInputs());
  for (Value init : op.getInits())
    outputs.emplace_back(buildRearrangement(b, getShape(op.getResult(0)), init),
                         getProjection(b.getContext(), rank, kept));
  return buildGeneric(b, rank, inputs, outputs,
                      [&](At &at, ValueRange x) {
                        return inlineBody(
                            at, *op.getBody(),
                            join(x.drop_front(count), x.take_front(count)));
                      })
      .getResults();
}

/// Fills tensors like `like`, a row along `dim` at a time. For each position
/// in turn, `step` takes the state, which starts each row as `initial`, and
/// gives the elements followed by the next state.
static Values buildRows(At &b, ValueRange like, int64_t dim, bool isReversed,
                        ValueRange initial, LoopBodyFn step) {
  Shape rows(getShape(like[0]));
  int64_t length = std::exchange(rows[dim], 1);
  size_t count = like.size();
  auto fillRow = [&](At &outer, ValueRange start, ValueRange tensors) {
    Values all = buildLoops(
        outer, buildIndex(outer, length), join(tensors, initial),
        [&](At &at, ValueRange k, ValueRange carried) {
          Values position = start;
          position[dim] =
              isReversed
                  ? arith::SubIOp::create(at, buildIndex(at, length - 1), k[0])
                  : k[0];
          Values made = step(at, position, carried.drop_front(count));
          return join(insertEach(at, ValueRange(made).take_front(count),
                                 carried.take_front(count), position),
                      ValueRange(made).drop_front(count));
        });
    all.truncate(count);
    return all;
  };
  return buildLoops(b, buildIndices(b, rows), buildEmptyEach(b, like), fillRow);
}

static Values expandScan(At &b, ScanOp op) {
  return buildRows(
      b, op.getInputs(), op.getDim(), op.getReverse(),
      extractEach(b, op.getInits(), {}),
      [&](At &at, ValueRange position, ValueRange running) {
        Values next = inlineBody(
            at, *op.getBody(),
            join(running, extractEach(at, op.getInputs(), position)));
        return join(next, next);
      });
}

/// Merges each two sorted runs of `width` elements. The state is how many the
/// left run has given, and no comparison can make it leave the runs.
static Values mergeRuns(At &b, SortOp op, ValueRange tensors, int64_t width) {
  using namespace arith;
  int64_t dim = op.getDim();
  Value zero = buildIndex(b, 0), one = buildIndex(b, 1);
  Value run = buildIndex(b, width), pair = buildIndex(b, 2 * width);
  Value last = buildIndex(b, getShape(tensors[0])[dim] - 1);
  auto step = [&](At &at, ValueRange position, ValueRange state) {
    auto read = [&](Value index) {
      Values place = position;
      place[dim] = MinUIOp::create(at, index, last);
      return extractEach(at, tensors, place);
    };
    Value done = RemUIOp::create(at, position[dim], pair);
    Value base = SubIOp::create(at, position[dim], done);
    Value left = SelectOp::create(at, CmpIOp::create(at, eq, done, zero), zero,
                                  state[0]);
    Value right = SubIOp::create(at, done, left);
    Value rightIndex = AddIOp::create(at, AddIOp::create(at, base, run), right);
    Values lefts = read(AddIOp::create(at, base, left));
    Values rights = read(rightIndex);
    Value isFirst = inlineBody(at, *op.getBody(), join(rights, lefts))[0];
    Value isInRun = CmpIOp::create(at, ult, right, run);
    Value hasRight =
        AndIOp::create(at, isInRun, CmpIOp::create(at, ule, rightIndex, last));
    Value takesRight = AndIOp::create(
        at, hasRight,
        OrIOp::create(at, isFirst, CmpIOp::create(at, eq, left, run)));
    Values made;
    for (auto [fromLeft, fromRight] : llvm::zip(lefts, rights))
      made.push_back(SelectOp::create(at, takesRight, fromRight, fromLeft));
    made.push_back(
        SelectOp::create(at, takesRight, left, AddIOp::create(at, left, one)));
    return made;
  };
  return buildRows(b, tensors, dim, /*isReversed=*/false, zero, step);
}

static Values expandSort(At &b, SortOp op) {
  Values tensors = op.getInputs();
  for (int64_t width = 1; width < getShape(tensors[0])[op.getDim()]; width *= 2)
    tensors = mergeRuns(b, op, tensors, width);
  for (auto [tensor, result] : llvm::zip(tensors, op.getResults()))
    tensor = buildExtractSlice(b, tensor, getShape(result));
  return tensors;
}

Values spmd::expandTensorOp(At &b, Operation *op) {
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case([&](GatherOp op) { return expandGather(b, op); })
      .Case([&](ScatterOp op) { return expandScatter(b, op); })
      .Case([&](ReduceOp op) { return expandReduce(b, op); })
      .Case([&](ScanOp op) { return expandScan(b, op); })
      .Case([&](SortOp op) { return expandSort(b, op); })
      .Default(Values());
}
