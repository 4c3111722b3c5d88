//===- FixedPoint.cpp - Spread shardings to a fixed point -----------------===//
//
// A tensor's axes only grow, and it has few to gain, so each node is visited a
// bounded number of times for each of its tensors.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Propagation/Propagation.h"

#include <deque>
#include <map>

using namespace mlir;
using namespace mlir::spmd;

namespace {
class FixedPointPropagator {
public:
  explicit FixedPointPropagator(const Graph &graph);
  std::vector<Sharding> run() &&;

private:
  using Side = std::pair<unsigned, const TensorRule *>;
  void visit(const Graph::Node &node);
  /// Gives a tensor what it can take of the axes that `strategy` has for it.
  void extend(Side side, const Strategy &strategy);
  void enqueue(unsigned node);
  void enqueueNeighbours(const Graph::Tensor &tensor);

  const Graph &graph;
  std::vector<Sharding> shardings;
  /// Pinned dimensions of a later priority neither give nor take axes yet.
  unsigned priority = 0;
  /// Nodes that can only pass a sharding on go first, so that one that has a
  /// choice to make sees all it can.
  std::array<std::deque<unsigned>, 2> queues;
  std::vector<bool> isQueued, hasChoice;
};
} // namespace

FixedPointPropagator::FixedPointPropagator(const Graph &graph)
    : graph(graph), isQueued(graph.nodes.size()) {
  for (const Graph::Tensor &tensor : graph.tensors)
    shardings.push_back(Sharding::replicated(tensor.type.getRank()));
  for (auto [number, node] : llvm::enumerate(graph.nodes)) {
    hasChoice.push_back(
        llvm::any_of(node.rule->factors, [](const Factor &factor) {
          return factor.kind != Factor::Parallel;
        }));
    enqueue(number);
  }
}

void FixedPointPropagator::enqueueNeighbours(const Graph::Tensor &tensor) {
  enqueue(tensor.producer);
  for (Graph::Use use : tensor.uses)
    enqueue(use.node);
}

void FixedPointPropagator::enqueue(unsigned node) {
  if (!isQueued[node])
    queues[hasChoice[node]].push_back(node);
  isQueued[node] = true;
}

void FixedPointPropagator::extend(Side side, const Strategy &strategy) {
  const Graph::Tensor &tensor = graph.tensors[side.first];
  const std::optional<Pin> &pin = graph.nodes[tensor.producer].pin;
  Sharding &sharding = shardings[side.first];
  bool changed = false;
  for (auto [i, dim] : llvm::enumerate(side.second->dims)) {
    if (dim.size <= 1 ||
        (pin && (!pin->isOpen[i] || pin->priorities[i] > priority)))
      continue;
    std::optional<Axes> extra =
        getDimAxes(dim, strategy).dropPrefix(sharding.dims[i]);
    if (!extra || extra->empty())
      continue;
    Axes taken = sharding.getSplitAxes();
    if (pin) {
      taken.append(pin->replicated);
      taken.append(pin->sharding.getUsedAxes());
    }
    Axes free = extra->takeUntil(taken);
    sharding.dims[i].append(free);
    changed |= !free.empty();
  }
  if (changed)
    enqueueNeighbours(tensor);
}

void FixedPointPropagator::visit(const Graph::Node &node) {
  const ShardingRule &rule = *node.rule;
  SmallVector<Side> sides;
  for (auto [number, tensor] : llvm::zip(node.outputs, rule.results))
    if (number != Graph::kNone)
      sides.push_back({number, &tensor});
  for (auto [number, tensor] : llvm::zip(node.inputs, rule.operands))
    if (number != Graph::kNone)
      sides.push_back({number, &tensor});
  // In a conflict a pin wins, then the tensor that is dearest to move.
  llvm::stable_sort(llvm::drop_begin(sides, node.pin ? 1 : 0), [](Side a,
                                                                  Side b) {
    return a.second->type.getNumElements() > b.second->type.getNumElements();
  });

  // An axis is better spent on a parallel factor, which leaves nothing to
  // reduce.
  Strategy strategy(rule);
  for (bool parallelOnly : {true, false})
    for (auto [number, tensor] : sides)
      for (auto [dim, axes] : llvm::zip(tensor->dims, shardings[number].dims))
        if (!dim.factors.empty() &&
            parallelOnly ==
                (rule.factors[dim.factors[0]].kind == Factor::Parallel))
          adoptAxes(rule, dim, axes, strategy);
  graph.confine(node, strategy);

  // Nothing passes through a pin that the pin does not take itself.
  if (node.pin) {
    extend(sides.front(), strategy);
    strategy = getIdentityStrategy(rule, shardings[node.outputs[0]]);
  }
  for (Side side : sides)
    extend(side, strategy);
}

std::vector<Sharding> FixedPointPropagator::run() && {
  // By priority, the pinned dimensions, each as a tensor and a position.
  std::map<unsigned, SmallVector<std::pair<size_t, size_t>>> rounds;
  for (auto [number, tensor] : llvm::enumerate(graph.tensors))
    if (const std::optional<Pin> &pin = graph.nodes[tensor.producer].pin)
      for (auto [dim, round] : llvm::enumerate(pin->priorities))
        rounds[round].push_back({number, dim});
  for (const auto &[round, dims] : rounds) {
    priority = round;
    for (auto [number, dim] : dims) {
      const Graph::Tensor &tensor = graph.tensors[number];
      shardings[number].dims[dim] =
          graph.nodes[tensor.producer].pin->sharding.dims[dim];
      enqueueNeighbours(tensor);
    }
    while (!queues[0].empty() || !queues[1].empty()) {
      std::deque<unsigned> &queue = queues[queues[0].empty()];
      unsigned node = queue.front();
      queue.pop_front();
      visit(graph.nodes[node]);
      isQueued[node] = false;
    }
  }
  return std::move(shardings);
}

std::vector<Sharding> spmd::propagateToFixedPoint(const Graph &graph) {
  return FixedPointPropagator(graph).run();
}
