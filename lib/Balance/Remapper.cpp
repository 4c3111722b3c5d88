//===- Remapper.cpp - Build ops that know an order ------------------------===//

#include "Remapper.h"
#include "Spmd/Dialect/Order.h"
#include "Spmd/Rules/Storage.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/AsmState.h"

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::spmd;

/// `shape`, with `sizes` in place of dimension `dim`.
static Shape replaceDim(ArrayRef<int64_t> shape, int64_t dim,
                        ArrayRef<int64_t> sizes) {
  Shape result(shape.take_front(dim));
  llvm::append_range(result, sizes);
  llvm::append_range(result, shape.drop_front(dim + 1));
  return result;
}

/// The maps of a lookup in which `indices` take the place of dimension `dim`.
static ArrayAttr getMaps(OpBuilder &b, Value table, int64_t dim,
                         Value indices) {
  int64_t extra = getRank(indices) - 1, numLoops = getRank(table) + extra;
  SmallVector<AffineExpr> position;
  for (int64_t i : llvm::seq(getRank(table)))
    position.push_back(i == dim ? b.getAffineSymbolExpr(0)
                                : b.getAffineDimExpr(i < dim ? i : i + extra));
  return b.getAffineMapArrayAttr(
      {AffineMap::get(numLoops, 1, position, b.getContext()),
       getProjection(b.getContext(), numLoops,
                     llvm::to_vector(llvm::seq(dim, dim + extra + 1)))});
}

static Value markAsOurs(Value result) {
  result.getDefiningOp()->setAttr(kKeepsOrderAttr,
                                  UnitAttr::get(result.getContext()));
  return result;
}

static Value buildTake(ImplicitLocOpBuilder &b, Value table, int64_t dim,
                       Value indices) {
  Type type =
      RankedTensorType::get(replaceDim(getShape(table), dim, getShape(indices)),
                            getElementTypeOrSelf(table));
  return markAsOurs(GatherOp::create(b, type, table, indices,
                                     getMaps(b, table, dim, indices)));
}

static Value buildPut(ImplicitLocOpBuilder &b, Value table, int64_t dim,
                      Value indices, Value updates) {
  return markAsOurs(buildOverwrite(b, table, indices, updates,
                                   getMaps(b, table, dim, indices)));
}

/// From `numLoops` loops to all but `dim`.
static AffineMap dropLoop(OpBuilder &b, int64_t numLoops, int64_t dim) {
  return b.getMultiDimIdentityMap(numLoops).dropResult(dim);
}

static Value buildNumber32(ImplicitLocOpBuilder &b, int64_t value) {
  return buildNumber(b, b.getI32Type(), value);
}

static Value buildLoopIndex(ImplicitLocOpBuilder &b, int64_t loop) {
  return IndexCastOp::create(b, b.getI32Type(),
                             linalg::IndexOp::create(b, loop));
}

/// `x * factor + y`.
static Value buildScaledSum(ImplicitLocOpBuilder &b, Value x, int64_t factor,
                            Value y) {
  return AddIOp::create(b, MulIOp::create(b, x, buildNumber32(b, factor)), y);
}

static Value buildIsBelow(ImplicitLocOpBuilder &b, Value x, int64_t bound) {
  return CmpIOp::create(b, CmpIPredicate::ult, x,
                        buildNumber(b, x.getType(), bound));
}

Remapper::Remapper(func::FuncOp function, const Placement &placement)
    : function(function), placement(placement),
      order(OrderAttr::get(function.getContext(), kOrderVersion, /*dim=*/0,
                           std::ssize(placement.after), placement.numHot,
                           store("spmd_places", placement.places))),
      block(order.getNumPlaces() / order.getShards()),
      places(buildConstant(order.getPlaces())) {}

OrderAttr Remapper::getOrder(int64_t dim) const {
  return OrderAttr::get(order.getContext(), kOrderVersion, dim,
                        order.getShards(), order.getHot(), order.getPlaces());
}

/// A resource is printed once, however many attributes name it.
ElementsAttr Remapper::store(StringRef name, ArrayRef<int32_t> values) const {
  Type type = IntegerType::get(function->getContext(), 32);
  return DenseResourceElementsAttr::get(
      RankedTensorType::get(std::ssize(values), type), name,
      HeapAsmResourceBlob::allocateAndCopyInferAlign(values));
}

Value Remapper::buildConstant(ElementsAttr elements) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  return ConstantOp::create(b, elements);
}

Value Remapper::getRows() {
  if (!rows)
    rows = buildConstant(store("spmd_rows", getRowAtEachPlace(order)));
  return rows;
}

Value Remapper::getIsFirst() {
  if (isFirst)
    return isFirst;
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  auto element = [&](ImplicitLocOpBuilder &at, ValueRange) -> Value {
    Value place = buildLoopIndex(at, 0);
    Value isCold =
        CmpIOp::create(at, CmpIPredicate::uge,
                       RemUIOp::create(at, place, buildNumber32(at, block)),
                       buildNumber32(at, order.getHot()));
    return OrIOp::create(at, isCold, buildIsBelow(at, place, block));
  };
  return isFirst =
             buildElementwise(b, getNumPlaces(), b.getI1Type(), {}, element);
}

Value Remapper::buildStored(ImplicitLocOpBuilder &b, Value tensor,
                            int64_t dim) {
  Shape shape = replaceDim(getShape(tensor), dim, getNumPlaces());
  if (isUndefined(tensor))
    return buildEmpty(b, shape, getElementTypeOrSelf(tensor));
  if (TypedAttr splat = getSplatValue(tensor))
    return buildSplat(b, shape, splat);
  return buildTake(b, tensor, dim, getRows());
}

Value Remapper::buildRestored(ImplicitLocOpBuilder &b, Value tensor,
                              int64_t dim) {
  return buildTake(b, tensor, dim, places);
}

/// The position of a lookup picks its server. Multiples of the golden ratio
/// spread evenly at any stride, as of a padding token that ends every row.
Value Remapper::buildServers(ImplicitLocOpBuilder &b, Value indices) {
  constexpr int64_t kGoldenRatio = 0x9e3779b9, kTicketsPerShard = 128;
  int64_t bits = llvm::Log2_64_Ceil(kTicketsPerShard * order.getShards());
  if (!servers) {
    std::vector<int32_t> owners;
    double total = 0;
    for (auto [shard, share] : llvm::enumerate(placement.hotShares))
      owners.resize(std::lround(std::ldexp(total += share, bits)), shard);
    servers = buildConstant(store("spmd_servers", owners));
  }
  auto draw = [&](ImplicitLocOpBuilder &at, ValueRange) -> Value {
    Value position = buildNumber32(at, 0);
    for (auto [loop, size] : llvm::enumerate(getShape(indices)))
      position = buildScaledSum(at, position, size, buildLoopIndex(at, loop));
    return ShRUIOp::create(
        at, MulIOp::create(at, position, buildNumber32(at, kGoldenRatio)),
        buildNumber32(at, 32 - bits));
  };
  return buildTake(
      b, servers, 0,
      buildElementwise(b, getShape(indices), b.getI32Type(), {}, draw));
}

Value Remapper::buildPlaces(ImplicitLocOpBuilder &b, Value indices,
                            bool sharesOut) {
  SmallVector<Access> inputs{indices, buildTake(b, places, 0, indices)};
  if (hasCopies() && sharesOut)
    inputs.push_back(buildServers(b, indices));
  auto element = [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
    Value place = x[1];
    if (hasCopies()) {
      Value server =
          sharesOut ? x[2]
                    : RemUIOp::create(at, place,
                                      buildNumber32(at, order.getShards()));
      place = SelectOp::create(at, buildIsBelow(at, place, order.getHot()),
                               buildScaledSum(at, server, block, place), place);
    }
    return SelectOp::create(at, buildIsBelow(at, x[0], order.getNumRows()),
                            place, buildNumber32(at, -1));
  };
  return buildElementwise(b, getShape(indices), b.getI32Type(), inputs,
                          element);
}

Value Remapper::buildCopies(ImplicitLocOpBuilder &b, int64_t first,
                            int64_t count) {
  auto element = [&](ImplicitLocOpBuilder &at, ValueRange) {
    Value shard =
        AddIOp::create(at, buildLoopIndex(at, 0), buildNumber32(at, first));
    return buildScaledSum(at, shard, block, buildLoopIndex(at, 1));
  };
  return buildElementwise(b, {count, order.getHot()}, b.getI32Type(), {},
                          element);
}

/// Makes all the copies in `table` equal to the `hot` rows, for its later
/// users.
static void overwriteCopies(ImplicitLocOpBuilder &b, Value table, int64_t dim,
                            Value copies, Value hot) {
  Shape shape = replaceDim(getShape(table), dim, getShape(copies));
  Value equal = buildPut(
      b, table, dim, copies,
      buildRearrangement(b, shape, {hot, dropLoop(b, std::ssize(shape), dim)}));
  Operation *put = equal.getDefiningOp();
  table.replaceUsesWithIf(equal, [&](OpOperand &use) {
    return put->isBeforeInBlock(
        put->getBlock()->findAncestorOpInBlock(*use.getOwner()));
  });
}

/// Each copy collects some of the updates, and only the first starts from the
/// old row.
void Remapper::combineCopies(ScatterOp op, int64_t dim, Combiner combiner) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value table = op.getTables().front();
  TypedAttr neutral = getNeutralValue(combiner, getElementTypeOrSelf(table));
  if (combiner != Combiner::Sum || !isZeroSplat(table)) {
    Value others = buildCopies(b, 1, order.getShards() - 1);
    Value fill = buildSplat(
        b, replaceDim(getShape(table), dim, getShape(others)), neutral);
    op->setOperand(0, buildPut(b, table, dim, others, fill));
  }

  b.setInsertionPointAfter(op);
  Value copies = buildCopies(b, 0, order.getShards());
  Value terms = buildTake(b, op.getResult(0), dim, copies);
  Value start =
      buildSplat(b, replaceDim(getShape(table), dim, order.getHot()), neutral);
  auto combine = [&](ImplicitLocOpBuilder &at, ValueRange x) {
    return inlineBody(at, op.getRegion().front(), {x[1], x[0]});
  };
  Value hot = buildGeneric(b, getRank(terms), {terms},
                           {{start, dropLoop(b, getRank(terms), dim)}}, combine)
                  .getResult(0);
  overwriteCopies(b, op.getResult(0), dim, copies, hot);
}

/// Updates whose order matters all go to one copy of their row.
void Remapper::spreadCopies(ScatterOp op, int64_t dim) {
  ImplicitLocOpBuilder b(op.getLoc(), op->getNextNode());
  auto element = [&](ImplicitLocOpBuilder &at, ValueRange) {
    Value place = buildLoopIndex(at, 0);
    Value server =
        RemUIOp::create(at, place, buildNumber32(at, order.getShards()));
    return buildScaledSum(at, server, block, place);
  };
  Value updated =
      buildElementwise(b, order.getHot(), b.getI32Type(), {}, element);
  Value copies = buildCopies(b, 0, order.getShards());
  for (Value table : op.getResults())
    overwriteCopies(b, table, dim, copies, buildTake(b, table, dim, updated));
}

void Remapper::remap(IndexUse lookup, LoadAttr load) {
  ImplicitLocOpBuilder b(lookup.op->getLoc(), lookup.op);
  auto scatter = dyn_cast<ScatterOp>(lookup.op);
  std::optional<Combiner> combiner =
      scatter ? getScatterCombiner(scatter) : std::nullopt;
  bool sharesOut = !scatter || combiner;
  OpOperand &indices = getLookupIndices(lookup.op)[lookup.index];
  indices.set(buildPlaces(b, indices.get(), sharesOut));
  if (sharesOut || !hasCopies())
    lookup.op->setAttr(kLoadAttr, load);
  if (!scatter || !hasCopies())
    return;
  ArrayRef<AffineExpr> position = getLookupMaps(scatter).front().getResults();
  int64_t dim = llvm::find(position, b.getAffineSymbolExpr(lookup.index)) -
                position.begin();
  if (combiner)
    combineCopies(scatter, dim, *combiner);
  else
    spreadCopies(scatter, dim);
}
