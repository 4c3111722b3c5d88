//===- Exchange.cpp - The geometry of an exchange -------------------------===//

#include "Spmd/Dialect/Exchange.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::spmd;

Exchange Exchange::get(ExchangeOpInterface op, const Mesh &mesh) {
  Exchange exchange{{}, Shape(getShape(op.getDest()))};
  for (auto [value, routes] :
       llvm::zip(op.getSources(), op.getRoutes().getAsRange<ArrayAttr>())) {
    Source &source = exchange.sources.emplace_back();
    source.localShape = Shape(getShape(value));
    for (auto route : routes.getAsRange<RouteAttr>())
      source.routes.push_back({route.getCount(), mesh.resolve(route.getFrom()),
                               mesh.resolve(route.getTo()),
                               route.getFromStart(), route.getFromStep(),
                               route.getToStart(), route.getToStep(),
                               route.getAdvance()});
  }
  return exchange;
}

ArrayAttr Exchange::getRoutesAttr(const Mesh &mesh) const {
  MLIRContext *context = mesh.getSymbol().getContext();
  SmallVector<Attribute> all;
  for (const Source &source : sources) {
    SmallVector<Attribute> attrs;
    for (auto [route, size] : llvm::zip(source.routes, localShape))
      attrs.push_back(
          RouteAttr::get(context, route.count, mesh.getAttr(route.from),
                         mesh.getAttr(route.to), route.fromStart,
                         route.fromStep, route.toStart, route.toStep,
                         route.advance == size ? 0 : route.advance));
    all.push_back(ArrayAttr::get(context, attrs));
  }
  return ArrayAttr::get(context, all);
}

std::pair<Axes, Axes> spmd::getTradedAxes(ArrayRef<Axes> fromDims,
                                          ArrayRef<Axes> toDims) {
  Axes from, to;
  for (auto [source, target] : llvm::zip(fromDims, toDims)) {
    if (source.getSize() != target.getSize())
      return {};
    from.append(source);
    to.append(target);
  }
  Axes leaving = from.without(to).sorted(), joining = to.without(from).sorted();
  if (leaving.getSize() != joining.getSize())
    return {};
  return {leaving, joining};
}

namespace {
/// The part of one dimension that a receiver gets from one block.
struct Span {
  int64_t block, size, fromStart, toStart;
};
} // namespace

static SmallVector<Span> getSpans(const Route &route, int64_t fromSize,
                                  int64_t toSize, int64_t coordinate) {
  int64_t origin = coordinate * (route.advance ? route.advance : toSize);
  auto firstReaching = [&](int64_t index) {
    return std::clamp<int64_t>(
        llvm::divideCeilSigned(index - route.toStart, route.toStep), 0,
        route.count);
  };
  SmallVector<Span> spans;
  for (int64_t t = firstReaching(origin), end = firstReaching(origin + toSize);
       t < end; t += spans.back().size) {
    int64_t index = route.fromStart + t * route.fromStep;
    int64_t start = index % fromSize;
    int64_t room = route.fromStep > 0 ? fromSize - 1 - start : start;
    spans.push_back({index / fromSize,
                     std::min(end - t, room / std::abs(route.fromStep) + 1),
                     start, route.toStart + t * route.toStep - origin});
  }
  return spans;
}

/// Adds a piece for each combination of spans from dimension `dim` on.
static void addPieces(ArrayRef<Route> routes, ArrayRef<SmallVector<Span>> spans,
                      size_t dim, Piece &piece, std::vector<Piece> &pieces) {
  if (dim == routes.size()) {
    pieces.push_back(piece);
    return;
  }
  for (const Span &span : spans[dim]) {
    piece.sender = routes[dim].from.withCoordinate(piece.sender, span.block);
    piece.sizes[dim] = span.size;
    piece.fromStarts[dim] = span.fromStart;
    piece.toStarts[dim] = span.toStart;
    addPieces(routes, spans, dim + 1, piece, pieces);
  }
}

/// The axes of `mesh` along which elements may change places.
static Axes getMovingAxes(const Exchange &exchange, const Mesh &mesh) {
  Axes moving;
  for (Axis axis : mesh.getAxes())
    for (const Exchange::Source &source : exchange.sources)
      for (auto [route, fromSize, toSize] :
           llvm::zip(source.routes, source.localShape, exchange.localShape)) {
        bool stays = route.from == route.to && fromSize == toSize &&
                     route.fromStart == 0 && route.toStart == 0 &&
                     route.fromStep == 1 && route.toStep == 1 &&
                     (route.advance == 0 || route.advance == toSize);
        if (!stays && !moving.overlaps(axis) &&
            (route.from.overlaps(axis) || route.to.overlaps(axis)))
          moving.append(axis);
      }
  return moving;
}

static std::vector<Piece> getPieces(const Exchange &exchange,
                                    ArrayRef<int64_t> receivers) {
  std::vector<Piece> pieces;
  for (auto [index, source] : llvm::enumerate(exchange.sources)) {
    SmallVector<Axes> from, to;
    for (const Route &route : source.routes) {
      from.push_back(route.from);
      to.push_back(route.to);
    }
    auto [leaving, joining] = getTradedAxes(from, to);
    for (int64_t device : receivers) {
      SmallVector<SmallVector<Span>> spans;
      for (auto [route, fromSize, toSize] :
           llvm::zip(source.routes, source.localShape, exchange.localShape))
        spans.push_back(
            getSpans(route, fromSize, toSize, route.to.getCoordinate(device)));
      SmallVector<int64_t, 4> zeros(spans.size());
      Piece piece{joining.withCoordinate(device, leaving.getCoordinate(device)),
                  device,
                  unsigned(index),
                  zeros,
                  zeros,
                  zeros};
      addPieces(source.routes, spans, 0, piece, pieces);
    }
  }
  return pieces;
}

/// The smallest part of `axis` that holds every difference between the two
/// devices of a pair.
static Axis getCrossedPart(Axis axis,
                           ArrayRef<std::pair<int64_t, int64_t>> pairs) {
  auto isCrossed = [&](Axis part) {
    return llvm::any_of(pairs, [&](std::pair<int64_t, int64_t> pair) {
      return part.getCoordinate(pair.first) != part.getCoordinate(pair.second);
    });
  };
  for (int32_t factor = 2; factor <= axis.size; ++factor) {
    while (axis.size % factor == 0 && !isCrossed(axis.split(factor).first))
      axis = axis.split(factor).second;
    while (axis.size % factor == 0 &&
           !isCrossed(axis.split(axis.size / factor).second))
      axis = axis.split(axis.size / factor).first;
  }
  return axis;
}

Traffic::Traffic(const Exchange &exchange, const Mesh &mesh, Scope scope)
    : pieces(getPieces(
          exchange,
          (scope == AllGroups ? mesh.getAxes() : getMovingAxes(exchange, mesh))
              .getGroup())) {
  using Pair = std::pair<int64_t, int64_t>;
  llvm::MapVector<Pair, int64_t> volumes;
  for (const Piece &piece : pieces)
    if (piece.sender != piece.receiver)
      volumes[{piece.sender, piece.receiver}] += llvm::product_of(piece.sizes);

  // Colour the pairs greedily. Those of one shift go together, which for halos
  // gives a round a side.
  int64_t devices = mesh.getNumDevices();
  auto byVolume = volumes.takeVector();
  llvm::stable_sort(byVolume, [&](const auto &a, const auto &b) {
    auto getShift = [&](Pair pair) {
      return (pair.second - pair.first + devices) % devices;
    };
    return a.second != b.second ? a.second > b.second
                                : getShift(a.first) < getShift(b.first);
  });
  auto distance = [&](Pair pair) {
    for (Axis axis : mesh.getAxes())
      if (int64_t digits =
              axis.getCoordinate(pair.first) ^ axis.getCoordinate(pair.second))
        return axis.stride * int64_t(llvm::bit_floor(uint64_t(digits)));
    return int64_t(0);
  };
  // Pairs of a round and a device.
  DenseSet<Pair> sending, receiving;
  DenseMap<Pair, unsigned> roundOf;
  // For each device, the first rounds in which it is free to send and receive.
  SmallVector<unsigned> canSend(devices), canReceive(devices);
  auto skipBusy = [](unsigned &round, const DenseSet<Pair> &busy,
                     int64_t device) {
    while (busy.contains({round, device}))
      ++round;
    return round;
  };
  for (auto [pair, volume] : byVolume) {
    unsigned round =
        std::max(skipBusy(canSend[pair.first], sending, pair.first),
                 skipBusy(canReceive[pair.second], receiving, pair.second));
    while (sending.contains({round, pair.first}) ||
           receiving.contains({round, pair.second}))
      ++round;
    if (round == rounds.size())
      rounds.push_back({volume, pair});
    sending.insert({round, pair.first});
    receiving.insert({round, pair.second});
    if (distance(pair) > distance(rounds[round].farthest))
      rounds[round].farthest = pair;
    roundOf[pair] = round;
  }
  for (Piece &piece : pieces)
    piece.round = roundOf.lookup({piece.sender, piece.receiver});
  auto pairs = llvm::to_vector(llvm::make_first_range(byVolume));
  for (Axis axis : mesh.getAxes())
    group.append(getCrossedPart(axis, pairs));
}
