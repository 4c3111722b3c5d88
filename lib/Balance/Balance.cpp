//===- Balance.cpp - Even out the lookups in a table ----------------------===//

#include "Reorder.h"
#include "Spmd/Dialect/Order.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

static LogicalResult verifyArgument(func::FuncOp function, int64_t argument) {
  Location loc = function.getLoc();
  if (function->hasAttr(kPlannedAttr) || function->hasAttr(kPerDeviceAttr))
    return emitError(loc, "the program has its plan already; balancing comes "
                          "before the pipeline");
  if (argument < 0 || argument >= function.getNumArguments())
    return emitError(loc) << "there is no argument " << argument << "; @"
                          << function.getName() << " takes "
                          << function.getNumArguments() << ", counted from 0";
  if (function.getArgAttr(argument, kLoadAttr))
    return emitError(loc) << "argument " << argument << " is balanced already; "
                          << "start from the program as it was before";
  return success();
}

/// The sharding that the user gave an argument, or that spreads to it.
static Sharding getSharding(const Graph &graph, int64_t argument) {
  const Graph::Node &node = graph.nodes[graph.arguments[argument]];
  return propagateToFixedPoint(graph)[node.outputs[0]];
}

FailureOr<ShardedTable> ShardedTable::find(func::FuncOp function,
                                           int64_t argument) {
  if (failed(verifyArgument(function, argument)))
    return failure();
  Mesh mesh = Mesh::of(function);
  FailureOr<std::unique_ptr<Graph>> graph = Graph::build(function, mesh);
  if (failed(graph))
    return failure();
  ShardedTable table{function.getArgument(argument)};
  if (function.getArgAttr(argument, kOrderAttr)) {
    emitRemark(function.getLoc())
        << "argument " << argument << " has its order "
        << "already, from a table that it follows";
    return table;
  }
  Sharding sharding = getSharding(**graph, argument);
  if (sharding.getSplitAxes().empty())
    return emitError(function.getLoc())
           << "argument " << argument << " is not sharded; annotate the table, "
           << "as with #spmd.row or a PartitionSpec";

  bool isLookedUp = false;
  for (auto [dim, axes] : llvm::enumerate(sharding.dims)) {
    SmallVector<IndexUse> lookups =
        Followers(**graph, argument, dim).getLookups();
    isLookedUp |= !lookups.empty();
    if (!axes.empty() && table.lookups.empty())
      table = {table.argument, unsigned(dim), axes, lookups};
  }
  if (table.lookups.empty())
    emitRemark(function.getLoc())
        << "there is nothing to gain by balancing argument " << argument << ": "
        << (isLookedUp ? "it is not split along the dimension that is looked "
                         "up, so every rank does the same work"
                       : "nothing looks it up by index, and a dense product "
                         "costs the same whatever its values");
  return table;
}

/// A shard is as fast as the slowest device that holds it.
static std::vector<double> getSpeeds(const Axes &axes, const Mesh &mesh,
                                     const Cluster &cluster) {
  std::vector<double> speeds(axes.getSize(), INFINITY);
  for (int64_t device : llvm::seq(mesh.getNumDevices())) {
    double &speed = speeds[axes.getCoordinate(device)];
    speed = std::min(speed, cluster.getRelativeSpeed(device));
  }
  return speeds;
}

static LoadAttr getLoad(const Placement &placement, const Axes &axes,
                        const Mesh &mesh) {
  AxesAttr attr = mesh.getAttr(axes);
  auto byDevice = [&](ArrayRef<double> shares) {
    SmallVector<float> all;
    for (int64_t device : llvm::seq(mesh.getNumDevices()))
      all.push_back(std::min(float(shares[axes.getCoordinate(device)]), 1.0F));
    return DenseF32ArrayAttr::get(attr.getContext(), all);
  };
  return LoadAttr::get(attr.getContext(), attr, byDevice(placement.before),
                       byDevice(placement.after));
}

/// The order is even for one split alone, so an argument or result with `attrs`
/// that has it takes that split, unless the user has said otherwise.
static void pinSplit(DictionaryAttr &attrs, Type type, ElementsAttr places,
                     const Axes &axes, const Mesh &mesh) {
  auto order = attrs.getAs<OrderAttr>(kOrderAttr);
  if (!order || order.getPlaces() != places)
    return;
  int64_t rank = cast<RankedTensorType>(type).getRank();
  auto old = attrs.getAs<ShardingAttr>(kShardingAttr);
  SmallVector<AxesAttr> dims(rank, mesh.getAttr(Axes(), /*open=*/true));
  if (old) {
    dims = old.getDims(rank);
    Sharding others = mesh.resolve(old, rank);
    Axes own = std::exchange(others.dims[order.getDim()], {});
    if (!dims[order.getDim()].getOpen() || !axes.dropPrefix(own) ||
        !others.partial.empty() || !old.getReplicated().empty() ||
        others.getSplitAxes().overlaps(axes))
      return;
  }
  dims[order.getDim()] = mesh.getAttr(axes);
  NamedAttrList list(attrs);
  list.set(kShardingAttr,
           ShardingAttr::get(type.getContext(), mesh.getSymbol(), dims,
                             /*anyRank=*/false, {}, Combiner::Sum, {}));
  attrs = list.getDictionary(type.getContext());
}

static void pinSplits(func::FuncOp function, ElementsAttr places,
                      const Axes &axes, const Mesh &mesh) {
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  // A tied pair has one sharding, which the user may have put on either.
  llvm::BitVector isTied(results.size());
  for (auto [i, attrs] : llvm::enumerate(arguments)) {
    std::optional<unsigned> tied = getTiedResult(function, i);
    if (tied)
      isTied.set(*tied);
    if (!tied || !results[*tied].contains(kShardingAttr))
      pinSplit(attrs, function.getArgumentTypes()[i], places, axes, mesh);
  }
  for (auto [i, attrs] : llvm::enumerate(results))
    if (!isTied[i])
      pinSplit(attrs, function.getResultTypes()[i], places, axes, mesh);
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(results);
}

LogicalResult spmd::balance(const ShardedTable &table, ArrayRef<double> counts,
                            const Cluster &cluster) {
  auto function = cast<func::FuncOp>(table.argument.getOwner()->getParentOp());
  unsigned number = table.argument.getArgNumber();
  Mesh mesh = Mesh::of(function);
  FailureOr<std::unique_ptr<Graph>> graph = Graph::build(function, mesh);
  if (failed(graph))
    return failure();
  Placement placement(counts, getSpeeds(table.axes, mesh, cluster));
  if (table.getNumRows() + (table.axes.getSize() - 1) * placement.numHot >
      kMaxPlaces)
    return emitError(function.getLoc())
           << "with the copies of its hot rows, argument " << number
           << " passes the limit of " << kMaxPlaces << " rows";

  Remapper remapper(function, placement);
  LoadAttr load = getLoad(placement, table.axes, mesh);
  if (failed(reorder(Followers(**graph, number, table.dim), remapper, load)))
    return failure();
  function.setArgAttr(number, kLoadAttr, load);
  pinSplits(function, remapper.getOrder(table.dim).getPlaces(), table.axes,
            mesh);
  return success();
}
