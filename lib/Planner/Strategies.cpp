//===- Strategies.cpp - The strategies worth trying for an op -------------===//

#include "Strategies.h"

using namespace mlir;
using namespace mlir::spmd;

/// The most that padding may add to a factor. A slice or a concatenation may
/// pad more, since the alternative is to gather its larger side.
static constexpr double kMaxPadding = 1.2;

static bool isWorthSplitting(const ShardingRule &rule, unsigned factor,
                             const Axes &axes) {
  int64_t size = rule.factors[factor].size;
  for (const TensorRule &tensor : rule.operands)
    for (const DimRule &dim : tensor.dims)
      if (dim.kind == DimRule::Window && dim.factors[0] == factor)
        size = std::max(size, dim.size);
  return axes.getBlockSize(size) * axes.getSize() <= kMaxPadding * size;
}

/// Every way to add `group` to `base`.
static void extend(const ShardingRule &rule, const Strategy &base,
                   const Axes &group, unsigned pendingSets,
                   std::vector<Strategy> &all) {
  all.push_back(base);
  for (auto [i, factor] : llvm::enumerate(rule.factors)) {
    if (factor.kind == Factor::Whole)
      continue;
    Axes minor = base.axes[i], major = group;
    minor.append(group);
    major.append(base.axes[i]);
    for (const Axes &axes : {minor, major}) {
      if (!isWorthSplitting(rule, i, axes))
        break;
      all.push_back(base);
      all.back().axes[i] = axes;
      if (minor == major)
        break;
    }
  }
  for (unsigned set : llvm::seq<unsigned>(rule.linearSets.size())) {
    if (!(pendingSets >> set & 1) ||
        (!base.pending.empty() && base.linearSet != set))
      continue;
    all.push_back(base);
    all.back().pending.append(group);
    all.back().pending = all.back().pending.sorted();
    all.back().linearSet = set;
  }
}

/// Adds each way to route over `group` those of `all` whose rows it splits.
static void addRoutings(const ShardingRule &rule, const Axes &group,
                        std::vector<Strategy> &all) {
  unsigned destination = rule.routing->destination;
  for (size_t i : llvm::seq(all.size())) {
    if (!getRowAxes(rule, all[i]).overlaps(group))
      continue;
    Axes minor = all[i].axes[destination], major = group;
    major.append(minor);
    minor.append(group);
    for (const Axes &axes : {minor, major}) {
      Strategy routed = all[i];
      routed.axes[destination] = axes;
      all.push_back(std::move(routed));
      if (minor == major)
        break;
    }
  }
}

/// On how many of the `free` groups the two differ.
static int64_t getDistance(const Strategy &a, const Strategy &b,
                           const FreeAxes &free) {
  return llvm::count_if(free, [&](const Axes &group) {
    return a.pending.overlaps(group) != b.pending.overlaps(group) ||
           !llvm::all_of_zip(a.axes, b.axes, [&](const Axes &x, const Axes &y) {
             return x.overlaps(group) == y.overlaps(group);
           });
  });
}

SmallVector<FreeAxes> spmd::getTurns(const Axes &all) {
  SmallVector<Axis> axes(all.begin(), all.end());
  if (axes.size() <= 2)
    return {FreeAxes(axes.begin(), axes.end())};
  // First the mesh is seen as one of two axes, in each way, then refined by
  // pairs, from the inside.
  SmallVector<FreeAxes> turns;
  for (size_t cut : llvm::reverse(llvm::seq<size_t>(1, axes.size()))) {
    FreeAxes &halves = turns.emplace_back(2);
    for (auto [i, axis] : llvm::enumerate(axes))
      halves[i >= cut].append(axis);
  }
  for (auto [outer, inner] :
       llvm::zip(llvm::drop_begin(llvm::reverse(axes)), llvm::reverse(axes)))
    turns.push_back({outer, inner});
  return turns;
}

std::vector<Strategy> spmd::getStrategies(const ShardingRule &rule,
                                          const FreeAxes &free,
                                          const Strategy &first,
                                          unsigned pendingSets, size_t limit) {
  Strategy fixed = first;
  for (const Axes &group : free) {
    for (Axes &axes : fixed.axes)
      axes = axes.without(group);
    fixed.pending = fixed.pending.without(group);
  }
  if (fixed.pending.empty())
    fixed.linearSet = 0;
  std::vector<Strategy> all{fixed};
  for (const Axes &group : free) {
    std::vector<Strategy> extended;
    for (const Strategy &base : all)
      extend(rule, base, group, pendingSets, extended);
    if (rule.routing)
      addRoutings(rule, group, extended);
    all = std::move(extended);
  }
  llvm::erase_if(all, [&](const Strategy &strategy) {
    return strategy == first || !isValid(rule, strategy);
  });
  if (all.size() >= limit) {
    auto getRank = [&](const Strategy &strategy) {
      return std::pair(getDistance(strategy, first, free),
                       -strategy.getUsedAxes().getSize());
    };
    llvm::stable_sort(all, [&](const Strategy &a, const Strategy &b) {
      return getRank(a) < getRank(b);
    });
    all.erase(all.begin() + limit - 1, all.end());
  }
  all.insert(all.begin(), first);
  return all;
}
