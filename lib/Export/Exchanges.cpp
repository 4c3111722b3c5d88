//===- Exchanges.cpp - All-to-all and collective permute ------------------===//

#include "Exporter.h"
#include "Spmd/Dialect/Exchange.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;

/// Bounds the tables, which have an entry for each device and each of its
/// peers.
static constexpr int64_t kMaxTableEntries = 1 << 22;

/// An even reshard in which axes only move between dimensions needs no tables.
/// Returns null for any other exchange.
static Value exportRegular(Exporter &exporter, ExchangeOpInterface op,
                           const Exchange &exchange) {
  if (!RegularExchange::of(op, exporter.mesh))
    return {};
  // The source and the result, with a dimension for each axis that moves.
  Shape before, rest, blockShape;
  SmallVector<std::pair<Axis, int64_t>> joining;
  SmallVector<Axes> leaving;
  for (const Route &route : exchange.sources[0].routes) {
    std::optional<Axes> gained = route.to.dropPrefix(route.from),
                        lost = route.from.dropPrefix(route.to);
    int64_t parts = std::max(route.from.getSize(), route.to.getSize());
    if ((!gained && !lost) || route.count % parts != 0)
      return {};
    for (Axis axis : gained.value_or(Axes())) {
      joining.emplace_back(axis, before.size());
      before.push_back(axis.size);
    }
    leaving.push_back(lost.value_or(Axes()));
    rest.push_back(before.size());
    before.push_back(route.count / parts);
    blockShape.push_back(route.count / parts);
  }
  Axes group;
  Shape order, after, finalOrder;
  for (auto [dim, axes] : llvm::enumerate(leaving)) {
    for (Axis axis : axes) {
      const auto *match = llvm::find_if(
          joining, [&](const auto &entry) { return entry.first == axis; });
      if (match == joining.end())
        return {};
      group.append(axis);
      finalOrder.push_back(order.size());
      order.push_back(match->second);
      after.push_back(axis.size);
    }
    finalOrder.push_back(joining.size() + dim);
  }
  if (order.size() != joining.size())
    return {};

  HloBuilder &b = exporter.b;
  order.append(rest);
  after.append(blockShape);
  blockShape.insert(blockShape.begin(), group.getSize());
  Value blocks = b.reshape(exporter.get(op.getSources()[0]), before);
  blocks = buildAllToAll(
      exporter, b.reshape(b.transpose(blocks, order), blockShape), group);
  return b.reshape(b.transpose(b.reshape(blocks, after), finalOrder),
                   exchange.localShape);
}

namespace {
/// Pieces of which each device sends one at most, and receives one at most.
using Slot = SmallVector<const Piece *, 0>;

/// Moves the pieces of one source. Every device cuts out a box of one size,
/// that of the largest piece, and tables say where, and how much of it counts.
class Mover {
public:
  Mover(Exporter &exporter, Value source, const Exchange::Source &geometry);

  Value moveLocally(const Slot &slot, Value dest);
  Value permute(const Slot &slot, Value dest);
  /// `pieces` travel within groups over `group`.
  Value sendToAll(const Slot &pieces, const Axes &group, Value dest);

private:
  Value cut(const Slot &slot, ArrayRef<int64_t> box);
  Value paste(const Slot &slot, Value box, Value dest);

  Exporter &exporter;
  HloBuilder &b;
  int64_t devices;
  Value source;
  Shape fromSteps, toSteps;
};
} // namespace

Mover::Mover(Exporter &exporter, Value source, const Exchange::Source &geometry)
    : exporter(exporter), b(exporter.b), devices(exporter.mesh.getNumDevices()),
      source(source) {
  Shape reversed;
  for (auto [dim, route] : llvm::enumerate(geometry.routes)) {
    fromSteps.push_back(route.fromStep);
    toSteps.push_back(route.toStep);
    if (route.fromStep < 0)
      reversed.push_back(dim);
  }
  this->source = b.reverse(source, reversed);
}

static Shape getBox(const Slot &slot) {
  Shape box(slot.front()->sizes.size());
  for (const Piece *piece : slot)
    for (auto [most, size] : llvm::zip(box, piece->sizes))
      most = std::max(most, size);
  return box;
}

Value Mover::cut(const Slot &slot, ArrayRef<int64_t> box) {
  Shape room(getShape(source)), spans, steps;
  Values starts;
  for (auto [dim, size] : llvm::enumerate(getShape(source))) {
    auto getStart = [&](const Piece *piece) {
      return fromSteps[dim] < 0 ? size - 1 - piece->fromStarts[dim]
                                : piece->fromStarts[dim];
    };
    // What a device without a piece cuts out is never read.
    Shape byDevice(devices, slot.empty() ? 0 : getStart(slot.front()));
    for (const Piece *piece : slot)
      byDevice[piece->sender] = getStart(piece);
    steps.push_back(std::abs(fromSteps[dim]));
    spans.push_back((box[dim] - 1) * steps.back() + 1);
    room[dim] = std::max(size, *llvm::max_element(byDevice) + spans.back());
    starts.push_back(exporter.lookUp(byDevice));
  }
  return b.slice(b.dynamicSlice(b.grow(source, room), starts, spans), box, {},
                 steps);
}

Value Mover::paste(const Slot &slot, Value box, Value dest) {
  Shape shape(getShape(dest)), room = shape, spans;
  for (auto [size, step] : llvm::zip(getShape(box), toSteps))
    spans.push_back((size - 1) * step + 1);
  Value counts;
  auto require = [&](Value condition) {
    counts = counts ? b.apply("and", {counts, condition}) : condition;
  };
  if (std::ssize(slot) != devices) {
    Shape receives(devices);
    for (const Piece *piece : slot)
      receives[piece->receiver] = 1;
    require(b.compare("NE", exporter.lookUp(receives), 0));
  }
  Values starts;
  for (auto [dim, size] : llvm::enumerate(getShape(box))) {
    Shape byDevice(devices, slot.front()->toStarts[dim]), sizes(devices, size);
    for (const Piece *piece : slot) {
      byDevice[piece->receiver] = piece->toStarts[dim];
      sizes[piece->receiver] = piece->sizes[dim];
    }
    room[dim] = std::max(room[dim], *llvm::max_element(byDevice) + spans[dim]);
    starts.push_back(exporter.lookUp(byDevice));
    if (*llvm::min_element(sizes) != size)
      require(
          b.compare("LT", b.iota(spans, dim),
                    b.apply("multiply", exporter.lookUp(sizes), toSteps[dim])));
    if (spans[dim] != size)
      require(b.compare(
          "EQ", b.apply("remainder", b.iota(spans, dim), toSteps[dim]), 0));
  }
  box = b.pad(box, b.integer(box.getType(), 0), spans, {}, toSteps);
  dest = b.grow(dest, room);
  if (counts)
    box = b.select(counts, box, b.dynamicSlice(dest, starts, spans));
  return b.slice(b.dynamicUpdateSlice(dest, box, starts), shape);
}

Value Mover::moveLocally(const Slot &slot, Value dest) {
  return paste(slot, cut(slot, getBox(slot)), dest);
}

Value Mover::permute(const Slot &slot, Value dest) {
  Shape pairs, box = getBox(slot);
  for (const Piece *piece : slot)
    pairs.append({piece->sender, piece->receiver});
  auto type = RankedTensorType::get({std::ssize(slot), 2}, b.getI64Type());
  Value received = b.emit(
      "collective_permute", cut(slot, box), box, source.getType(),
      {getChannel(b),
       {"source_target_pairs", b.getI64TensorAttr(pairs).reshape(type)}});
  return paste(slot, received, dest);
}

Value Mover::sendToAll(const Slot &pieces, const Axes &group, Value dest) {
  SmallVector<Slot> toPeer(group.getSize()), fromPeer(group.getSize());
  for (const Piece *piece : pieces) {
    toPeer[group.getCoordinate(piece->receiver)].push_back(piece);
    fromPeer[group.getCoordinate(piece->sender)].push_back(piece);
  }
  Shape box = getBox(pieces), row = box;
  row.insert(row.begin(), 1);
  auto rows = llvm::map_to_vector(
      toPeer, [&](const Slot &slot) { return b.reshape(cut(slot, box), row); });
  Value received = buildAllToAll(exporter, b.concatenate(rows, 0), group);
  for (auto [peer, slot] : llvm::enumerate(fromPeer))
    if (!slot.empty())
      dest =
          paste(slot, b.reshape(b.sliceAlong(received, 0, 1, peer), box), dest);
  return dest;
}

Values spmd::exportExchange(Exporter &exporter, ExchangeOpInterface op) {
  const Mesh &mesh = exporter.mesh;
  Exchange exchange = Exchange::get(op, mesh);
  if (Value result = exportRegular(exporter, op, exchange))
    return {result};
  Axes group = cast<CollectiveOpInterface>(*op).getGroup(mesh);
  if (int64_t entries = mesh.getNumDevices() * group.getSize();
      isa<AllToAllOp>(op) && entries > kMaxTableEntries) {
    exporter.fail(op) << "joins " << entries << " pairs of devices unevenly; "
                      << "the export takes at most " << kMaxTableEntries;
    return {};
  }

  Traffic traffic(exchange, mesh);
  Value dest = exporter.get(op.getDest());
  for (auto [i, source] : llvm::enumerate(op.getSources())) {
    Slot staying;
    std::map<unsigned, Slot> rounds;
    for (const Piece &piece : traffic.pieces)
      if (piece.source == i && !llvm::is_contained(piece.sizes, 0))
        (piece.sender == piece.receiver
             ? staying
             : rounds[isa<AllToAllOp>(op) ? 0 : piece.round])
            .push_back(&piece);
    Mover mover(exporter, exporter.get(source), exchange.sources[i]);
    if (!staying.empty())
      dest = mover.moveLocally(staying, dest);
    for (const Slot &slot : llvm::make_second_range(rounds))
      dest = isa<AllToAllOp>(op) ? mover.sendToAll(slot, traffic.group, dest)
                                 : mover.permute(slot, dest);
  }
  return {dest};
}
