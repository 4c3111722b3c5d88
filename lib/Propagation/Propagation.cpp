//===- Propagation.cpp - Choose each op's strategy in turn ----------------===//

#include "Spmd/Propagation/Propagation.h"
#include <map>

using namespace mlir;
using namespace mlir::spmd;

static double getExchangeSeconds(const std::optional<Exchange> &exchange,
                                 RankedTensorType type,
                                 const Resharder &resharder) {
  double seconds = 0;
  if (exchange)
    for (const Call &call : chooseCalls(
             Traffic(*exchange, resharder.getMesh(), Traffic::FirstGroup),
             getByteWidth(type.getElementType()), resharder.getCluster()))
      seconds += resharder.getCluster().getSeconds(call);
  return seconds;
}

/// The time of trading half of each tensor that has the skewed `factor`.
static double getMirrorSeconds(const ShardingRule &rule,
                               const Strategy &strategy, unsigned factor,
                               const Cluster &cluster) {
  double seconds = 0;
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results)) {
    if (!tensor.hasFactor(factor))
      continue;
    int64_t bytes = getByteWidth(tensor.type.getElementType());
    for (const DimRule &dim : tensor.dims)
      bytes *= getDimAxes(dim, strategy).getBlockSize(dim.size);
    seconds += cluster.getSeconds(
        {CollectiveKind::Permute, strategy.axes[factor], bytes / 2});
  }
  return seconds;
}

/// The time of sending rows to their destinations, or back.
static double getRoutingSeconds(const ShardingRule &rule,
                                const Strategy &strategy,
                                const Cluster &cluster) {
  Axes routed = getRoutedAxes(rule, strategy).sorted();
  if (routed.empty())
    return 0;
  double seconds = 0,
         skew = std::min<double>(rule.routing->skew, routed.getSize());
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results)) {
    if (!tensor.travels)
      continue;
    Type element = tensor.type.getElementType();
    double bytes = skew * getByteWidth(element);
    for (const DimRule &dim : tensor.dims)
      bytes *= getDimAxes(dim, strategy).getBlockSize(dim.size);
    // The rows are put in order at both ends, and the host reads the counts.
    seconds +=
        cluster.getSeconds({CollectiveKind::AllToAll, routed, int64_t(bytes)}) +
        cluster.getComputeSeconds(0, element, 2 * bytes) +
        cluster.getLatency({CollectiveKind::AllGather, routed});
  }
  return seconds;
}

double spmd::getInternalSeconds(const ShardingRule &rule,
                                const Strategy &strategy,
                                const Resharder &resharder) {
  double seconds = getRoutingSeconds(rule, strategy, resharder.getCluster());
  for (auto [i, operand] : llvm::enumerate(rule.operands))
    seconds += getExchangeSeconds(getOperandExchange(rule, strategy, i),
                                  operand.type, resharder);
  for (auto [i, result] : llvm::enumerate(rule.results))
    seconds += getExchangeSeconds(getResultExchange(rule, strategy, i),
                                  result.type, resharder);
  if (llvm::any_of(rule.operands, isPlaced))
    seconds += getExchangeSeconds(getPlacement(rule, strategy),
                                  rule.results[0].type, resharder);

  for (auto [i, factor] : llvm::enumerate(rule.factors))
    if (factor.isSkewed && !strategy.axes[i].empty())
      seconds += getMirrorSeconds(rule, strategy, i, resharder.getCluster());

  Axes summarized = getFactorAxes(rule, strategy, Factor::Summarized);
  if (summarized.empty())
    return seconds;
  int64_t bytes = 0;
  for (const TensorRule &result : rule.results)
    bytes += getByteWidth(result.type.getElementType()) * summarized.getSize();
  for (auto [factor, axes] : llvm::zip(rule.factors, strategy.axes)) {
    int64_t block = axes.getBlockSize(factor.size);
    bytes *= factor.kind == Factor::Summarized ? std::min(block, factor.summary)
                                               : block;
  }
  return seconds + resharder.getCluster().getSeconds(
                       {CollectiveKind::AllGather, summarized, bytes});
}

namespace {
/// All that the choice for one op depends on. Repeated layers repeat it.
struct Situation {
  const ShardingRule *rule;
  /// Of the operands, then those wanted for the results.
  SmallVector<std::optional<Sharding>, 4> shardings;

  const TensorRule &getTensor(size_t i) const {
    size_t count = rule->operands.size();
    return i < count ? rule->operands[i] : rule->results[i - count];
  }
  bool operator==(const Situation &) const = default;
  friend llvm::hash_code hash_value(const Situation &situation) {
    return llvm::hash_combine(situation.rule,
                              llvm::hash_combine_range(situation.shardings));
  }
};
} // namespace

/// What a result that is made as `produced` becomes: as wanted, but keeping any
/// further split that comes for free.
static Sharding settle(const Sharding &produced, Sharding wanted) {
  for (auto [axes, made] : llvm::zip(wanted.dims, produced.dims))
    if (std::optional<Axes> extra = made.dropPrefix(axes))
      axes.append(extra->takeUntil(wanted.getSplitAxes()));
  return wanted;
}

/// The time of bringing the operands to `strategy`, and the results from it.
static double getReshardSeconds(const Situation &situation,
                                const Strategy &strategy,
                                Resharder &resharder) {
  const ShardingRule &rule = *situation.rule;
  double seconds = 0;
  for (auto [i, sharding] : llvm::enumerate(situation.shardings)) {
    if (!sharding)
      continue;
    RankedTensorType type = situation.getTensor(i).type;
    if (i < rule.operands.size()) {
      seconds += resharder.getSeconds(type, *sharding,
                                      getOperandSharding(rule, strategy, i));
      continue;
    }
    Sharding produced =
        getResultSharding(rule, strategy, i - rule.operands.size());
    seconds +=
        resharder.getSeconds(type, produced, settle(produced, *sharding));
  }
  return seconds;
}

/// Strategies that put `axes`, which `base` cannot keep where they are, on some
/// other factor.
static void addRelocations(const ShardingRule &rule, const Strategy &base,
                           const Axes &axes,
                           SmallVectorImpl<Strategy> &candidates) {
  for (auto [i, factor] : llvm::enumerate(rule.factors)) {
    Strategy moved = base;
    moved.axes[i].append(axes);
    if (factor.kind == Factor::Parallel && factor.size > 1 &&
        isValid(rule, moved))
      candidates.push_back(moved);
  }
}

/// Strategies that keep the rows as `base` has them, and send them to where a
/// tensor of `situation` has the destination.
static void addRoutings(const Situation &situation, Strategy base,
                        SmallVectorImpl<Strategy> &candidates) {
  const ShardingRule &rule = *situation.rule;
  unsigned destination = rule.routing->destination;
  for (auto [i, sharding] : llvm::enumerate(situation.shardings)) {
    if (!sharding)
      continue;
    for (auto [dim, axes] :
         llvm::zip(situation.getTensor(i).dims, sharding->dims)) {
      if (!llvm::is_contained(dim.factors, destination))
        continue;
      base.axes[destination] = axes;
      if (!getRoutedAxes(rule, base).empty() && isValid(rule, base) &&
          !llvm::is_contained(candidates, base))
        candidates.push_back(base);
    }
  }
}

/// Tries letting each tensor have its way first.
static Strategy choose(const Situation &situation, Resharder &resharder) {
  const ShardingRule &rule = *situation.rule;
  auto order = llvm::filter_to_vector(
      llvm::reverse(llvm::seq(situation.shardings.size())),
      [&](size_t i) { return situation.shardings[i].has_value(); });
  llvm::stable_sort(order, [&](size_t a, size_t b) {
    return situation.getTensor(a).type.getNumElements() >
           situation.getTensor(b).type.getNumElements();
  });

  SmallVector<Strategy, 4> candidates;
  for (size_t first : order) {
    Strategy strategy(rule);
    auto adopt = [&](size_t i) {
      return adoptSharding(rule, situation.getTensor(i),
                           *situation.shardings[i], strategy);
    };
    adopt(first);
    bool isAgreed = true;
    for (size_t i : order)
      isAgreed &= adopt(i);
    if (!llvm::is_contained(candidates, strategy))
      candidates.push_back(strategy);
    if (isAgreed)
      break;
    Axes left = situation.shardings[first]->getSplitAxes().without(
        strategy.getUsedAxes());
    if (!left.empty())
      addRelocations(rule, strategy, left, candidates);
  }
  if (rule.routing)
    for (size_t i : llvm::seq(candidates.size()))
      addRoutings(situation, candidates[i], candidates);
  if (candidates.size() <= 1)
    return candidates.empty() ? Strategy(rule) : candidates.front();
  std::vector<std::tuple<double, int64_t, size_t>> ranks;
  for (auto [i, strategy] : llvm::enumerate(candidates))
    ranks.emplace_back(getReshardSeconds(situation, strategy, resharder),
                       -strategy.getUsedAxes().getSize(), i);
  // Pricing an exchange walks every device, so only contenders are priced.
  llvm::sort(ranks);
  double least = INFINITY;
  for (auto &[seconds, size, i] : ranks)
    if (seconds <= least)
      least = std::min(
          least, seconds += getInternalSeconds(rule, candidates[i], resharder));
  return candidates[std::get<2>(*llvm::min_element(ranks))];
}

/// Gives the ops that share slots the route of their first product, which has
/// seen both the tokens and the experts.
static void agreeOnRoutes(const Graph &graph, Plan &plan) {
  std::map<Shape, SmallVector<Axes, 4>> routes;
  for (bool isProduct : {true, false}) {
    for (auto [node, strategy] : llvm::zip(graph.nodes, plan.strategies)) {
      Shape key = getSlotsKey(*node.rule);
      if (key.empty() || node.rule->isProduct != isProduct)
        continue;
      auto first =
          routes.try_emplace(key, getRoute(*node.rule, strategy)).first;
      strategy = withRoute(*node.rule, strategy, first->second);
    }
  }
}

Plan spmd::propagate(const Graph &graph, Resharder &resharder) {
  std::vector<Sharding> shardings = propagateToFixedPoint(graph);
  std::unordered_map<Situation, Strategy, Hasher> choices;
  Plan plan;
  plan.strategies.reserve(graph.nodes.size());
  for (const Graph::Node &node : graph.nodes) {
    // An unpinned result is returned as it is made; other identities keep to
    // what was spread, since their operands may not be settled yet.
    bool isFreeResult =
        !node.op && !node.pin && !graph.tensors[node.outputs[0]].value;
    if ((!node.op || node.pin) && !isFreeResult) {
      Sharding sharding = shardings[node.outputs[0]];
      for (unsigned output : node.outputs)
        shardings[output] = sharding;
      if (node.pin)
        sharding = sharding.withPartial(node.pin->sharding.partial,
                                        node.pin->sharding.combiner);
      graph.confine(node, plan.strategies.emplace_back(
                              getIdentityStrategy(*node.rule, sharding)));
      continue;
    }
    Situation situation{node.rule};
    for (unsigned tensor :
         llvm::concat<const unsigned>(node.inputs, node.outputs))
      situation.shardings.push_back(tensor == Graph::kNone
                                        ? std::nullopt
                                        : std::optional(shardings[tensor]));
    auto choice = choices.find(situation);
    if (choice == choices.end())
      choice = choices.emplace(situation, choose(situation, resharder)).first;
    graph.confine(node, plan.strategies.emplace_back(choice->second));
    for (unsigned tensor : node.outputs)
      if (tensor != Graph::kNone)
        shardings[tensor] =
            settle(plan.getProduced(graph, tensor), shardings[tensor]);
  }
  agreeOnRoutes(graph, plan);
  deferReductions(graph, plan, resharder);
  return plan;
}

LogicalResult spmd::planByPropagation(func::FuncOp function,
                                      Resharder &resharder) {
  FailureOr<std::unique_ptr<Graph>> graph =
      Graph::build(function, resharder.getMesh());
  if (failed(graph))
    return failure();
  applyPlan(**graph, propagate(**graph, resharder), resharder);
  return success();
}
