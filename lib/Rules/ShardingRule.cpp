//===- ShardingRule.cpp - How an op may be split --------------------------===//

#include "Spmd/Rules/ShardingRule.h"

using namespace mlir;
using namespace mlir::spmd;

ShardingRule ShardingRule::whole(TypeRange operands, TypeRange results) {
  auto describe = [](Type type) {
    TensorRule tensor{dyn_cast<RankedTensorType>(type)};
    if (tensor.type)
      for (int64_t size : tensor.type.getShape())
        tensor.dims.push_back({size});
    return tensor;
  };
  ShardingRule rule;
  llvm::append_range(rule.operands, llvm::map_range(operands, describe));
  llvm::append_range(rule.results, llvm::map_range(results, describe));
  return rule;
}

ShardingRule ShardingRule::identity(TypeRange operands, TypeRange results) {
  ShardingRule rule = whole(operands, results);
  for (TensorRule &tensor :
       llvm::concat<TensorRule>(rule.operands, rule.results))
    for (auto [i, dim] : llvm::enumerate(tensor.dims)) {
      if (i == rule.factors.size())
        rule.addFactor({dim.size});
      dim.factors = {unsigned(i)};
    }
  rule.setLinear();
  return rule;
}

unsigned ShardingRule::addFactor(Factor factor) {
  factors.push_back(factor);
  return factors.size() - 1;
}

double ShardingRule::getNumPoints() const {
  double points = 1;
  for (const Factor &factor : factors)
    points *= factor.size;
  return points;
}

void ShardingRule::setParallelUnordered() {
  for (Factor &factor : factors)
    factor.isOrdered &= factor.kind != Factor::Parallel;
}

void ShardingRule::setLinear() {
  linearSets = {llvm::filter_to_vector<2>(
      llvm::seq<unsigned>(operands.size()),
      [&](unsigned i) { return operands[i].type != nullptr; })};
}

llvm::hash_code spmd::hash_value(const ShardingRule &rule) {
  uint64_t hash = rule.linearSets.size();
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results)) {
    hash = hash * 31 + uintptr_t(tensor.type.getAsOpaquePointer());
    for (const DimRule &dim : tensor.dims)
      hash =
          hash * 31 + dim.offset + (dim.factors.empty() ? 7 : dim.factors[0]);
  }
  return llvm::hash_value(hash);
}

Axes Strategy::getUsedAxes() const {
  Axes used = pending;
  // Routed axes split two factors.
  for (const Axes &list : axes)
    used.append(used.overlaps(list) ? list.without(used) : list);
  return used;
}

/// The major part of `axes` that has `size` devices, or as many as divide that.
static Axes takeMajor(const Axes &axes, int64_t size) {
  Axes major;
  for (Axis axis : axes) {
    int32_t part = std::gcd<int64_t>(size / major.getSize(), axis.size);
    major.append(axis.split(part).first);
    if (part != axis.size)
      break;
  }
  return major;
}

/// Shares `axes` among the factors of `dim`. A factor gets any only once those
/// before it are split to single elements, and only the first may be uneven.
static SmallVector<Axes, 2> shareAxes(const ShardingRule &rule,
                                      const DimRule &dim, Axes axes) {
  SmallVector<Axes, 2> shares;
  for (unsigned factor : dim.factors) {
    int64_t size = rule.factors[factor].size;
    Axes major = takeMajor(axes, size);
    if (shares.empty() && (dim.factors.size() == 1 || major.getSize() != size))
      return {axes};
    shares.push_back(major);
    if (major.getSize() != size)
      break;
    axes = *axes.dropPrefix(major);
  }
  return shares;
}

bool spmd::adoptAxes(const ShardingRule &rule, const DimRule &dim,
                     const Axes &axes, Strategy &strategy) {
  if (axes.empty())
    return true;
  for (auto [factor, share] :
       llvm::zip(dim.factors, shareAxes(rule, dim, axes))) {
    Axes &own = strategy.axes[factor];
    if (rule.factors[factor].kind == Factor::Whole)
      break;
    if (std::optional<Axes> extra = share.dropPrefix(own)) {
      Axes before = own;
      own.append(extra->takeUntil(strategy.getUsedAxes()));
      if (own != before && !isValid(rule, strategy))
        own = before;
    }
    if (own != share)
      break;
  }
  return getDimAxes(dim, strategy).dropPrefix(axes).has_value();
}

bool spmd::adoptSharding(const ShardingRule &rule, const TensorRule &tensor,
                         const Sharding &sharding, Strategy &strategy) {
  bool all = true;
  for (auto [dim, axes] : llvm::zip(tensor.dims, sharding.dims))
    all &= adoptAxes(rule, dim, axes, strategy);
  return all;
}

Axes spmd::getRowAxes(const ShardingRule &rule, const Strategy &strategy) {
  Axes axes;
  for (unsigned row : rule.routing->rows)
    axes.append(strategy.axes[row]);
  return axes;
}

Axes spmd::getRoutedAxes(const ShardingRule &rule, const Strategy &strategy) {
  if (!rule.routing)
    return {};
  const Axes &axes = strategy.axes[rule.routing->destination];
  return axes.overlaps(getRowAxes(rule, strategy)) ? axes : Axes();
}

SmallVector<Axes, 4> spmd::getRoute(const ShardingRule &rule,
                                    const Strategy &strategy) {
  auto route = llvm::map_to_vector<4>(
      rule.routing->rows, [&](unsigned row) { return strategy.axes[row]; });
  route.push_back(getRoutedAxes(rule, strategy));
  return route;
}

Strategy spmd::withRoute(const ShardingRule &rule, const Strategy &strategy,
                         ArrayRef<Axes> route) {
  Strategy result(rule);
  for (auto [row, axes] : llvm::zip(rule.routing->rows, route))
    result.axes[row] = axes;
  unsigned destination = rule.routing->destination;
  result.axes[destination] = route.back();
  Axes taken = result.getUsedAxes();
  for (auto [i, axes] : llvm::enumerate(result.axes))
    if (!llvm::is_contained(rule.routing->rows, i) &&
        (i != destination ||
         (axes.empty() && rule.factors[i].kind != Factor::Whole)))
      axes = strategy.axes[i].takeUntil(taken);
  return result;
}

Shape spmd::getSlotsKey(const ShardingRule &rule) {
  if (!rule.routing || rule.routing->slots == 0)
    return {};
  Shape key{rule.routing->slots, rule.factors[rule.routing->destination].size};
  for (unsigned row : rule.routing->rows)
    key.push_back(rule.factors[row].size);
  return key;
}

static bool canRoute(const ShardingRule &rule, const Strategy &strategy) {
  const RoutingRule &routing = *rule.routing;
  Axes routed = getRoutedAxes(rule, strategy);
  if (routed.empty() && routing.slots == 0)
    return true;
  // Padding has no id, and a reshard would drop a row in a slot there.
  double rows = 1;
  for (unsigned row : routing.rows) {
    int64_t size = rule.factors[row].size, ways = strategy.axes[row].getSize();
    if (size % ways != 0)
      return false;
    rows *= strategy.axes[row].getBlockSize(size);
  }
  // The rows of a group of devices, and their spare slots, are counted in i32.
  constexpr double kMaxRows = 1 << 29;
  return routed.empty() ||
         (routed.without(getRowAxes(rule, strategy)).empty() &&
          getRowAxes(rule, strategy).without(routed).getSize() *
                  routed.getSize() ==
              getRowAxes(rule, strategy).getSize() &&
          rows >= routing.leastRows &&
          rows * routed.getSize() * routing.skew <= kMaxRows &&
          (!routing.hasExperts ||
           rule.factors[routing.destination].size % routed.getSize() == 0));
}

bool spmd::isValid(const ShardingRule &rule, const Strategy &strategy) {
  if (rule.routing && !canRoute(rule, strategy))
    return false;
  // A destination that is in no tensor can only be routed to.
  for (auto [i, factor, axes] : llvm::enumerate(rule.factors, strategy.axes))
    if (!axes.empty() && factor.kind == Factor::Whole &&
        (getRoutedAxes(rule, strategy).empty() ||
         i != rule.routing->destination))
      return false;
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results)) {
    for (const DimRule &dim : tensor.dims) {
      for (size_t i = 1; i < dim.factors.size(); ++i) {
        unsigned major = dim.factors[i - 1], minor = dim.factors[i];
        int64_t ways = strategy.axes[minor].getSize();
        if (ways > 1 &&
            (strategy.axes[major].getSize() != rule.factors[major].size ||
             rule.factors[minor].size % ways != 0))
          return false;
      }
    }
  }
  return true;
}

Axes spmd::getDimAxes(const DimRule &dim, const Strategy &strategy) {
  Axes axes;
  for (unsigned factor : dim.factors)
    axes.append(strategy.axes[factor]);
  return axes;
}

Axes spmd::getFactorAxes(const ShardingRule &rule, const Strategy &strategy,
                         Factor::Kind kind) {
  Axes all;
  for (auto [factor, axes] : llvm::zip(rule.factors, strategy.axes))
    if (factor.kind == kind)
      all.append(axes);
  return all;
}

static Sharding getSharding(const ShardingRule &rule, const Strategy &strategy,
                            const TensorRule &tensor, bool isPending,
                            bool isReduced) {
  Sharding sharding;
  for (const DimRule &dim : tensor.dims)
    sharding.dims.push_back(getDimAxes(dim, strategy));
  Axes partial;
  for (auto [i, factor, axes] : llvm::enumerate(rule.factors, strategy.axes))
    if (isReduced && factor.kind == Factor::Reduced && !tensor.hasFactor(i))
      partial.append(axes);
  if (rule.routing)
    partial = partial.without(getRoutedAxes(rule, strategy));
  Combiner combiner =
      partial.empty() ? strategy.pendingCombiner : rule.combiner;
  if (isPending)
    partial.append(strategy.pending);
  if (partial.empty())
    return sharding;
  return sharding.withPartial(partial, combiner);
}

Sharding spmd::getOperandSharding(const ShardingRule &rule,
                                  const Strategy &strategy, unsigned operand) {
  bool isPending =
      !strategy.pending.empty() &&
      llvm::is_contained(rule.linearSets[strategy.linearSet], operand);
  return getSharding(rule, strategy, rule.operands[operand], isPending,
                     rule.operands[operand].isAccumulator);
}

Sharding spmd::getResultSharding(const ShardingRule &rule,
                                 const Strategy &strategy, unsigned result) {
  return getSharding(rule, strategy, rule.results[result], /*isPending=*/true,
                     /*isReduced=*/true);
}

/// The product of the blocks of the factors of `dim`.
static int64_t getFactorBlock(const ShardingRule &rule,
                              const Strategy &strategy, const DimRule &dim) {
  int64_t block = dim.factors.empty() ? dim.size : 1;
  for (unsigned factor : dim.factors)
    block *= strategy.axes[factor].getBlockSize(rule.factors[factor].size);
  return block;
}

Shape spmd::getLocalResultShape(const ShardingRule &rule,
                                const Strategy &strategy, unsigned result) {
  return llvm::map_to_vector(
      rule.results[result].dims,
      [&](const DimRule &dim) { return getFactorBlock(rule, strategy, dim); });
}

std::optional<Exchange> spmd::getOperandExchange(const ShardingRule &rule,
                                                 const Strategy &strategy,
                                                 unsigned operand) {
  const TensorRule &tensor = rule.operands[operand];
  if (llvm::all_of(tensor.dims, [](const DimRule &dim) {
        return dim.kind != DimRule::Window && dim.factors.size() <= 1;
      }))
    return std::nullopt;
  Exchange exchange{{Exchange::Source()}};
  bool isNeeded = false;
  for (const DimRule &dim : tensor.dims) {
    Axes axes = getDimAxes(dim, strategy);
    Route route{dim.size, axes, axes};
    int64_t have = axes.getBlockSize(dim.size);
    int64_t want = getFactorBlock(rule, strategy, dim);
    if (dim.kind == DimRule::Window) {
      route.count = rule.factors[dim.factors[0]].size;
      route.fromStart = dim.offset;
      if (dim.extent == 1) {
        route.fromStep = dim.step;
      } else {
        route.count = (route.count - 1) * dim.step + dim.extent;
        route.advance = want * dim.step;
        want = (want - 1) * dim.step + dim.extent;
        // What a window has beyond the ends of the tensor is left undefined.
        route.toStart = std::max<int64_t>(-dim.offset, 0);
        route.fromStart += route.toStart;
        route.count =
            std::min(route.count - route.toStart, dim.size - route.fromStart);
      }
    }
    isNeeded |= !axes.empty() &&
                (have != want || route.fromStart != 0 || route.fromStep != 1 ||
                 (route.advance != 0 && route.advance != have));
    exchange.sources[0].localShape.push_back(have);
    exchange.sources[0].routes.push_back(route);
    exchange.localShape.push_back(want);
  }
  return isNeeded ? std::optional(exchange) : std::nullopt;
}

std::optional<Exchange> spmd::getResultExchange(const ShardingRule &rule,
                                                const Strategy &strategy,
                                                unsigned result) {
  const TensorRule &tensor = rule.results[result];
  if (llvm::all_of(tensor.dims,
                   [](const DimRule &dim) { return dim.factors.size() <= 1; }))
    return std::nullopt;
  Exchange::Source source{getLocalResultShape(rule, strategy, result)};
  Shape blocks;
  for (const DimRule &dim : tensor.dims) {
    Axes axes = getDimAxes(dim, strategy);
    source.routes.push_back({dim.size, axes, axes});
    blocks.push_back(axes.getBlockSize(dim.size));
  }
  if (blocks == source.localShape)
    return std::nullopt;
  return Exchange{{source}, blocks};
}

bool spmd::isPlaced(const TensorRule &tensor) {
  return llvm::any_of(tensor.dims, [](const DimRule &dim) {
    return dim.kind == DimRule::Placed;
  });
}

std::optional<Exchange> spmd::getPlacement(const ShardingRule &rule,
                                           const Strategy &strategy) {
  Exchange exchange;
  bool isNeeded = false;
  for (const TensorRule &tensor :
       llvm::make_filter_range(rule.operands, isPlaced)) {
    Exchange::Source &source = exchange.sources.emplace_back();
    for (const DimRule &dim : tensor.dims) {
      Axes axes = getDimAxes(dim, strategy);
      isNeeded |= dim.kind == DimRule::Placed && !axes.empty();
      source.localShape.push_back(axes.getBlockSize(dim.size));
      source.routes.push_back(
          {dim.size, axes, axes, 0, 1, dim.offset, dim.step});
    }
  }
  if (!isNeeded)
    return std::nullopt;
  exchange.localShape = getLocalResultShape(rule, strategy, 0);
  return exchange;
}

Exchange spmd::getMirrorExchange(ArrayRef<int64_t> localShape,
                                 const Axes &axes) {
  Exchange::Source source{Shape(localShape)};
  source.routes.push_back({axes.getSize(), axes, axes, axes.getSize() - 1, -1});
  for (int64_t size : localShape.drop_front())
    source.routes.push_back({size});
  return {{source}, source.localShape};
}
