//===- Exchange.cpp - The geometry of an exchange -------------------------===//

#include "Spmd/Dialect/Exchange.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SmallBitVector.h"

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
    size_t first = pieces.size();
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
      // Most receivers get as many as the first.
      if (device == receivers.front())
        pieces.reserve(first + (pieces.size() - first) * receivers.size());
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

Traffic::Scope Traffic::getScopeForPrice(const Mesh &mesh) {
  constexpr int64_t kMaxListedDevices = 64;
  return mesh.getNumDevices() <= kMaxListedDevices ? AllGroups : FirstGroup;
}

Traffic::Traffic(const Exchange &exchange, const Mesh &mesh, Scope scope)
    : pieces(getPieces(
          exchange,
          (scope == AllGroups ? mesh.getAxes() : getMovingAxes(exchange, mesh))
              .getGroup())) {
  using Pair = std::pair<int64_t, int64_t>;
  struct Link {
    Pair pair;
    int64_t shift, volume = 0;
    unsigned round = 0;
  };
  int64_t devices = mesh.getNumDevices();
  std::vector<Link> links;
  DenseMap<int64_t, unsigned> numbers(pieces.size());
  auto getLink = [&](const Piece &piece) -> Link & {
    auto [number, isNew] = numbers.try_emplace(
        piece.sender * devices + piece.receiver, links.size());
    if (isNew)
      links.push_back({{piece.sender, piece.receiver},
                       (piece.receiver - piece.sender + devices) % devices});
    return links[number->second];
  };
  auto sent = llvm::make_filter_range(pieces, [](const Piece &piece) {
    return piece.sender != piece.receiver;
  });
  for (const Piece &piece : sent)
    getLink(piece).volume += llvm::product_of(piece.sizes);

  // Colour the links greedily. Those of one shift go together, which for halos
  // gives a round a side.
  auto byVolume = llvm::to_vector(llvm::make_pointer_range(links));
  llvm::stable_sort(byVolume, [](const Link *a, const Link *b) {
    return std::tie(b->volume, a->shift) < std::tie(a->volume, b->shift);
  });
  auto distance = [&](Pair pair) {
    for (Axis axis : mesh.getAxes())
      if (int64_t digits =
              axis.getCoordinate(pair.first) ^ axis.getCoordinate(pair.second))
        return axis.stride * int64_t(llvm::bit_floor(uint64_t(digits)));
    return int64_t(0);
  };
  // For each device, the rounds in which it is busy.
  std::vector<llvm::SmallBitVector> sending(devices), receiving(devices);
  for (Link *link : byVolume) {
    llvm::SmallBitVector &sender = sending[link->pair.first],
                         &receiver = receiving[link->pair.second];
    sender.resize(rounds.size() + 1);
    receiver.resize(rounds.size() + 1);
    link->round = (sender | receiver).find_first_unset();
    sender.set(link->round);
    receiver.set(link->round);
    if (link->round == rounds.size())
      rounds.push_back({link->volume, link->pair});
    if (distance(link->pair) > distance(rounds[link->round].farthest))
      rounds[link->round].farthest = link->pair;
  }
  for (Piece &piece : sent)
    piece.round = getLink(piece).round;
  auto pairs = llvm::map_to_vector(links, std::mem_fn(&Link::pair));
  for (Axis axis : mesh.getAxes())
    group.append(getCrossedPart(axis, pairs));
}
