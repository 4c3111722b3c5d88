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

/// Every way to add `axis` to `base`.
static void extend(const ShardingRule &rule, const Strategy &base, Axis axis,
                   unsigned pendingSets, std::vector<Strategy> &all) {
  all.push_back(base);
  for (auto [i, factor] : llvm::enumerate(rule.factors)) {
    if (factor.kind == Factor::Whole)
      continue;
    Axes minor = base.axes[i], major(axis);
    minor.append(axis);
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
    all.back().pending.append(axis);
    all.back().linearSet = set;
  }
}

/// On how many of the mesh's axes the two differ.
static int64_t getDistance(const Strategy &a, const Strategy &b,
                           const Mesh &mesh) {
  return llvm::count_if(mesh.getAxes(), [&](Axis axis) {
    return a.pending.overlaps(axis) != b.pending.overlaps(axis) ||
           !llvm::all_of_zip(a.axes, b.axes, [&](const Axes &x, const Axes &y) {
             return x.overlaps(axis) == y.overlaps(axis);
           });
  });
}

std::vector<Strategy> spmd::getStrategies(const ShardingRule &rule,
                                          const Mesh &mesh,
                                          const Strategy &first,
                                          unsigned pendingSets, size_t limit) {
  auto keepNearest = [&](std::vector<Strategy> &all, size_t count) {
    if (all.size() <= count)
      return;
    std::vector<std::tuple<int64_t, int64_t, size_t>> ranks;
    for (auto [i, strategy] : llvm::enumerate(all))
      ranks.emplace_back(getDistance(strategy, first, mesh),
                         -strategy.getUsedAxes().getSize(), i);
    llvm::sort(ranks);
    std::vector<Strategy> nearest;
    for (auto [distance, size, i] : ArrayRef(ranks).take_front(count))
      nearest.push_back(all[i]);
    all = std::move(nearest);
  };
  std::vector<Strategy> all{Strategy(rule)};
  for (Axis axis : mesh.getAxes()) {
    std::vector<Strategy> extended;
    for (const Strategy &base : all)
      extend(rule, base, axis, pendingSets, extended);
    all = std::move(extended);
    keepNearest(all, 8 * limit);
  }
  llvm::erase_if(all, [&](const Strategy &strategy) {
    return strategy == first || !isValid(rule, strategy);
  });
  keepNearest(all, limit - 1);
  all.insert(all.begin(), first);
  return all;
}
