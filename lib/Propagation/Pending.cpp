//===- Pending.cpp - Leave partial sums unfinished ------------------------===//
//
// In `a @ b + c @ d`, adding the partial products first halves the traffic; in
// `broadcast(a @ b)`, waiting multiplies it. Values with one use form trees, so
// dynamic programming finds the best place to finish each sum.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Propagation/Propagation.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// One strategy of a node, and the least time in which its tree can feed it.
struct Option {
  Strategy strategy;
  double seconds = 0;
};

class Deferrer {
public:
  Deferrer(const Graph &graph, Plan &plan, Resharder &resharder)
      : graph(graph), plan(plan), resharder(resharder),
        options(graph.nodes.size()) {}
  void run();

private:
  /// The options with which `tensor` can be made for its use by `user`.
  ArrayRef<Option> getOptions(unsigned tensor, unsigned user) const;
  /// The cheapest way to make `tensor` and bring it to `target`.
  std::pair<double, const Option *>
  getBest(ArrayRef<Option> makers, unsigned tensor, const Sharding &target);
  std::optional<Strategy> getPendingStrategy(unsigned node);
  void addOption(unsigned node, const Strategy &strategy);

  const Graph &graph;
  Plan &plan;
  Resharder &resharder;
  /// For each node: its strategy in the plan, then a pending one if it has one.
  std::vector<SmallVector<Option, 1>> options;
};
} // namespace

ArrayRef<Option> Deferrer::getOptions(unsigned number, unsigned user) const {
  const Graph::Tensor &tensor = graph.tensors[number];
  if (tensor.producer >= user || tensor.uses.size() != 1 ||
      tensor.count != graph.nodes[user].count)
    return {};
  return options[tensor.producer];
}

std::pair<double, const Option *> Deferrer::getBest(ArrayRef<Option> makers,
                                                    unsigned number,
                                                    const Sharding &target) {
  const Graph::Tensor &tensor = graph.tensors[number];
  const ShardingRule &rule = *graph.nodes[tensor.producer].rule;
  std::pair<double, const Option *> best{INFINITY, nullptr};
  for (const Option &option : makers) {
    double seconds =
        option.seconds +
        resharder.getSeconds(
            tensor.type,
            getResultSharding(rule, option.strategy, tensor.result), target);
    // Rounding must not decide a tie, which goes to finishing early.
    // A tie must not be decided by the rounding of a sum of times.
    constexpr double kRounding = 1e-9;
    if (seconds < best.first * (1 - kRounding))
      best = {seconds, &option};
  }
  return best;
}

std::optional<Strategy> Deferrer::getPendingStrategy(unsigned number) {
  const Graph::Node &node = graph.nodes[number];
  const ShardingRule &rule = *node.rule;
  if (!node.op || node.pin || node.outputs.size() != 1 ||
      !getRoutedAxes(rule, plan.strategies[number]).empty())
    return std::nullopt;
  for (auto [set, operands] : llvm::enumerate(rule.linearSets)) {
    for (unsigned operand : operands) {
      unsigned input = node.inputs[operand];
      if (input == Graph::kNone || getOptions(input, number).empty())
        continue;
      const Graph::Tensor &tensor = graph.tensors[input];
      Sharding made = getResultSharding(
          *graph.nodes[tensor.producer].rule,
          getOptions(input, number).back().strategy, tensor.result);
      if (made.partial.empty() || made.combiner != Combiner::Sum)
        continue;
      Strategy strategy(rule);
      strategy.pending = made.partial;
      strategy.linearSet = set;
      adoptSharding(rule, rule.operands[operand], made, strategy);
      for (auto [i, other] : llvm::enumerate(rule.operands))
        adoptSharding(rule, other,
                      plan.getRequired(graph, {number, unsigned(i)}), strategy);
      graph.confine(node, strategy);
      // A product that gave up an axis would repeat its work along that.
      if (rule.flops == 0 || strategy.axes == plan.strategies[number].axes)
        return strategy;
    }
  }
  return std::nullopt;
}

void Deferrer::addOption(unsigned number, const Strategy &strategy) {
  const Graph::Node &node = graph.nodes[number];
  double seconds = getInternalSeconds(*node.rule, strategy, resharder);
  for (auto [i, input] : llvm::enumerate(node.inputs)) {
    if (input == Graph::kNone)
      continue;
    Sharding target = getOperandSharding(*node.rule, strategy, i);
    if (ArrayRef<Option> makers = getOptions(input, number); !makers.empty())
      seconds += getBest(makers, input, target).first;
    else // A shared value is finished once, whatever is done here.
      seconds += resharder.getSeconds(graph.tensors[input].type,
                                      plan.getProduced(graph, input).finished(),
                                      target);
  }
  options[number].push_back({strategy, seconds});
}

void Deferrer::run() {
  for (unsigned number : llvm::seq<unsigned>(graph.nodes.size())) {
    if (std::optional<Strategy> pending = getPendingStrategy(number)) {
      addOption(number, plan.strategies[number]);
      addOption(number, *pending);
    } else {
      options[number].push_back({plan.strategies[number]});
    }
  }
  // Users are settled before what they use.
  for (unsigned number :
       llvm::reverse(llvm::seq<unsigned>(graph.nodes.size()))) {
    if (options[number].size() == 1)
      continue;
    unsigned output = graph.nodes[number].outputs[0];
    if (output == Graph::kNone || graph.tensors[output].uses.empty())
      continue;
    Sharding target =
        plan.getRequired(graph, graph.tensors[output].uses.front());
    if (graph.tensors[output].uses.size() > 1)
      target = plan.getProduced(graph, output).finished();
    plan.strategies[number] =
        getBest(options[number], output, target).second->strategy;
  }
}

void spmd::deferReductions(const Graph &graph, Plan &plan,
                           Resharder &resharder) {
  Deferrer(graph, plan, resharder).run();
}
