//===- Network.cpp - The time of a collective -----------------------------===//
//
// A call pays a latency of its own, one for each hop of its ring or tree, and
// the time of its bytes on the busiest link. python/shardopt/fit.py fits the
// figures of links to measurements by the same formulas.
//
//===----------------------------------------------------------------------===//

#include "Network.h"
#include <cmath>

using namespace mlir;
using namespace mlir::spmd;
using Link = ClusterDescription::Link;

/// NCCL has a protocol for small messages, whose hops take about this share of
/// the time. Half of its bytes are flags.
static constexpr double kLowLatencyHops = 0.3, kLowLatencyBytes = 2;

/// How many members of device 0's group have a number below `limit`.
static int64_t countBelow(const Axes &sorted, int64_t limit) {
  int64_t count = 0, minor = sorted.getSize();
  for (Axis axis : sorted) {
    minor /= axis.size;
    int64_t whole = (limit - 1) / axis.stride;
    if (whole >= axis.size)
      return count + axis.size * minor;
    count += whole * minor;
    limit -= whole * axis.stride;
  }
  return count + 1;
}

namespace {
/// A kind of link that a group crosses.
struct Level {
  const Link &link;
  /// How many members the links within it join, and how many it does.
  double inside, joined;
};
} // namespace

/// A ring leaves a node through the link of every member there. In an exchange,
/// each member uses only its own.
static double getTransferSeconds(const Level &level, const Call &call) {
  double bandwidth = level.link.getReachedBandwidth(),
         sent = call.getSentBytes();
  if (call.kind == CollectiveKind::Permute)
    return sent / bandwidth;
  if (call.kind == CollectiveKind::AllToAll)
    return call.bytes * (1 - level.inside / level.joined) / bandwidth;
  double ring = sent / (bandwidth * level.inside);
  if (call.kind == CollectiveKind::AllReduce && level.link.switchRate != 0)
    return std::min(ring, call.bytes / (level.link.switchRate * level.inside));
  return ring;
}

/// Each member has a step for each other one, and an all-reduce goes round
/// twice.
static double getRingSeconds(ArrayRef<Level> levels, const Call &call) {
  double size = call.group.getSize(), hops = 0, transfer = 0;
  if (call.kind == CollectiveKind::Permute) {
    hops = levels.back().link.hopLatency;
    transfer = getTransferSeconds(levels.back(), call);
  } else {
    for (const Level &level : levels) {
      hops +=
          (size / level.inside - size / level.joined) * level.link.hopLatency;
      transfer = std::max(transfer, getTransferSeconds(level, call));
    }
    hops *= call.kind == CollectiveKind::AllReduce ? 2 : 1;
  }
  return std::min(hops + transfer,
                  kLowLatencyHops * hops + kLowLatencyBytes * transfer);
}

/// An all-reduce along a chain in each node, and up and down a binary tree of
/// the nodes.
static double getTreeSeconds(ArrayRef<Level> levels, const Call &call) {
  const Level &top = levels.back();
  double nodes = std::ceil(top.joined / top.inside);
  double hops = std::ceil(std::log2(nodes)) * top.link.hopLatency;
  // A node sends its data to a parent and to children, but of two nodes, each
  // has only the other.
  double transfer =
      (nodes > 2 ? 2 : 1) * call.bytes /
      (top.link.getReachedBandwidth() * top.inside * top.link.treeShare);
  for (const Level &level : levels.drop_back()) {
    hops += (level.joined / level.inside - 1) * level.link.hopLatency;
    transfer = std::max(transfer, getTransferSeconds(level, call));
  }
  // The data goes in pieces, one behind another. At their best size, the time
  // is the square of a sum of roots.
  double root = std::sqrt(2 * kLowLatencyHops * hops) + std::sqrt(transfer);
  return root * root;
}

double spmd::getNetworkSeconds(ArrayRef<Link> links, const Call &call) {
  Axes group = call.group.sorted();
  int64_t size = group.getSize();
  if (size == 1)
    return 0;
  SmallVector<Level, 2> levels;
  double inside = 1;
  for (const Link &link : links)
    if (double joined = countBelow(group, link.devices); joined != inside)
      levels.push_back({link, std::exchange(inside, joined), joined});

  const Link &outermost = levels.back().link;
  for (const ClusterDescription::Measurement &fit : outermost.measured)
    if (fit.kind == call.kind && fit.devices == size)
      return fit.latency + call.bytes / fit.rate;
  double seconds = getRingSeconds(levels, call);
  if (call.kind == CollectiveKind::AllReduce && outermost.treeShare != 0)
    seconds = std::min(seconds, getTreeSeconds(levels, call));
  return outermost.latency + seconds;
}
