//===- Boundary.cpp - Arguments and results as callers have them ----------===//

#include "Collectives.h"
#include "Spmd/Dialect/Order.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;

/// The rows of `local` along `dim` that row c of `table` names, on the device
/// with the coordinate c over `axes`.
static Value takeRows(At &b, const Mesh &mesh, Value local, unsigned dim,
                      const Axes &axes, ArrayRef<int32_t> table) {
  int64_t count = table.size() / axes.getSize();
  auto type = RankedTensorType::get(table.size(), b.getI32Type());
  Value rows =
      arith::ConstantOp::create(b, DenseElementsAttr::get(type, table));
  rows = SliceOp::create(b, type.clone({count}), rows, mesh.getSymbol(),
                         mesh.getAttr(ArrayRef(axes)));
  Shape shape(getShape(local));
  shape[dim] = count;
  SmallVector<AffineExpr> position(
      b.getMultiDimIdentityMap(shape.size()).getResults());
  position[dim] = b.getAffineSymbolExpr(0);
  return GatherOp::create(
      b, cast<RankedTensorType>(local.getType()).clone(shape), local, rows,
      b.getAffineMapArrayAttr(
          {AffineMap::get(shape.size(), 1, position, b.getContext()),
           getProjection(b.getContext(), shape.size(), dim)}));
}

/// This device's block of a tensor whose row i is row `sources[i]` of the one
/// that `local` is a block of. Each device sends each other the rows it needs.
static Value moveRows(At &b, CollectiveBuilder &collectives, Value local,
                      unsigned dim, const Axes &axes,
                      ArrayRef<int32_t> sources) {
  int64_t devices = axes.getSize(), held = getShape(local)[dim],
          block = axes.getBlockSize(sources.size());
  auto getPair = [&](size_t row) {
    return sources[row] / held * devices + row / block;
  };
  std::vector<int32_t> counts(devices * devices), slots;
  for (size_t row : llvm::seq(sources.size()))
    slots.push_back(counts[getPair(row)]++);
  int64_t most = *llvm::max_element(counts);
  std::vector<int32_t> sent(devices * devices * most), kept(devices * block);
  for (auto [row, source, slot] : llvm::enumerate(sources, slots)) {
    sent[getPair(row) * most + slot] = source % held;
    kept[row] = source / held * most + slot;
  }

  const Mesh &mesh = collectives.getMesh();
  Value rows = takeRows(b, mesh, local, dim, axes, sent);
  Shape flat(getShape(rows)), before = flat;
  before[dim] = most;
  before.insert(before.begin() + dim, {1, devices});
  Exchange::Source source{before};
  for (int64_t size : before)
    source.routes.push_back({size});
  source.routes[dim] = {devices, axes, {}};
  source.routes[dim + 1] = {devices, {}, axes};
  Shape after = before;
  std::swap(after[dim], after[dim + 1]);
  rows = collectives.buildExchange(b, {{source}, after},
                                   buildReshape(b, rows, before), Value());
  return takeRows(b, mesh, buildReshape(b, rows, flat), dim, axes, kept);
}

namespace {
/// An argument or a result, as the plan has it and as its caller does.
struct Port {
  Port(DictionaryAttr attrs, const Mesh &mesh, bool needsEvenShards)
      : order(attrs.getAs<OrderAttr>(kOrderAttr)),
        type(cast<RankedTensorType>(
            attrs.getAs<TypeAttr>(kGlobalAttr).getValue())),
        planned(mesh.resolve(attrs.getAs<ShardingAttr>(kShardingAttr),
                             type.getRank())) {
    Shape shape(type.getShape());
    if (order)
      shape[order.getDim()] = order.getNumRows();
    type = type.clone(shape);
    given = needsEvenShards ? mesh.getEvenPart(planned, shape) : planned;
  }

  DictionaryAttr describe(DictionaryAttr attrs, const Mesh &mesh) const {
    NamedAttrList list(attrs);
    list.erase(kOrderAttr);
    list.set(kGlobalAttr, TypeAttr::get(type));
    list.set(kShardingAttr, mesh.getAttr(given));
    return list.getDictionary(attrs.getContext());
  }

  OrderAttr order;
  /// The caller's.
  RankedTensorType type;
  Sharding planned, given;
};
} // namespace

/// Gives a reason to the collectives that `b` has built since `previous`.
static void explainSince(Operation *previous, At &b, const Port &port) {
  StringAttr reason = b.getStringAttr(
      port.order ? "The caller has the rows in their original order."
                 : "XLA takes and returns only even shards over whole axes.");
  Block::iterator first =
      previous ? std::next(previous->getIterator()) : b.getBlock()->begin();
  for (Operation &op : llvm::make_range(first, b.getInsertionPoint()))
    if (isa<CollectiveOpInterface>(op))
      op.setDiscardableAttr(kReasonAttr, reason);
}

static void adaptBoundary(func::FuncOp function, Resharder &resharder,
                          bool needsEvenShards) {
  const Mesh &mesh = resharder.getMesh();
  CollectiveBuilder collectives(resharder);
  Block &body = function.front();
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);

  for (auto [argument, attrs] : llvm::zip(body.getArguments(), arguments)) {
    Port port(attrs, mesh, needsEvenShards);
    attrs = port.describe(attrs, mesh);
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(port.given.getLocalType(port.type));
    At b = At::atBlockBegin(argument.getLoc(), &body);
    Value local = collectives.buildReshard(b, argument, port.type, port.given,
                                           port.planned);
    if (OrderAttr order = port.order)
      local =
          moveRows(b, collectives, local, order.getDim(),
                   port.planned.dims[order.getDim()], getRowAtEachPlace(order));
    explainSince(nullptr, b, port);
    for (OpOperand *use : uses)
      use->set(local);
  }

  Operation *end = body.getTerminator();
  for (auto [use, attrs] : llvm::zip(end->getOpOperands(), results)) {
    Port port(attrs, mesh, needsEvenShards);
    attrs = port.describe(attrs, mesh);
    At b(use.get().getLoc(), end);
    Operation *previous = end->getPrevNode();
    Value local = use.get();
    if (OrderAttr order = port.order)
      local =
          moveRows(b, collectives, local, order.getDim(),
                   port.planned.dims[order.getDim()], getPlaceOfEachRow(order));
    use.set(collectives.buildReshard(b, local, port.type, port.planned,
                                     port.given));
    explainSince(previous, b, port);
  }

  function.setFunctionType(FunctionType::get(
      function.getContext(), body.getArgumentTypes(), end->getOperandTypes()));
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(results);
}

LogicalResult spmd::undoOrders(func::FuncOp function, Resharder &resharder) {
  SmallVector<DictionaryAttr> attrs;
  function.getAllArgAttrs(attrs);
  function.getAllResultAttrs(attrs);
  if (llvm::none_of(
          attrs, [](DictionaryAttr all) { return all.contains(kOrderAttr); }))
    return success();
  if (failed(verifyBoundaryHas(function, kGlobalAttr)) ||
      failed(verifyBoundaryHas(function, kShardingAttr)))
    return failure();
  adaptBoundary(function, resharder, /*needsEvenShards=*/false);
  return success();
}

void spmd::evenOutBoundary(func::FuncOp function, Resharder &resharder) {
  adaptBoundary(function, resharder, /*needsEvenShards=*/true);
}
