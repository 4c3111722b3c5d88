//===- StoredStrategy.cpp - The strategy that an op holds -----------------===//

#include "Spmd/Plan/StoredStrategy.h"
#include "Spmd/Rules/Shardable.h"

using namespace mlir;
using namespace mlir::spmd;

StrategyAttr spmd::getStrategyAttr(const ShardingRule &rule,
                                   const Strategy &strategy, const Mesh &mesh) {
  Sharding factors;
  factors.dims.assign(strategy.axes.begin(), strategy.axes.end());
  // A sharding cannot have an axis twice.
  AxesAttr routed;
  if (Axes seen; llvm::any_of(strategy.axes, [&](const Axes &axes) {
        bool isRepeat = seen.overlaps(axes);
        seen.append(axes);
        return isRepeat;
      }))
    routed = mesh.getAttr(
        std::exchange(factors.dims[rule.routing->destination], {}));
  factors.partial = strategy.pending;
  factors.combiner = strategy.pendingCombiner;
  return StrategyAttr::get(mesh.getAttr().getContext(), mesh.getAttr(factors),
                           strategy.pending.empty() ? 0 : strategy.linearSet,
                           routed);
}

std::optional<Strategy>
spmd::readStrategy(Operation *op, const ShardingRule &rule, const Mesh &mesh) {
  auto attr = cast_or_null<StrategyAttr>(op->getDiscardableAttr(kStrategyAttr));
  if (!attr || attr.getFactors().getDims().size() != rule.factors.size())
    return std::nullopt;
  Sharding factors = mesh.resolve(attr.getFactors(), rule.factors.size());
  Strategy strategy(rule);
  strategy.axes.assign(factors.dims.begin(), factors.dims.end());
  if (attr.getRouted() && rule.routing)
    strategy.axes[rule.routing->destination] = mesh.resolve(attr.getRouted());
  strategy.pending = factors.partial;
  strategy.linearSet = attr.getLinear();
  bool isLinear = factors.combiner == Combiner::Sum &&
                  strategy.linearSet < rule.linearSets.size();
  if (!isValid(rule, strategy) || (!strategy.pending.empty() && !isLinear))
    return std::nullopt;
  return strategy;
}

Strategy spmd::inferStrategy(const ShardingRule &rule,
                             ArrayRef<const Sharding *> operands,
                             ArrayRef<const Sharding *> results) {
  Strategy strategy(rule);
  for (auto [tensor, sharding] : llvm::zip(rule.results, results))
    if (sharding)
      adoptSharding(rule, tensor, *sharding, strategy);
  for (auto [tensor, sharding] : llvm::zip(rule.operands, operands))
    if (sharding)
      adoptSharding(rule, tensor, *sharding, strategy);
  if (results.empty() || !results[0] || results[0]->combiner != Combiner::Sum)
    return strategy;
  Axes pending = results[0]->partial.without(strategy.getUsedAxes());
  auto getFit = [&](ArrayRef<unsigned> set) {
    return llvm::count_if(set, [&](unsigned i) {
      return operands[i] && operands[i]->partial.overlaps(pending);
    });
  };
  const auto *best = llvm::max_element(
      rule.linearSets, [&](ArrayRef<unsigned> a, ArrayRef<unsigned> b) {
        return getFit(a) < getFit(b);
      });
  if (best != rule.linearSets.end() && getFit(*best) != 0) {
    strategy.pending = pending;
    strategy.linearSet = best - rule.linearSets.begin();
  }
  return strategy;
}
