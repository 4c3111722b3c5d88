//===- LatencyHiding.cpp - Order ops for two streams ----------------------===//
//
// This is list scheduling. Of the nodes that are ready, the one with the
// longest path to the end goes first. A collective starts when the links would
// otherwise fall idle, so a more urgent one that comes later does not find a
// long queue.
//
// Calls that are ready together share one, up to a size. Where latency is high,
// it may pay to let the links idle until more are ready.
//
// The order that a block has keeps its memory low. So only nodes within a
// window of the first that is left are considered, and the narrowest window
// that does about as well as any is taken.
//
//===----------------------------------------------------------------------===//

#include "Rewrites.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/IR/Threading.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::spmd;

/// Each node looks through its window, so this keeps scheduling linear in time.
static constexpr double kMaxNodesInWindow = 1000;
/// The windows to try, as shares of the widest. A narrow one takes less memory.
static constexpr double kWindowShares[] = {1. / 27, 1. / 9, 1. / 3, 1};
/// A narrower window is taken if it is at most this many times as slow.
static constexpr double kTolerance = 1.005;

namespace {
/// An op that takes time. Other ops go wherever their first user does.
struct Node {
  /// There are several if they share a kernel.
  SmallVector<Operation *, 1> ops;
  bool isCall = false, isControlFlow = false;
  double compute = 0, transfer = 0, latency = 0;
  /// Calls with the same one of these, if it is not null, can be joined.
  Operation *kin = nullptr;
  const Call *call = nullptr;
  /// Of its results.
  int64_t bytes = 0;
  SmallVector<unsigned, 4> inputs, users;
  /// When it starts in the order given, and what is live then.
  double start = 0;
  int64_t liveBytes = 0;
  /// The longest path from its start to the end.
  double urgency = 0;
};

/// How calls are combined. A long call saves latency, and a short one can start
/// sooner.
struct Bucket {
  /// The longest that a call may take, in its latencies.
  double latencies;
  /// Whether calls over the slowest links wait until they half fill it, as long
  /// as there is other work.
  bool waits = false;
};
constexpr Bucket kBuckets[] = {{2}, {6}, {30}, {12, true}, {40, true}};

/// A node, or several that share a call.
using Bundle = SmallVector<unsigned, 1>;

class DependenceGraph {
public:
  DependenceGraph(Block &block, OpTimes &times);
  void apply(ArrayRef<Bundle> order);

  /// The last is the terminator.
  std::vector<Node> nodes;
  int64_t peakBytes = 0;

private:
  void moveToEnd(Operation *op);
  void moveOperandsToEnd(Operation *op);

  Block &block;
  DenseSet<Operation *> moved;
};

/// One run of the list scheduler.
class ListScheduler {
public:
  ListScheduler(ArrayRef<Node> nodes, const Cluster &cluster, double window,
                Bucket bucket, int64_t memoryLimit);

  std::vector<Bundle> order;
  double now = 0;

private:
  /// The calls that may go next, best first, and the best other node or -1.
  std::pair<Bundle, int> findCandidates() const;
  /// The first of `calls`, and those that can go with it.
  Bundle fillBucket(ArrayRef<unsigned> calls) const;
  /// Removes from `calls` those that wait for their bucket to fill.
  void holdBack(Bundle &calls) const;
  void run(const Bundle &bundle);
  /// When the inputs of a node that is ready will have arrived.
  double getArrival(unsigned number) const {
    return std::max(now,
                    nodes[number].isControlFlow ? linksFree : arrivals[number]);
  }

  /// Of the call of `leader`, were it to hold `bytes`.
  double getTransfer(const Node &leader, int64_t bytes) const {
    return cluster.getSeconds({leader.call->kind, leader.call->group, bytes});
  }

  ArrayRef<Node> nodes;
  const Cluster &cluster;
  double window, longestLatency = 0;
  Bucket bucket;
  int64_t memoryLimit;
  std::vector<double> arrivals;
  /// For each node, how many of its inputs and of its users have yet to run.
  std::vector<int> missingInputs, missingUsers;
  std::vector<bool> isDone;
  unsigned first = 0;
  double linksFree = 0;
  int64_t liveBytes = 0;
};
} // namespace

/// The ops of its block whose results `op` uses, from its regions too.
static SmallVector<Operation *> getProducers(Operation *op) {
  SmallVector<Operation *> producers;
  auto add = [&](OpOperand *use) {
    if (Operation *producer = use->get().getDefiningOp();
        producer && producer->getBlock() == op->getBlock())
      producers.push_back(producer);
  };
  for (OpOperand &operand : op->getOpOperands())
    add(&operand);
  visitUsedValuesDefinedAbove(op->getRegions(), add);
  return producers;
}

/// What a long call pays once. An empty one would pay less, by a protocol that
/// halves the bandwidth.
static double getBulkLatency(const Cluster &cluster, const Call &call) {
  constexpr int64_t kLong = 1 << 28;
  auto getSeconds = [&](int64_t bytes) {
    return cluster.getSeconds({call.kind, call.group, bytes});
  };
  return std::max(getSeconds(0), 2 * getSeconds(kLong) - getSeconds(2 * kLong));
}

DependenceGraph::DependenceGraph(Block &block, OpTimes &times) : block(block) {
  // The nodes that one who uses an op depends on.
  DenseMap<Operation *, SmallVector<unsigned, 4>> sources;
  auto merge = [&](Operation *op, SmallVector<unsigned, 4> &inputs) {
    for (Operation *producer : getProducers(op))
      llvm::append_range(inputs, sources[producer]);
    llvm::sort(inputs);
    inputs.erase(llvm::unique(inputs), inputs.end());
  };
  std::optional<unsigned> lastEffect;
  for (Operation &op : block) {
    auto collective = dyn_cast<CollectiveOpInterface>(op);
    bool isOrdered = &op == &block.back() || hasForeignEffects(&op);
    bool isFollower = times.followsInGroup(&op);
    if (!collective && !isControlFlow(&op) && !isOrdered && !isFollower &&
        times.getCompute(&op) == 0) {
      SmallVector<unsigned, 4> inputs;
      merge(&op, inputs);
      sources[&op] = std::move(inputs);
      continue;
    }
    if (!isFollower)
      nodes.push_back({{}, bool(collective), isControlFlow(&op)});
    Node &node = nodes.back();
    node.ops.push_back(&op);
    op.walk([&](Operation *inner) { node.compute += times.getCompute(inner); });
    if ((node.transfer = times.getTransfer(&op)) > 0) {
      node.call = &times.getCall(&op);
      node.latency = getBulkLatency(times.cluster, *node.call);
      node.kin = times.getKin(&op);
    }
    for (Value result : llvm::make_filter_range(op.getResults(), isTensor))
      node.bytes += getNumBytes(result.getType());
    if (isOrdered && lastEffect)
      node.inputs.push_back(*lastEffect);
    if (isOrdered)
      lastEffect = nodes.size() - 1;
    merge(&op, node.inputs);
    llvm::erase(node.inputs, nodes.size() - 1);
    sources[&op] = {unsigned(nodes.size() - 1)};
  }

  for (auto [number, node] : llvm::enumerate(nodes))
    for (unsigned input : node.inputs)
      nodes[input].users.push_back(number);
  double time = 0;
  int64_t live = 0;
  for (auto [number, node] : llvm::enumerate(nodes)) {
    node.start = std::exchange(time, time + node.compute + node.transfer);
    node.liveBytes = std::exchange(live, live + node.bytes);
    peakBytes = std::max(peakBytes, live);
    for (unsigned input : node.inputs)
      live -= nodes[input].users.back() == number ? nodes[input].bytes : 0;
  }
  for (Node &node : llvm::reverse(nodes)) {
    for (unsigned user : node.users)
      node.urgency = std::max(node.urgency, nodes[user].urgency);
    node.urgency += node.compute + node.transfer;
  }
}

void DependenceGraph::moveOperandsToEnd(Operation *op) {
  // A chain of ops that take no time may be too long to recurse on.
  SmallVector<std::pair<Operation *, bool>> stack{{op, false}};
  while (!stack.empty()) {
    auto [next, isExpanded] = stack.pop_back_val();
    if (isExpanded && next != op)
      moveToEnd(next);
    if (isExpanded || moved.contains(next))
      continue;
    stack.push_back({next, true});
    SmallVector<Operation *> producers = getProducers(next);
    for (Operation *producer : llvm::reverse(producers))
      stack.push_back({producer, false});
  }
}

void DependenceGraph::moveToEnd(Operation *op) {
  if (moved.insert(op).second)
    op->moveBefore(&block, block.end());
}

void DependenceGraph::apply(ArrayRef<Bundle> order) {
  auto all = llvm::to_vector(llvm::make_pointer_range(block));
  for (const Bundle &bundle : order) {
    for (unsigned number : bundle)
      for (Operation *op : nodes[number].ops)
        moveOperandsToEnd(op);
    for (unsigned number : bundle) {
      for (Operation *op : nodes[number].ops)
        moveToEnd(op);
      if (auto call =
              dyn_cast<CollectiveOpInterface>(nodes[number].ops.front())) {
        call.setAsync(number == bundle.front());
        call.setJoined(number != bundle.front());
      }
    }
  }
  for (Operation *op : all)
    moveToEnd(op);
}

ListScheduler::ListScheduler(ArrayRef<Node> nodes, const Cluster &cluster,
                             double window, Bucket bucket, int64_t memoryLimit)
    : nodes(nodes), cluster(cluster), window(window), bucket(bucket),
      memoryLimit(memoryLimit), arrivals(nodes.size()), isDone(nodes.size()) {
  for (const Node &node : nodes) {
    missingInputs.push_back(node.inputs.size());
    missingUsers.push_back(node.users.size());
    longestLatency = std::max(longestLatency, node.latency);
  }
  while (first + 1 < nodes.size()) {
    auto [calls, other] = findCandidates();
    if (bucket.waits && other >= 0)
      holdBack(calls);
    // Starting a call whose operand is on its way would stall the other stream.
    bool startsCall =
        other < 0 ||
        (!calls.empty() && getArrival(calls[0]) <= getArrival(other) &&
         linksFree < getArrival(other) + nodes[other].compute);
    run(startsCall ? fillBucket(calls) : Bundle{unsigned(other)});
  }
  now = std::max(now, linksFree);
}

std::pair<Bundle, int> ListScheduler::findCandidates() const {
  auto isBetter = [&](unsigned a, unsigned b) {
    return std::tuple(getArrival(a), -nodes[a].urgency, a) <
           std::tuple(getArrival(b), -nodes[b].urgency, b);
  };
  Bundle calls;
  int other = -1;
  const Node &head = nodes[first];
  double horizon = head.start + head.compute + head.transfer + window;
  // What runs early stays live through all that it overtakes.
  int64_t excess = liveBytes - head.liveBytes, highest = 0;
  for (unsigned i = first; i + 1 < nodes.size() && nodes[i].start <= horizon;
       ++i) {
    const Node &node = nodes[i];
    if (!isDone[i] && missingInputs[i] == 0 &&
        (i == first || highest + excess + node.bytes <= memoryLimit)) {
      if (node.isCall)
        calls.push_back(i);
      else if (other < 0 || isBetter(i, other))
        other = i;
      // Any of the calls may start together.
      excess += node.isCall && i != first ? node.bytes : 0;
    }
    highest = std::max(highest, node.liveBytes + node.bytes);
  }
  llvm::sort(calls, isBetter);
  return {calls, other};
}

Bundle ListScheduler::fillBucket(ArrayRef<unsigned> calls) const {
  const Node &leader = nodes[calls[0]];
  Bundle bundle{calls[0]};
  if (!leader.kin)
    return bundle;
  int64_t bytes = leader.call->bytes;
  for (unsigned number : calls.drop_front()) {
    const Node &node = nodes[number];
    if (node.kin != leader.kin || getArrival(number) > getArrival(calls[0]) ||
        getTransfer(leader, bytes + node.call->bytes) >
            bucket.latencies * leader.latency)
      continue;
    bundle.push_back(number);
    bytes += node.call->bytes;
  }
  return bundle;
}

void ListScheduler::holdBack(Bundle &calls) const {
  llvm::SmallDenseMap<Operation *, int64_t> bytes;
  for (unsigned number : calls)
    if (const Node &node = nodes[number];
        node.kin && 4 * node.latency >= longestLatency)
      bytes[node.kin] += node.call->bytes;
  llvm::erase_if(calls, [&](unsigned number) {
    const Node &node = nodes[number];
    return bytes.contains(node.kin) && 2 * getTransfer(node, bytes[node.kin]) <
                                           bucket.latencies * node.latency;
  });
}

void ListScheduler::run(const Bundle &bundle) {
  const Node &leader = nodes[bundle.front()];
  now = getArrival(bundle.front());
  int64_t bytes = 0;
  for (unsigned number : bundle) {
    now += nodes[number].compute;
    bytes += leader.kin ? nodes[number].call->bytes : 0;
  }
  if (leader.isCall)
    linksFree =
        std::max(linksFree, now) +
        (bundle.size() == 1 ? leader.transfer : getTransfer(leader, bytes));
  for (unsigned number : bundle) {
    const Node &node = nodes[number];
    for (unsigned user : node.users) {
      --missingInputs[user];
      arrivals[user] = std::max(arrivals[user], node.isCall ? linksFree : now);
    }
    liveBytes += node.bytes;
    for (unsigned input : node.inputs)
      liveBytes -= --missingUsers[input] == 0 ? nodes[input].bytes : 0;
    isDone[number] = true;
  }
  order.push_back(bundle);
  while (isDone[first])
    ++first;
}

void spmd::hideLatency(Block &block, OpTimes &times, int64_t spareBytes) {
  for (Operation &op : block)
    for (Block *nested : getNestedBlocks(&op))
      hideLatency(*nested, times, spareBytes);
  // The schedule of a pipeline has placed its transfers.
  if (block.getOps<CollectiveOpInterface>().empty() ||
      isTickLoop(block.getParentOp()))
    return;

  DependenceGraph graph(block, times);
  double total = graph.nodes.back().start;
  double widest = total * std::min(1.0, kMaxNodesInWindow / graph.nodes.size());
  int64_t limit = graph.peakBytes + std::min(spareBytes, INT64_MAX / 2);
  constexpr size_t kNumBuckets = std::size(kBuckets);
  std::array<std::optional<ListScheduler>,
             std::size(kWindowShares) * kNumBuckets>
      runs;
  parallelFor(block.getParentOp()->getContext(), 0, runs.size(), [&](size_t i) {
    runs[i].emplace(graph.nodes, times.cluster,
                    kWindowShares[i / kNumBuckets] * widest,
                    kBuckets[i % kNumBuckets], limit);
  });
  double best = INFINITY;
  for (const std::optional<ListScheduler> &run : runs)
    best = std::min(best, run->now);
  auto *chosen = llvm::find_if(
      runs, [&](const auto &run) { return run->now <= kTolerance * best; });
  graph.apply((*chosen)->order);
}
