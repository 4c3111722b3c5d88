//===- SpmdDeviceOps.cpp - Checks of per-device ops -----------------------===//

#include "Spmd/Dialect/Exchange.h"
#include "Verifiers.h"

using namespace mlir;
using namespace mlir::spmd;

StringRef spmd::getName(CollectiveKind kind) {
  static constexpr StringLiteral names[] = {"all_reduce", "all_gather",
                                            "reduce_scatter", "all_to_all",
                                            "collective_permute"};
  return names[int(kind)];
}

Axes AllReduceOp::getGroup(const Mesh &mesh) {
  return mesh.resolve(getAxes()).sorted();
}

Axes AllGatherOp::getGroup(const Mesh &mesh) {
  return Sharding{mesh.resolve(getDims())}.getSplitAxes().sorted();
}

Axes ReduceScatterOp::getGroup(const Mesh &mesh) {
  return Sharding{mesh.resolve(getDims())}.getSplitAxes().sorted();
}

Axes AllToAllOp::getGroup(const Mesh &mesh) {
  if (std::optional<RegularExchange> regular = RegularExchange::of(*this, mesh))
    return regular->group;
  return Traffic(Exchange::get(*this, mesh), mesh).group.sorted();
}

Axes CollectivePermuteOp::getGroup(const Mesh &mesh) {
  return Traffic(Exchange::get(*this, mesh), mesh).group.sorted();
}

Axes RaggedAllToAllOp::getGroup(const Mesh &mesh) {
  return mesh.resolve(getAxes()).sorted();
}

static LogicalResult verifyClosed(Operation *op, ArrayRef<AxesAttr> lists) {
  if (llvm::any_of(lists, [](AxesAttr axes) { return axes.getOpen(); }))
    return op->emitOpError(
        "has a '?' among its axes; only a sharding can be open");
  return success();
}

LogicalResult spmd::verifyGroup(Operation *op, FlatSymbolRefAttr symbol,
                                AxesAttr axes) {
  auto emitError = [&] { return op->emitOpError(); };
  FailureOr<Mesh> mesh = lookupMesh(op, symbol, emitError);
  if (failed(mesh) || failed(verifyClosed(op, axes)))
    return failure();
  SmallVector<std::string> places(axes.getAxes().size(), "the group");
  return mesh->verify(axes.getAxes(), places, emitError);
}

LogicalResult CoordinateOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroup(*this, getMeshAttr(), getAxes());
}

LogicalResult AllReduceOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroup(*this, getMeshAttr(), getAxes());
}

static LogicalResult verifyRanks(Operation *op, size_t dims,
                                 RankedTensorType input,
                                 RankedTensorType result) {
  if (input.getElementType() != result.getElementType())
    return op->emitOpError("cannot change the element type from ")
           << input.getElementType() << " to " << result.getElementType();
  if (int64_t(dims) != input.getRank() || int64_t(dims) != result.getRank())
    return op->emitOpError("describes ")
           << dims << " dimensions, but its input has rank " << input.getRank()
           << " and its result rank " << result.getRank();
  return success();
}

/// Checks that `block` is what the axes of `op` make of `whole`.
template <typename OpT>
static LogicalResult verifyBlocks(OpT op, RankedTensorType whole,
                                  RankedTensorType block, bool mayPad) {
  auto emitError = [&] { return op.emitOpError(); };
  auto dims = llvm::to_vector(op.getDims().template getAsRange<AxesAttr>());
  FailureOr<Mesh> mesh = lookupMesh(op, op.getMeshAttr(), emitError);
  if (failed(mesh) || failed(verifyClosed(op, dims)) ||
      failed(verifyAxes(*mesh, dims, emitError)) ||
      failed(
          verifyRanks(op, dims.size(), op.getInput().getType(), op.getType())))
    return failure();
  for (auto [i, dim] : llvm::enumerate(dims)) {
    Axes axes = mesh->resolve(dim);
    int64_t size = whole.getDimSize(i);
    if (!mayPad && size % axes.getSize() != 0)
      return emitError() << "dimension " << i << " has size " << size
                         << "; expected a multiple of " << axes.getSize()
                         << ", the size of " << mesh->str(axes);
    if (block.getDimSize(i) != axes.getBlockSize(size))
      return emitError() << "dimension " << i << " has blocks of "
                         << block.getDimSize(i) << "; expected "
                         << axes.getBlockSize(size) << ", which is " << size
                         << " split over " << mesh->str(axes);
  }
  return success();
}

LogicalResult SliceOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyBlocks(*this, getInput().getType(), getType(), /*mayPad=*/true);
}

LogicalResult AllGatherOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyBlocks(*this, getType(), getInput().getType(), /*mayPad=*/false);
}

LogicalResult ReduceScatterOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyBlocks(*this, getInput().getType(), getType(), /*mayPad=*/false);
}

/// Whether `count` steps from `start` stay within [0, limit).
static bool staysWithin(int64_t start, int64_t step, int64_t count,
                        int64_t limit) {
  __int128 last = start + __int128(step) * (count - 1);
  return count == 0 ||
         (start >= 0 && start < limit && last >= 0 && last < limit);
}

static LogicalResult verifyExchange(ExchangeOpInterface op,
                                    FlatSymbolRefAttr symbol) {
  auto emitError = [&] { return op->emitOpError(); };
  FailureOr<Mesh> mesh = lookupMesh(op, symbol, emitError);
  if (failed(mesh))
    return failure();
  if (op.getSources().empty() ||
      op.getRoutes().size() != op.getSources().size())
    return emitError() << "has " << op.getSources().size()
                       << " sources, but routes for " << op.getRoutes().size();
  for (auto [source, routes] :
       llvm::zip(op.getSources(), op.getRoutes().getAsRange<ArrayAttr>())) {
    SmallVector<AxesAttr> from, to;
    for (auto route : routes.getAsRange<RouteAttr>()) {
      from.push_back(route.getFrom());
      to.push_back(route.getTo());
    }
    auto type = cast<RankedTensorType>(source.getType());
    if (failed(verifyRanks(op, routes.size(), type, op.getDest().getType())) ||
        failed(verifyClosed(op, from)) || failed(verifyClosed(op, to)) ||
        failed(verifyAxes(*mesh, from, emitError)) ||
        failed(verifyAxes(*mesh, to, emitError)))
      return failure();
    for (auto [i, route] : llvm::enumerate(routes.getAsRange<RouteAttr>())) {
      if (route.getCount() < 0 || route.getFromStep() == 0 ||
          route.getToStep() < 1 || route.getAdvance() < 0 ||
          route.getAdvance() > kMaxSize ||
          !staysWithin(route.getToStart(), route.getToStep(), route.getCount(),
                       kMaxSize))
        return emitError() << "dimension " << i << " has a route that stands "
                           << "still or leaves the result; expected 'fromStep' "
                           << "not zero, 'toStep' positive, and nothing else "
                           << "negative";
      int64_t size =
          type.getDimSize(i) * mesh->resolve(route.getFrom()).getSize();
      if (!staysWithin(route.getFromStart(), route.getFromStep(),
                       route.getCount(), size))
        return emitError() << "dimension " << i << " has a route that leaves "
                           << "the source; expected indices below " << size;
    }
  }
  return success();
}

LogicalResult AllToAllOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyExchange(*this, getMeshAttr());
}

LogicalResult CollectivePermuteOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyExchange(*this, getMeshAttr());
}

LogicalResult RaggedAllToAllOp::verifySymbolUses(SymbolTableCollection &) {
  if (failed(verifyGroup(*this, getMeshAttr(), getAxes())))
    return failure();
  Mesh mesh = *lookupMesh(*this, getMeshAttr(), [&] { return emitOpError(); });
  int64_t members = getGroup(mesh).getSize();
  if (getShape(getSends()) != ArrayRef<int64_t>{2, members})
    return emitOpError("has runs of ")
           << getSends().getType()
           << "; expected a start and an end for each of " << members
           << " members";
  RankedTensorType input = getInput().getType();
  if (input.getRank() == 0 || getType().getRank() == 0 ||
      input.getElementType() != getType().getElementType() ||
      input.getShape().drop_front() != getType().getShape().drop_front())
    return emitOpError(
        "expected its input and its result to have rows of one type");
  return success();
}
