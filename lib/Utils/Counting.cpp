//===- Counting.cpp - Arithmetic on counts of rows ------------------------===//

#include "Spmd/Utils/Counting.h"

using namespace mlir;
using namespace mlir::spmd;

template <typename OpT>
static Count apply(Count x, Count y) {
  return {x.b, OpT::create(*x.b, x.value, y.value)};
}

Count Count::operator+(Count other) const {
  return apply<arith::AddIOp>(*this, other);
}
Count Count::operator-(Count other) const {
  return apply<arith::SubIOp>(*this, other);
}
Count Count::operator*(Count other) const {
  return apply<arith::MulIOp>(*this, other);
}
Count Count::operator/(Count other) const {
  return apply<arith::DivUIOp>(*this, other);
}
Count Count::operator%(Count other) const {
  return apply<arith::RemUIOp>(*this, other);
}
Count Count::min(Count other) const {
  return apply<arith::MinSIOp>(*this, other);
}
Count Count::max(Count other) const {
  return apply<arith::MaxSIOp>(*this, other);
}

Count Count::ifUnder(Count bound, Count yes, Count no) const {
  Value isUnder =
      arith::CmpIOp::create(*b, arith::CmpIPredicate::ult, value, bound.value);
  return {b, arith::SelectOp::create(*b, isUnder, yes.value, no.value)};
}

Count Counts::number(int64_t value) const {
  return {&b, buildNumber(b, b.getI32Type(), value)};
}

Count Counts::index(unsigned dim) const {
  Value index = linalg::IndexOp::create(b, dim);
  return {&b, arith::IndexCastOp::create(b, b.getI32Type(), index)};
}

Value CountBuilder::map(ArrayRef<int64_t> shape, ArrayRef<Access> given,
                        function_ref<Count(Counts)> formula) {
  SmallVector<Access> inputs(given);
  for (Access &input : inputs)
    if (!input.map && getRank(input.tensor) != 0)
      input.map = AffineMap::getMinorIdentityMap(
          shape.size(), getRank(input.tensor), b.getContext());
  return buildElementwise(b, shape, b.getI32Type(), inputs,
                          [&](ImplicitLocOpBuilder &at, ValueRange x) {
                            return formula({at, x}).value;
                          });
}

Access CountBuilder::column(Value vector) {
  return {vector, getProjection(b.getContext(), 2, 0)};
}

Value CountBuilder::reduce(Value counts, unsigned dim, Combiner combiner) {
  AffineMap kept = b.getMultiDimIdentityMap(getRank(counts)).dropResult(dim);
  Value init = buildSplat(b, kept.compose(getShape(counts)),
                          getNeutralValue(combiner, b.getI32Type()));
  return buildGeneric(b, getRank(counts), {counts}, {{init, kept}},
                      [&](ImplicitLocOpBuilder &at, ValueRange x) {
                        return SmallVector<Value>{
                            buildCombination(at, combiner, x[1], x[0])};
                      })
      .getResult(0);
}

/// Gives `op` a body that takes `count` of i32.
static void addBody(ImplicitLocOpBuilder &b, Operation *op, unsigned count,
                    ElementFn body) {
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&op->getRegion(0), {},
                               SmallVector<Type>(count, b.getI32Type()),
                               SmallVector<Location>(count, b.getLoc()));
  YieldOp::create(b, body(b, block->getArguments()));
}

Value CountBuilder::scan(Value counts, unsigned dim, Combiner combiner) {
  Value init = buildSplat(b, {}, getNeutralValue(combiner, b.getI32Type()));
  auto op = ScanOp::create(b, counts.getType(), counts, init, dim);
  addBody(b, op, 2, [&](ImplicitLocOpBuilder &at, ValueRange x) {
    return buildCombination(at, combiner, x[0], x[1]);
  });
  return op.getResult(0);
}

Value CountBuilder::coordinate(const Mesh &mesh, const Axes &axes,
                               int64_t scale) {
  return map({}, {}, [&](Counts x) {
    Value own = CoordinateOp::create(x.b, x.b.getIndexType(), mesh.getSymbol(),
                                     mesh.getAttr(axes));
    return Count{&x.b, arith::IndexCastOp::create(x.b, x.b.getI32Type(), own)} *
           x.number(scale);
  });
}

/// The maps of a lookup whose `numIndices` indices have `rank`, in a table
/// whose rows have `rowRank`.
static ArrayAttr getTakeMaps(Builder &b, unsigned numIndices, unsigned rank,
                             unsigned rowRank) {
  AffineMap loops = b.getMultiDimIdentityMap(rank + rowRank);
  auto position = llvm::map_to_vector(llvm::seq(numIndices), [&](unsigned i) {
    return b.getAffineSymbolExpr(i);
  });
  llvm::append_range(position, loops.getResults().drop_front(rank));
  SmallVector<AffineMap> maps(1 + numIndices, loops.getSliceMap(0, rank));
  maps[0] =
      AffineMap::get(rank + rowRank, numIndices, position, b.getContext());
  return b.getAffineMapArrayAttr(maps);
}

Value CountBuilder::take(Value table, Value indices, unsigned numRowDims) {
  // With an index for each dimension, a table that is a broadcast is not
  // stored.
  ArrayRef<int64_t> rows = getShape(table).take_front(numRowDims),
                    row = getShape(table).drop_front(numRowDims);
  SmallVector<Value> digits;
  for (unsigned dim : llvm::seq(numRowDims))
    digits.push_back(numRowDims == 1 ? indices : map({indices}, [&](Counts x) {
      Count digit = x[0] / x.number(llvm::product_of(rows.drop_front(dim + 1)));
      return dim == 0 ? digit : digit % x.number(rows[dim]);
    }));
  Shape shape(getShape(indices));
  llvm::append_range(shape, row);
  auto op = GatherOp::create(
      b, cast<RankedTensorType>(table.getType()).clone(shape), table, digits,
      getTakeMaps(b, numRowDims, getRank(indices), row.size()));
  op->setDiscardableAttr(kKeepsOrderAttr, b.getUnitAttr());
  return op;
}

Value CountBuilder::window(Value vector, Value first, int64_t count) {
  return take(vector,
              map(count, {first}, [](Counts x) { return x[0] + x.index(); }));
}

Value CountBuilder::histogram(Value keys, int64_t count) {
  Value zeros = buildSplat(b, count, b.getI32IntegerAttr(0)),
        ones = buildSplat(b, getShape(keys), b.getI32IntegerAttr(1));
  auto op = ScatterOp::create(b, zeros.getType(), zeros, keys, ones,
                              getTakeMaps(b, 1, getRank(keys), 0));
  op->setDiscardableAttr(kKeepsOrderAttr, b.getUnitAttr());
  addBody(b, op, 2, [](ImplicitLocOpBuilder &at, ValueRange x) {
    return buildCombination(at, Combiner::Sum, x[0], x[1]);
  });
  return op.getResult(0);
}

Value CountBuilder::argsort(Value keys) {
  Value positions = buildIota(b, getShape(keys), b.getI32Type(), 0);
  auto op = SortOp::create(b, TypeRange{keys.getType(), keys.getType()},
                           ValueRange{keys, positions}, 0);
  addBody(b, op, 4, [](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
    return arith::CmpIOp::create(at, arith::CmpIPredicate::slt, x[0], x[2]);
  });
  return op.getResult(1);
}

Value CountBuilder::invert(Value permutation) {
  ArrayRef<int64_t> shape = getShape(permutation);
  Value table = buildSplat(b, shape, b.getI32IntegerAttr(0));
  Value inverse = buildOverwrite(b, table, permutation,
                                 buildIota(b, shape, b.getI32Type(), 0),
                                 getTakeMaps(b, 1, 1, 0));
  inverse.getDefiningOp()->setDiscardableAttr(kKeepsOrderAttr, b.getUnitAttr());
  return inverse;
}

Value CountBuilder::numberRuns(Value ends, int64_t length) {
  return scan(histogram(ends, length));
}

Value CountBuilder::intersect(Value starts, Value ends, Value low, Value high) {
  return map({stack(starts, ends), low, high},
             [](Counts x) { return x[0].clamp(x[1], x[2]) - x[1]; });
}

Value CountBuilder::stack(Value starts, Value ends) {
  return map(stackShape(2, getShape(starts)), {starts, ends}, [](Counts x) {
    return x.index().ifUnder(x.number(1), x[0], x[1]);
  });
}
