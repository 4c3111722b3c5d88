//===- Resharder.cpp - The cheapest way between shardings -----------------===//

#include "Spmd/Cost/Resharder.h"
#include "Waypoints.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;

/// Past this many shardings, only those near the two ends are searched.
static constexpr double kMaxNodes = 500;
/// Each round of permutes is a call with a list for every device, even on links
/// that are priced with no latency.
static constexpr size_t kMaxRounds = 64;
/// Among paths of one price, this prefers the one of fewest edges.
static constexpr double kEdgeSeconds = 1e-15;

/// Whether each block of `fine` lies within one of `coarse`.
static bool refines(const Sharding &coarse, const Sharding &fine,
                    ArrayRef<int64_t> shape) {
  return llvm::all_of(llvm::seq(shape.size()), [&](size_t dim) {
    return coarse.dims[dim] == fine.dims[dim] ||
           getRefinement(coarse.dims[dim], fine.dims[dim], shape[dim]);
  });
}

/// The axes by which it does.
static std::optional<Axes> getTensorRefinement(const Sharding &coarse,
                                               const Sharding &fine,
                                               ArrayRef<int64_t> shape) {
  if (!refines(coarse, fine, shape))
    return std::nullopt;
  Axes all;
  for (auto [outer, inner, size] : llvm::zip(coarse.dims, fine.dims, shape))
    if (outer != inner)
      all.append(*getRefinement(outer, inner, size));
  return all.sorted();
}

/// An exchange is priced by the largest piece that it could have.
static Call getCall(const RegularExchange &exchange, Type element) {
  int64_t bytes = exchange.largest * getByteWidth(element);
  if (exchange.isPermute)
    return {CollectiveKind::Permute, exchange.group, bytes};
  return {CollectiveKind::AllToAll, exchange.group,
          bytes * exchange.group.getSize()};
}

/// What turns `from` into `to` in one edge. An empty group stands for a slice.
static std::optional<Call> getCall(RankedTensorType type, const Sharding &from,
                                   const Sharding &to) {
  if (from.partial != to.partial) {
    std::optional<Axes> scattered =
        from.partial.getSize() > to.partial.getSize()
            ? getTensorRefinement(from, to, type.getShape())
            : std::nullopt;
    if (!scattered)
      return std::nullopt;
    Axes reduced = from.partial.without(to.partial);
    if (reduced.getSize() * to.partial.getSize() != from.partial.getSize())
      return std::nullopt;
    if (!scattered->empty() && *scattered != reduced)
      return std::nullopt;
    return Call{scattered->empty() ? CollectiveKind::AllReduce
                                   : CollectiveKind::ReduceScatter,
                reduced, to.getLocalBytes(type) * scattered->getSize()};
  }
  if (refines(from, to, type.getShape()))
    return Call{CollectiveKind::AllGather, {}, 0};
  if (std::optional<Axes> gathered =
          getTensorRefinement(to, from, type.getShape()))
    return Call{CollectiveKind::AllGather, *gathered,
                from.getLocalBytes(type) * gathered->getSize()};
  return getCall(RegularExchange(type.getShape(), from, to),
                 type.getElementType());
}

std::optional<ReshardEdge> Resharder::getEdge(RankedTensorType type,
                                              const Sharding &from,
                                              const Sharding &to) {
  std::optional<Call> call = getCall(type, from, to);
  if (!call)
    return std::nullopt;
  return ReshardEdge{call->bytes ? call : std::nullopt, to};
}

namespace {
/// The shortest paths from one sharding.
struct Tree {
  SmallVector<double, 24> seconds;
  SmallVector<unsigned, 24> previous;
};
} // namespace

static double priceEdge(RankedTensorType type, const Sharding &from,
                        const Sharding &to, const Cluster &cluster) {
  std::optional<Call> call = getCall(type, from, to);
  return call ? cluster.getSeconds(*call) + kEdgeSeconds : INFINITY;
}

/// Dijkstra's search, through the nodes of at most `bound` bytes. It stops at
/// `goal`, if there is one.
template <typename PriceFn>
static Tree growTree(ArrayRef<Sharding> nodes, ArrayRef<int64_t> bytes,
                     int64_t bound, unsigned from, std::optional<unsigned> goal,
                     PriceFn getPrice) {
  Tree tree;
  tree.seconds.assign(bytes.size(), INFINITY);
  tree.previous.assign(bytes.size(), from);
  tree.seconds[from] = 0;
  // The distances of the open nodes stand side by side, so that one pass both
  // relaxes them and finds the nearest.
  SmallVector<unsigned, 24> open;
  // No edge adds terms to a sum.
  const Axes &partial = nodes[from].partial;
  for (unsigned node : llvm::seq<unsigned>(bytes.size()))
    if (node != from && bytes[node] <= bound &&
        (nodes[node].partial == partial ||
         nodes[node].partial.getSize() < partial.getSize()))
      open.push_back(node);
  SmallVector<double, 24> distances(open.size(), INFINITY);
  for (unsigned node = from; !open.empty() && node != goal;) {
    double reached = tree.seconds[node], least = INFINITY;
    size_t nearest = 0;
    for (size_t i = 0; i < open.size(); ++i) {
      if (reached + kEdgeSeconds < distances[i]) {
        if (double through = reached + getPrice(node, open[i]);
            through < distances[i]) {
          distances[i] = through;
          tree.previous[open[i]] = node;
        }
      }
      if (distances[i] < least)
        std::tie(least, nearest) = std::pair(distances[i], i);
    }
    if (std::isinf(least))
      break;
    tree.seconds[node = open[nearest]] = least;
    open.erase(open.begin() + nearest);
    distances.erase(distances.begin() + nearest);
  }
  return tree;
}

/// All the shardings of one tensor over some axes, partial by a sum.
class Resharder::Graph {
public:
  Graph(RankedTensorType type, ArrayRef<Axis> atoms, const Cluster &cluster)
      : type(type), cluster(cluster) {
    for (Sharding &sharding : getAllShardings(type.getRank(), atoms, true)) {
      if (!numbers.try_emplace(sharding, nodes.size()).second)
        continue;
      bytes.push_back(sharding.getLocalBytes(type));
      nodes.push_back(std::move(sharding));
    }
    edges.resize(nodes.size());
  }

  /// The paths from `from` that may be taken to `to`.
  const Tree &getTree(unsigned from, unsigned to);

  std::vector<Sharding> nodes;
  std::unordered_map<Sharding, unsigned, Hasher> numbers;

private:
  RankedTensorType type;
  const Cluster &cluster;
  std::vector<int64_t> bytes;
  /// Most are never needed, and stay 0.
  std::vector<std::vector<double>> edges;
  std::map<std::pair<unsigned, int64_t>, Tree> trees;
};

const Tree &Resharder::Graph::getTree(unsigned from, unsigned to) {
  int64_t bound = std::max(bytes[from], bytes[to]);
  auto [entry, isNew] = trees.try_emplace({from, bound});
  auto getPrice = [&](unsigned tail, unsigned head) {
    if (edges[tail].empty())
      edges[tail].resize(nodes.size());
    double &edge = edges[tail][head];
    if (edge == 0)
      edge = priceEdge(type, nodes[tail], nodes[head], cluster);
    return edge;
  };
  if (isNew)
    entry->second = growTree(nodes, bytes, bound, from, std::nullopt, getPrice);
  return entry->second;
}

size_t Resharder::KeyHasher::operator()(const Key &key) const {
  return llvm::hash_combine(key.first, llvm::hash_combine_range(key.second));
}

Resharder::Resharder(const Mesh &mesh, const Cluster &cluster, Axes stages)
    : mesh(mesh), cluster(cluster), stages(std::move(stages)) {}
Resharder::~Resharder() = default;

template <typename Fn>
auto Resharder::search(RankedTensorType type, const Sharding &source,
                       const Sharding &target, Fn use) {
  Axes kept;
  if (source.combiner == target.combiner)
    for (Axis axis : target.partial)
      if (hasDigit(source.partial, axis))
        kept.append(axis);
  Sharding from = source.withPartial(source.partial, Combiner::Sum);
  Sharding to = target.withPartial(kept, Combiner::Sum);

  SmallVector<Axis> used;
  for (const Sharding *end : {&from, &to}) {
    llvm::append_range(used, end->partial);
    for (const Axes &axes : end->dims)
      llvm::append_range(used, axes);
  }
  std::optional<SmallVector<Axis>> atoms = getAtoms(mesh, used);
  auto isOfStages = [&](Axis axis) { return stages.overlaps(axis); };
  if (atoms && llvm::none_of(used, isOfStages))
    llvm::erase_if(*atoms, isOfStages);
  // Each atom splits a dimension, is partial or is unused, and may stand before
  // or after the earlier ones.
  double estimate = 1;
  for (size_t i : llvm::seq(atoms ? atoms->size() : 0))
    estimate *= type.getRank() + 2 + i / 2.0;
  if (atoms && estimate <= kMaxNodes) {
    std::unique_ptr<Graph> &graph = graphs[{type, *atoms}];
    if (!graph)
      graph = std::make_unique<Graph>(type, *atoms, cluster);
    unsigned goal = graph->numbers.at(to);
    return use(graph->nodes, graph->getTree(graph->numbers.at(from), goal),
               goal);
  }

  SmallVector<Sharding, 16> nodes = getShortlist(from, to);
  auto bytes = llvm::map_to_vector<16>(
      nodes, [&](const Sharding &node) { return node.getLocalBytes(type); });
  unsigned goal = llvm::find(nodes, to) - nodes.begin();
  return use(
      nodes,
      growTree(nodes, bytes, std::max(bytes.front(), bytes[goal]), 0, goal,
               [&](unsigned tail, unsigned head) {
                 return priceEdge(type, nodes[tail], nodes[head], cluster);
               }),
      goal);
}

double Resharder::getSeconds(RankedTensorType type, const Sharding &from,
                             const Sharding &to) {
  if (from == to || type.getNumElements() == 0 ||
      (from.partial.empty() && refines(from, to, type.getShape())))
    return 0;
  auto getNumber = [&](const Sharding &sharding) {
    return numbers.try_emplace(sharding, numbers.size()).first->second;
  };
  auto [known, isNew] =
      prices.try_emplace({type, getNumber(from), getNumber(to)});
  if (isNew)
    known->second = search(type, from, to,
                           [](ArrayRef<Sharding>, const Tree &tree,
                              unsigned goal) { return tree.seconds[goal]; });
  return known->second;
}

std::vector<ReshardEdge> Resharder::findPath(RankedTensorType type,
                                             const Sharding &from,
                                             const Sharding &to) {
  if (from == to)
    return {};
  return search(type, from, to,
                [&](ArrayRef<Sharding> nodes, const Tree &tree, unsigned node) {
                  std::vector<ReshardEdge> path;
                  // The first node is its own previous one.
                  for (; node != tree.previous[node];
                       node = tree.previous[node]) {
                    ReshardEdge edge =
                        *getEdge(type, nodes[tree.previous[node]], nodes[node]);
                    edge.result = edge.result.withPartial(edge.result.partial,
                                                          from.combiner);
                    path.insert(path.begin(), edge);
                  }
                  return path;
                });
}

SmallVector<Call> spmd::chooseCalls(const Traffic &traffic,
                                    int64_t elementBytes,
                                    const Cluster &cluster) {
  SmallVector<Call> permutes;
  double seconds = 0;
  for (const Traffic::Round &round : traffic.rounds) {
    permutes.push_back(
        {CollectiveKind::Permute, traffic.group, round.largest * elementBytes});
    seconds += cluster.getSeconds(permutes.back());
  }
  if (permutes.size() <= 1)
    return permutes;
  Call once{CollectiveKind::AllToAll, traffic.group,
            permutes.front().bytes * traffic.group.getSize()};
  return permutes.size() > kMaxRounds || cluster.getSeconds(once) < seconds
             ? SmallVector<Call>{once}
             : permutes;
}

std::optional<Call> spmd::getRegularAllToAll(Operation *op, const Mesh &mesh) {
  std::optional<RegularExchange> regular = RegularExchange::of(op, mesh);
  if (!regular)
    return std::nullopt;
  return getCall(*regular, getElementTypeOrSelf(op->getResult(0)));
}
