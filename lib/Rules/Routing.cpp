//===- Routing.cpp - Send rows to where data says -------------------------===//

#include "Routing.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

double spmd::getSkew(Operation *op) {
  auto function = op->getParentOfType<func::FuncOp>();
  auto skew =
      function ? function->getAttrOfType<FloatAttr>(kSkewAttr) : nullptr;
  return skew ? skew.getValueAsDouble() : 1;
}

RoutingGroup::RoutingGroup(LocalBuilder &local)
    : local(local), b(local.b), axes(getRoutedAxes(local.rule, local.strategy)),
      size(axes.getSize()) {}

int64_t RoutingGroup::expect(int64_t rows) const {
  return std::llround(std::min<double>(local.rule.routing->skew, size) * rows);
}

Value RoutingGroup::share(Value counts) const {
  int64_t length = getShape(counts).front();
  return AllGatherOp::create(
      b, RankedTensorType::get({size, length}, b.getI32Type()),
      buildReshape(b, counts, {1, length}), local.mesh.getSymbol(),
      local.mesh.getAttr(ArrayRef<Axes>{axes, {}}), UnitAttr());
}

Value RoutingGroup::exchange(Value rows, Value sends, Value receives,
                             Value dest, int64_t expectedRows) const {
  return RaggedAllToAllOp::create(b, rows, sends, receives, dest,
                                  local.mesh.getSymbol().getValue(),
                                  local.mesh.getAttr(axes), expectedRows);
}

Value RoutingGroup::allocate(int64_t count, Value rows) const {
  return buildEmpty(b, stackShape(count, getShape(rows).drop_front()),
                    getElementTypeOrSelf(rows));
}

Value RoutingGroup::repeatRarely(int64_t first, Value end, Value init,
                                 function_ref<Value(Value, Value)> body) const {
  Type index = b.getIndexType();
  Value lower = buildNumber(b, index, first), one = buildNumber(b, index, 1);
  Value upper = arith::IndexCastOp::create(
      b, index, tensor::ExtractOp::create(b, end, ValueRange()));
  auto loop =
      scf::ForOp::create(b, lower, upper, one, init,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  loop->setDiscardableAttr(kRareAttr, b.getUnitAttr());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(b, body(buildIndexTensor(b, loop.getInductionVar()),
                               loop.getRegionIterArg(0)));
  return loop.getResult(0);
}

Value spmd::buildRoutedLookup(LocalBuilder &local) {
  RoutingGroup group(local);
  ImplicitLocOpBuilder &b = local.b;
  CountBuilder c(b);
  bool isGather = isa<GatherOp>(local.op);
  Value table = local.operands[0], given = local.operands[1];
  unsigned numRowDims = getRank(given);
  int64_t rows = getNumElements(given), block = getShape(table)[0],
          members = group.size, expected = group.expect(rows),
          capacity = std::min(members * rows, expected + expected / 2),
          tableRows = getShape(local.op->getOperand(0))[0];

  // An index outside the table sorts last, and is not sent.
  Value indices = buildReshape(
      b,
      buildElementwise(b, getShape(given), b.getI32Type(), {given},
                       [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
                         Value isInside = arith::CmpIOp::create(
                             at, arith::CmpIPredicate::ult, x[0],
                             buildNumber(at, x[0].getType(), tableRows));
                         return arith::SelectOp::create(
                             at, isInside,
                             convertScalarToDtype(at, at.getLoc(), x[0],
                                                  at.getI32Type(), false),
                             buildNumber(at, at.getI32Type(), members * block));
                       }),
      rows);
  Value owners =
      c.map({indices}, [&](Counts x) { return x[0] / x.number(block); });
  Value order = c.argsort(owners), own = c.histogram(owners, members);
  Value requests = c.map({c.take(indices, order)},
                         [&](Counts x) { return x[0] % x.number(block); });

  // Each owner serves its requests in the order of their senders.
  Value self = c.coordinate(local.mesh, group.axes), counts = group.share(own);
  Value ends = c.scan(counts),
        starts = c.map({ends, counts}, [](Counts x) { return x[0] - x[1]; });
  auto getColumn = [&](Value matrix) {
    return c.take(
        buildRearrangement(b, {members, members},
                           {matrix, getProjection(b.getContext(), 2, {1, 0})}),
        self);
  };
  Value sentStarts = c.take(starts, self), sentEnds = c.take(ends, self),
        ownEnds = c.scan(own), servedStarts = getColumn(starts),
        servedEnds = getColumn(ends);
  Value numRounds =
      c.map({c.reduce(c.reduce(counts, 0), 0, Combiner::Max)}, [&](Counts x) {
        return (x[0] + x.number(capacity - 1)) / x.number(capacity);
      });

  Value updates =
      isGather ? Value() : c.take(local.operands[2], order, numRowDims);
  ArrayRef<int64_t> row = getShape(table).drop_front();
  auto runRound = [&](Value round, Value carried) -> Value {
    Value low = c.map({round},
                      [&](Counts x) { return x[0] * x.number(capacity); }),
          high =
              c.map({low}, [&](Counts x) { return x[0] + x.number(capacity); });
    Value receives = c.intersect(servedStarts, servedEnds, low, high);
    Value sends = c.map(
        {2, members}, {low, high, sentStarts, sentEnds, ownEnds}, [](Counts x) {
          return x.index().ifUnder(x.number(1), x[0], x[1]).clamp(x[2], x[3]) -
                 x[3] + x[4];
        });
    Value asked = group.exchange(
        requests, sends, receives,
        buildSplat(b, capacity, b.getI32IntegerAttr(-1)), expected);
    // A copy of the lookup itself keeps its body, and counts what it finds.
    auto lookUp = [&](ValueRange operands, Type type) {
      Operation *copy = local.clone(operands, type);
      copy->removeAttr(kLoadAttr);
      AffineMap loops = b.getMultiDimIdentityMap(1 + row.size());
      SmallVector<AffineExpr> position(loops.getResults());
      position[0] = b.getAffineSymbolExpr(0);
      copy->setAttr("maps", b.getAffineMapArrayAttr(
                                {AffineMap::get(position.size(), 1, position,
                                                b.getContext()),
                                 loops.getSliceMap(0, 1)}));
      return copy->getResult(0);
    };
    if (isGather)
      return group.exchange(
          lookUp({table, asked}, cast<RankedTensorType>(table.getType())
                                     .clone(stackShape(capacity, row))),
          receives, sends, carried, expected);
    Value received = group.exchange(
        updates, sends, receives, group.allocate(capacity, updates), expected);
    return lookUp({carried, asked, received}, table.getType());
  };
  Value init = isGather
                   ? buildSplat(b, stackShape(rows, row),
                                getNeutralValue(Combiner::Sum,
                                                getElementTypeOrSelf(table)))
                   : table;
  Value result = group.repeatRarely(
      1, numRounds, runRound(buildSplat(b, {}, b.getI32IntegerAttr(0)), init),
      runRound);
  return isGather
             ? c.take(result, buildReshape(b, c.invert(order), getShape(given)))
             : result;
}
