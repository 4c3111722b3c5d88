//===- Collectives.cpp - Emit the ops that move data ----------------------===//

#include "Collectives.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

Value CollectiveBuilder::create(ImplicitLocOpBuilder &b, CollectiveKind kind,
                                const Exchange &exchange, ValueRange sources,
                                Value dest) {
  if (!dest)
    dest = buildEmpty(b, exchange.localShape, getElementTypeOrSelf(sources[0]));
  ArrayAttr routes = exchange.getRoutesAttr(mesh);
  if (kind == CollectiveKind::AllToAll)
    return AllToAllOp::create(b, dest, sources, mesh.getSymbol(), routes,
                              UnitAttr());
  return CollectivePermuteOp::create(b, dest, sources, mesh.getSymbol(), routes,
                                     UnitAttr());
}

/// The axes that each dimension of `fine` has beyond those of `coarse`.
static SmallVector<Axes> getExtraAxes(const Sharding &coarse,
                                      const Sharding &fine) {
  SmallVector<Axes> extra;
  for (auto [outer, inner] : llvm::zip(coarse.dims, fine.dims))
    extra.push_back(*inner.dropPrefix(outer));
  return extra;
}

/// The type of all the blocks like `block` over `dims`, side by side.
static RankedTensorType getTiledType(RankedTensorType block,
                                     ArrayRef<Axes> dims) {
  Shape shape(block.getShape());
  for (auto [size, axes] : llvm::zip(shape, dims))
    size *= axes.getSize();
  return block.clone(shape);
}

Value CollectiveBuilder::buildEdge(ImplicitLocOpBuilder &b, Value local,
                                   RankedTensorType type, const Sharding &from,
                                   const ReshardEdge &edge) {
  const Sharding &to = edge.result;
  RankedTensorType resultType = to.getLocalType(type);
  FlatSymbolRefAttr symbol = mesh.getSymbol();
  if (!edge.call)
    return SliceOp::create(b, resultType, local, symbol,
                           mesh.getAttr(getExtraAxes(from, to)));
  auto combiner = CombinerAttr::get(b.getContext(), from.combiner);
  switch (edge.call->kind) {
  case CollectiveKind::AllReduce:
    return AllReduceOp::create(b, local, symbol, mesh.getAttr(edge.call->group),
                               combiner, UnitAttr());
  case CollectiveKind::AllGather: {
    SmallVector<Axes> dims = getExtraAxes(to, from);
    Value tiles =
        AllGatherOp::create(b, getTiledType(from.getLocalType(type), dims),
                            local, symbol, mesh.getAttr(dims), UnitAttr());
    return buildExtractSlice(b, tiles, resultType.getShape());
  }
  case CollectiveKind::ReduceScatter: {
    SmallVector<Axes> dims = getExtraAxes(from, to);
    RankedTensorType padded = getTiledType(resultType, dims);
    if (padded != local.getType())
      local = buildInsertSlice(
          b, local, buildEmpty(b, padded.getShape(), type.getElementType()));
    return ReduceScatterOp::create(b, resultType, local, symbol,
                                   mesh.getAttr(dims), combiner, UnitAttr());
  }
  default:
    Exchange::Source source{Shape(getShape(local))};
    for (auto [size, a, c] : llvm::zip(type.getShape(), from.dims, to.dims))
      source.routes.push_back({size, a, c});
    return create(b, edge.call->kind, {{source}, Shape(resultType.getShape())},
                  local, Value());
  }
}

Value CollectiveBuilder::buildPartial(ImplicitLocOpBuilder &b, Value local,
                                      const Axes &axes, Combiner combiner) {
  // The maximum of equal terms is that term, and a sum of zeros is zero.
  if (axes.empty() || combiner == Combiner::Max || combiner == Combiner::Min ||
      (combiner == Combiner::Sum && isZeroSplat(local)))
    return local;
  Type type = getElementTypeOrSelf(local);
  return buildElementwise(
      b, getShape(local), type, {local},
      [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        Value self = CoordinateOp::create(at, at.getIndexType(),
                                          mesh.getSymbol(), mesh.getAttr(axes));
        Value isFirst =
            arith::CmpIOp::create(at, arith::CmpIPredicate::eq, self,
                                  buildNumber(at, at.getIndexType(), 0));
        return arith::SelectOp::create(
            at, isFirst, x[0],
            arith::ConstantOp::create(at, getNeutralValue(combiner, type)));
      });
}

Value CollectiveBuilder::buildReshard(ImplicitLocOpBuilder &b, Value local,
                                      RankedTensorType type,
                                      const Sharding &from,
                                      const Sharding &to) {
  if (from == to)
    return local;
  if (type.getNumElements() == 0)
    return buildEmpty(b, to.getLocalShape(type.getShape()),
                      type.getElementType());
  Sharding current = from;
  for (const ReshardEdge &edge : resharder.findPath(type, from, to)) {
    local = buildEdge(b, local, type, current, edge);
    current = edge.result;
  }
  return buildPartial(b, local, to.partial.without(current.partial),
                      to.combiner);
}

Value CollectiveBuilder::buildExchange(ImplicitLocOpBuilder &b,
                                       Exchange exchange, ValueRange given,
                                       Value dest) {
  SmallVector<Value> sources(given);
  // What was sliced only to be moved is at hand wherever it is needed.
  for (auto [value, source] : llvm::zip(sources, exchange.sources)) {
    auto slice = value.getDefiningOp<SliceOp>();
    if (!slice ||
        !llvm::all_of(llvm::zip(mesh.resolve(slice.getDims()), source.routes),
                      [](const auto &pair) {
                        const auto &[axes, route] = pair;
                        return axes.empty() || axes == route.from;
                      }))
      continue;
    value = slice.getInput();
    source.localShape = Shape(getShape(value));
    for (auto [axes, route] :
         llvm::zip(mesh.resolve(slice.getDims()), source.routes))
      if (!axes.empty())
        route.from = {};
  }

  return create(b, getPrice(exchange, getElementTypeOrSelf(sources[0])).kind,
                exchange, sources, dest);
}

CollectiveBuilder::Price CollectiveBuilder::getPrice(const Exchange &exchange,
                                                     Type element) {
  auto sources = llvm::map_to_vector(
      exchange.sources, [&](const Exchange::Source &source) -> Type {
        return RankedTensorType::get(source.localShape, element);
      });
  auto [known, isNew] = prices.try_emplace(
      {exchange.getRoutesAttr(mesh),
       FunctionType::get(element.getContext(), sources,
                         RankedTensorType::get(exchange.localShape, element))});
  Price &price = known->second;
  if (!isNew)
    return price;
  const Cluster &cluster = resharder.getCluster();
  Traffic traffic(exchange, mesh, Traffic::getScopeForPrice(mesh));
  for (const Call &call : chooseCalls(traffic, getByteWidth(element), cluster))
    price = {call.kind, price.seconds + cluster.getSeconds(call)};
  return price;
}
