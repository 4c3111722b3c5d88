//===- Resharder.cpp - The cheapest way between shardings -----------------===//

#include "Spmd/Cost/Resharder.h"

using namespace mlir;
using namespace mlir::spmd;

/// Past this many shardings, only those near the two ends are searched.
static constexpr double kMaxNodes = 500;
/// Past this many graphs, those that serve one pair of ends are forgotten.
static constexpr size_t kMaxGraphs = 30000;
/// Each round of permutes is a call with a list for every device, even on links
/// that are priced with no latency.
static constexpr size_t kMaxRounds = 64;
/// Among paths of one price, this prefers the one of fewest edges.
static constexpr double kEdgeSeconds = 1e-15;

static std::optional<Axes> getTensorRefinement(const Sharding &coarse,
                                               const Sharding &fine,
                                               ArrayRef<int64_t> shape) {
  Axes all;
  for (auto [outer, inner, size] : llvm::zip(coarse.dims, fine.dims, shape)) {
    std::optional<Axes> extra = getRefinement(outer, inner, size);
    if (!extra)
      return std::nullopt;
    all.append(*extra);
  }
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

static int64_t getLocalBytes(RankedTensorType type, const Sharding &sharding) {
  int64_t bytes = getByteWidth(type.getElementType());
  for (auto [axes, size] : llvm::zip(sharding.dims, type.getShape()))
    bytes *= axes.getBlockSize(size);
  return bytes;
}

/// What turns `from` into `to` in one edge. An empty group stands for a slice.
static std::optional<Call> getCall(RankedTensorType type, const Sharding &from,
                                   const Sharding &to) {
  if (from.partial != to.partial) {
    Axes reduced = from.partial.without(to.partial);
    if (reduced.getSize() * to.partial.getSize() != from.partial.getSize())
      return std::nullopt;
    std::optional<Axes> scattered =
        getTensorRefinement(from, to, type.getShape());
    if (!scattered || (!scattered->empty() && *scattered != reduced))
      return std::nullopt;
    return Call{scattered->empty() ? CollectiveKind::AllReduce
                                   : CollectiveKind::ReduceScatter,
                reduced, getLocalBytes(type, to) * scattered->getSize()};
  }
  if (getTensorRefinement(from, to, type.getShape()))
    return Call{CollectiveKind::AllGather, {}, 0};
  if (std::optional<Axes> gathered =
          getTensorRefinement(to, from, type.getShape()))
    return Call{CollectiveKind::AllGather, *gathered,
                getLocalBytes(type, from) * gathered->getSize()};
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

/// Shortest paths among some shardings of one tensor, all partial by a sum.
class Resharder::Graph {
public:
  Graph(RankedTensorType type, std::vector<Sharding> all,
        const Cluster &cluster)
      : type(type), cluster(cluster) {
    for (Sharding &sharding : all) {
      if (!numbers.try_emplace(sharding, nodes.size()).second)
        continue;
      bytes.push_back(getLocalBytes(type, sharding));
      nodes.push_back(std::move(sharding));
    }
    edges.resize(nodes.size());
  }

  struct Tree {
    std::vector<double> seconds;
    std::vector<unsigned> previous;
  };
  /// The paths from `from` that may be taken to `to`.
  const Tree &getTree(unsigned from, unsigned to);

  std::vector<Sharding> nodes;
  std::unordered_map<Sharding, unsigned, Hasher> numbers;

private:
  double priceEdge(unsigned from, unsigned to) const;

  RankedTensorType type;
  const Cluster &cluster;
  std::vector<int64_t> bytes;
  /// Most are never needed, and stay 0.
  std::vector<std::vector<double>> edges;
  DenseMap<std::pair<unsigned, int64_t>, Tree> trees;
};

double Resharder::Graph::priceEdge(unsigned from, unsigned to) const {
  std::optional<Call> call = getCall(type, nodes[from], nodes[to]);
  return call ? cluster.getSeconds(*call) + kEdgeSeconds : INFINITY;
}

const Resharder::Graph::Tree &Resharder::Graph::getTree(unsigned from,
                                                        unsigned to) {
  int64_t bound = std::max(bytes[from], bytes[to]);
  auto [entry, isNew] = trees.try_emplace({from, bound});
  Tree &tree = entry->second;
  if (!isNew)
    return tree;
  tree.seconds.assign(nodes.size(), INFINITY);
  tree.previous.assign(nodes.size(), from);
  tree.seconds[from] = 0;
  // The distances of the open nodes stand side by side, so that one pass both
  // relaxes them and finds the nearest.
  SmallVector<unsigned> open;
  for (unsigned node : llvm::seq<unsigned>(nodes.size()))
    if (node != from && bytes[node] <= bound)
      open.push_back(node);
  SmallVector<double> distances(open.size(), INFINITY);
  for (unsigned node = from; !open.empty();) {
    edges[node].resize(nodes.size());
    double *row = edges[node].data(), reached = tree.seconds[node];
    size_t nearest = 0;
    double least = INFINITY;
    for (size_t i = 0; i < open.size(); ++i) {
      double &edge = row[open[i]];
      if (edge == 0 && reached + kEdgeSeconds < distances[i])
        edge = priceEdge(node, open[i]);
      if (double through = reached + edge;
          edge != 0 && through < distances[i]) {
        distances[i] = through;
        tree.previous[open[i]] = node;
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

std::vector<Sharding> spmd::getAllShardings(int64_t rank, ArrayRef<Axis> atoms,
                                            bool withPartial) {
  // Each list is a dimension's atoms; the last is the partial ones.
  using Lists = SmallVector<SmallVector<Axis, 2>>;
  std::vector<Lists> all{Lists(rank + 1)};
  for (Axis atom : atoms) {
    for (size_t i : llvm::seq(all.size())) {
      for (int64_t list : llvm::seq(rank + withPartial)) {
        size_t length = list < rank ? all[i][list].size() : 0;
        for (size_t position = 0; position <= length; ++position) {
          Lists grown = all[i];
          grown[list].insert(grown[list].begin() + position, atom);
          all.push_back(std::move(grown));
        }
      }
    }
  }
  std::vector<Sharding> shardings;
  for (const Lists &lists : all) {
    Sharding &sharding = shardings.emplace_back();
    for (ArrayRef<Axis> list : lists) {
      sharding.dims.emplace_back();
      for (Axis atom : list)
        sharding.dims.back().append(atom);
    }
    sharding.partial = sharding.dims.pop_back_val().sorted();
  }
  return shardings;
}

/// The axes of `mesh`, cut wherever a part that is `used` begins or ends. Fails
/// if two cuts do not nest, as 2 * 3 and 3 * 2 do not.
static std::optional<SmallVector<Axis>> getAtoms(const Mesh &mesh,
                                                 ArrayRef<Axis> used) {
  SmallVector<Axis> atoms;
  for (Axis whole : mesh.getAxes()) {
    SmallVector<int32_t> cuts{whole.stride * whole.size, whole.stride};
    for (Axis part : used)
      if (part.meshAxis == whole.meshAxis)
        cuts.append({part.stride * part.size, part.stride});
    llvm::sort(cuts, std::greater<>());
    for (auto [top, bottom] : llvm::zip(cuts, llvm::drop_begin(cuts))) {
      if (top % bottom != 0)
        return std::nullopt;
      if (top != bottom)
        atoms.push_back({whole.meshAxis, bottom, top / bottom});
    }
  }
  return atoms;
}

/// Whether `part` is a digit of one of the `sorted` axes.
static bool contains(const Axes &sorted, Axis part) {
  return llvm::any_of(sorted, [&](Axis axis) {
    return part.meshAxis == axis.meshAxis && part.stride % axis.stride == 0 &&
           axis.stride * axis.size % (part.stride * part.size) == 0;
  });
}

/// `base` with each dimension extended by the axes of `guide` that it is free
/// to take: those in `reduced`, and if `slices`, the unused ones.
static Sharding extendToward(Sharding base, const Sharding &guide,
                             const Axes &reduced, bool slices) {
  Axes taken = base.getUsedAxes().without(reduced);
  for (auto [axes, wanted] : llvm::zip(base.dims, guide.dims))
    for (Axis axis : wanted)
      if (!taken.overlaps(axis) && (slices || reduced.overlaps(axis)) &&
          !base.getSplitAxes().overlaps(axis) &&
          (!base.partial.overlaps(axis) || contains(base.partial, axis)))
        axes.append(axis);
  base.partial = base.partial.without(base.getSplitAxes());
  return base;
}

/// The shardings that a good path is likely to pass: slice, reduce, exchange,
/// gather.
static std::vector<Sharding> getShortlist(const Sharding &from,
                                          const Sharding &to) {
  std::vector<Sharding> list{from, to,
                             from.withPartial(to.partial, to.combiner)};
  Axes reduced = from.partial.without(to.partial);
  for (const Sharding &sliced : {from, extendToward(from, to, {}, true)}) {
    Sharding scattered = extendToward(sliced, to, reduced, false);
    for (const Sharding &sharding : {sliced, scattered}) {
      list.push_back(sharding);
      list.push_back(sharding.withPartial(to.partial, to.combiner));
    }
  }
  list.push_back(extendToward(to, from, {}, true));
  Axes leaving = from.getSplitAxes().without(to.getUsedAxes());
  for (size_t dim : llvm::seq(to.dims.size())) {
    list.push_back(to);
    list.back().dims[dim].append(leaving);
  }
  return list;
}

size_t Resharder::KeyHasher::operator()(const Key &key) const {
  return llvm::hash_combine(std::get<0>(key),
                            llvm::hash_combine_range(std::get<1>(key)),
                            llvm::hash_combine_range(std::get<2>(key)));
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
      if (contains(source.partial, axis))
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
  bool isExhaustive = atoms && estimate <= kMaxNodes;

  if (graphs.size() > kMaxGraphs)
    std::erase_if(graphs, [](const auto &entry) {
      return !std::get<2>(entry.first).empty();
    });
  std::unique_ptr<Graph> &graph =
      graphs[isExhaustive ? Key{type, *atoms, {}} : Key{type, {}, {from, to}}];
  if (!graph)
    graph = std::make_unique<Graph>(
        type,
        isExhaustive ? getAllShardings(type.getRank(), *atoms, true)
                     : getShortlist(from, to),
        cluster);
  return use(*graph, graph->numbers.at(from), graph->numbers.at(to));
}

double Resharder::getSeconds(RankedTensorType type, const Sharding &from,
                             const Sharding &to) {
  if (from == to || type.getNumElements() == 0 ||
      (from.partial.empty() && getTensorRefinement(from, to, type.getShape())))
    return 0;
  auto getNumber = [&](const Sharding &sharding) {
    return numbers.try_emplace(sharding, numbers.size()).first->second;
  };
  auto [known, isNew] =
      prices.try_emplace({type, getNumber(from), getNumber(to)});
  if (isNew)
    known->second =
        search(type, from, to, [](Graph &graph, unsigned a, unsigned b) {
          return graph.getTree(a, b).seconds[b];
        });
  return known->second;
}

std::vector<ReshardEdge> Resharder::findPath(RankedTensorType type,
                                             const Sharding &from,
                                             const Sharding &to) {
  if (from == to)
    return {};
  return search(type, from, to, [&](Graph &graph, unsigned a, unsigned b) {
    const Graph::Tree &tree = graph.getTree(a, b);
    std::vector<ReshardEdge> path;
    for (; b != a; b = tree.previous[b]) {
      ReshardEdge edge =
          *getEdge(type, graph.nodes[tree.previous[b]], graph.nodes[b]);
      edge.result = edge.result.withPartial(edge.result.partial, from.combiner);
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
