//===- LatencyHiding.cpp - Order ops for two streams ----------------------===//
//
// This is list scheduling. Of the nodes that are ready, the one with the
// longest path to the end goes first. A collective starts when the links would
// otherwise fall idle, so a more urgent one that comes later does not find a
// long queue.
//
// Calls that are ready together share one, up to a size.
//
// The order that a block has keeps its memory low. So only nodes within a
// window of the first that is left are considered, and the narrowest window
// that does about as well as any is taken.
//
//===----------------------------------------------------------------------===//

#include "Rewrites.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::spmd;

/// Each node looks through its window, so this keeps scheduling linear in time.
static constexpr double kMaxNodesInWindow = 1000;
/// The windows to try, as shares of the widest. A narrow one takes less memory.
static constexpr double kWindowShares[] = {1. / 27, 1. / 9, 1. / 3, 1};
/// The longest combined calls to try, in latencies. A long call saves latency,
/// and a short one can start sooner.
static constexpr double kBucketLatencies[] = {2, 6, 30};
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
  /// Of its results.
  int64_t bytes = 0;
  SmallVector<unsigned, 4> inputs, users;
  /// When it starts in the order given, and what is live then.
  double start = 0;
  int64_t liveBytes = 0;
  /// The longest path from its start to the end.
  double urgency = 0;
};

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
  /// A joined call takes at most `bucket` times its latency.
  ListScheduler(ArrayRef<Node> nodes, double window, double bucket,
                int64_t memoryLimit);

  std::vector<Bundle> order;
  double now = 0;

private:
  /// The calls that may go next, best first, and the best other node or -1.
  std::pair<Bundle, int> findCandidates() const;
  /// The first of `calls`, and those that can go with it.
  Bundle fillBucket(ArrayRef<unsigned> calls) const;
  void run(const Bundle &bundle);
  /// When the inputs of a node that is ready will have arrived.
  double getArrival(unsigned number) const {
    return std::max(now,
                    nodes[number].isControlFlow ? linksFree : arrivals[number]);
  }

  ArrayRef<Node> nodes;
  double window, bucket;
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
      node.latency = times.getLatency(&op);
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

ListScheduler::ListScheduler(ArrayRef<Node> nodes, double window, double bucket,
                             int64_t memoryLimit)
    : nodes(nodes), window(window), bucket(bucket), memoryLimit(memoryLimit),
      arrivals(nodes.size()), isDone(nodes.size()) {
  for (const Node &node : nodes) {
    missingInputs.push_back(node.inputs.size());
    missingUsers.push_back(node.users.size());
  }
  while (first + 1 < nodes.size()) {
    auto [calls, other] = findCandidates();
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
  double seconds = leader.transfer;
  for (unsigned number : calls.drop_front()) {
    double added = nodes[number].transfer - leader.latency;
    if (!leader.kin || nodes[number].kin != leader.kin ||
        getArrival(number) > getArrival(calls[0]) ||
        seconds + added > bucket * leader.latency)
      continue;
    bundle.push_back(number);
    seconds += added;
  }
  return bundle;
}

void ListScheduler::run(const Bundle &bundle) {
  const Node &leader = nodes[bundle.front()];
  now = getArrival(bundle.front());
  double transfer = leader.latency;
  for (unsigned number : bundle) {
    now += nodes[number].compute;
    transfer += nodes[number].transfer - leader.latency;
  }
  if (leader.isCall)
    linksFree = std::max(linksFree, now) + transfer;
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
    if (isControlFlow(&op))
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          hideLatency(nested, times, spareBytes);
  // The schedule of a pipeline has placed its transfers.
  if (block.getOps<CollectiveOpInterface>().empty() ||
      isTickLoop(block.getParentOp()))
    return;

  DependenceGraph graph(block, times);
  double total = graph.nodes.back().start;
  double widest = total * std::min(1.0, kMaxNodesInWindow / graph.nodes.size());
  int64_t limit = graph.peakBytes + std::min(spareBytes, INT64_MAX / 2);
  std::vector<ListScheduler> runs;
  for (double share : kWindowShares)
    for (double bucket : kBucketLatencies)
      runs.emplace_back(graph.nodes, share * widest, bucket, limit);
  double best = llvm::min_element(runs, [](const ListScheduler &a,
                                           const ListScheduler &b) {
                  return a.now < b.now;
                })->now;
  graph.apply(llvm::find_if(runs, [&](const ListScheduler &run) {
                return run.now <= kTolerance * best;
              })->order);
}
