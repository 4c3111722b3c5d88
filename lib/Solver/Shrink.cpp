//===- Shrink.cpp - Exact reductions --------------------------------------===//

#include "Shrink.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <numeric>

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

Plan Reduction::project(Plan plan) const {
  for (const auto &step : steps)
    if (const auto *narrowing = std::get_if<Narrowing>(&step))
      plan[narrowing->vertex] = narrowing->substitutes[plan[narrowing->vertex]];
  Plan result;
  for (unsigned v : survivors)
    result.push_back(plan[v]);
  return result;
}

Plan Reduction::expand(const Plan &plan) const {
  Plan result(originalSize);
  for (auto [v, choice] : zip_equal(survivors, plan))
    result[v] = choice;
  for (const auto &step : reverse(steps)) {
    if (const auto *narrowing = std::get_if<Narrowing>(&step)) {
      result[narrowing->vertex] = narrowing->kept[result[narrowing->vertex]];
      continue;
    }
    const auto &removal = std::get<Removal>(step);
    size_t index = 0;
    for (Removal::Key key : removal.keys)
      index = index * key.size + result[key.vertex];
    result[removal.vertex] = removal.choices[index];
  }
  return result;
}

template <typename T>
static std::vector<T> gather(const std::vector<T> &values,
                             ArrayRef<unsigned> indices) {
  std::vector<T> result;
  result.reserve(indices.size());
  for (unsigned index : indices)
    result.push_back(values[index]);
  return result;
}

namespace {
/// Finds the least of a range of values in constant time.
class RangeMinima {
public:
  explicit RangeMinima(std::vector<int64_t> values) {
    levels.push_back(std::move(values));
    for (size_t half = 1; half < levels.back().size(); half *= 2) {
      std::vector<int64_t> level(levels.back().size() - half);
      for (auto [i, least] : enumerate(level))
        least = std::min(levels.back()[i], levels.back()[i + half]);
      levels.push_back(std::move(level));
    }
  }

  int64_t get(const Load &load) const {
    unsigned level = Log2_32(load.end - load.begin);
    return std::min(levels[level][load.begin],
                    levels[level][load.end - (1u << level)]);
  }

private:
  std::vector<std::vector<int64_t>> levels;
};

class Shrinker {
public:
  Shrinker(Graph &graph, MatrixPool &pool, Clock &clock)
      : graph(graph), vertices(graph.vertices), pool(pool), clock(clock),
        arcs(graph.size()), dirty(graph.size(), true), removed(graph.size()) {}

  std::optional<Reduction> run(Score known);

private:
  void connect(unsigned from, unsigned to, const Matrix *costs);
  std::map<unsigned, const Matrix *> disconnect(unsigned v);
  void remove(Reduction::Removal removal);
  void applyLimit(Score known);
  bool dropChoices(unsigned v);
  void findDominated(unsigned v, std::vector<unsigned> &substitutes);
  void removeIfImplied(unsigned v);
  void contract(unsigned v, unsigned into);
  void eliminate(unsigned v);
  void compact();

  Graph &graph;
  std::vector<Vertex> &vertices;
  MatrixPool &pool;
  Clock &clock;
  /// Stands in for `Vertex::arcs`, which is slow to edit at high degree.
  std::vector<std::map<unsigned, const Matrix *>> arcs;
  std::vector<bool> dirty, removed;
  Reduction reduction;
};
} // namespace

/// Adds an edge, moving what it can onto the two vertices. That forbids the
/// choices that the edge leaves without a partner.
void Shrinker::connect(unsigned from, unsigned to, const Matrix *costs) {
  clock.charge(900);
  if (auto it = arcs[from].find(to); it != arcs[from].end()) {
    clock.charge(4 * costs->entries.size());
    costs = pool.add(costs, it->second);
    arcs[from].erase(it);
    arcs[to].erase(from);
  }
  const Decomposition &parts = pool.decompose(costs);
  addTo(vertices[from].costs.data(), parts.rowCosts);
  addTo(vertices[to].costs.data(), parts.columnCosts);
  dirty[from] = dirty[to] = true;
  if (parts.rest) {
    arcs[from][to] = parts.rest;
    arcs[to][from] = parts.rest->transpose;
  }
}

std::map<unsigned, const Matrix *> Shrinker::disconnect(unsigned v) {
  for (unsigned to : make_first_range(arcs[v])) {
    arcs[to].erase(v);
    dirty[to] = true;
  }
  return std::exchange(arcs[v], {});
}

void Shrinker::remove(Reduction::Removal removal) {
  removed[removal.vertex] = true;
  vertices[removal.vertex] = {};
  reduction.steps.emplace_back(std::move(removal));
}

/// Takes what every choice holds out of the room, forbids choices that exceed
/// the rest alone, and forgets loads that can never help to exceed it.
void Shrinker::applyLimit(Score known) {
  RangeSums floor(graph.room.size()), ceiling(graph.room.size());
  for (Vertex &vertex : vertices) {
    mergeLoads(vertex.loads);
    for (Load &load : vertex.loads) {
      auto [least, most] = std::ranges::minmax(load.usages);
      for (int64_t &usage : load.usages)
        usage -= least;
      floor.add(load, least);
      ceiling.add(load, most - least);
      clock.charge(200 + 6 * vertex.size());
    }
  }
  std::vector<int64_t> held = std::move(floor).finish();
  std::vector<int64_t> spare = std::move(ceiling).finish();
  for (size_t t = 0; t < held.size(); ++t) {
    graph.room[t] -= held[t];
    spare[t] = graph.room[t] - spare[t];
  }

  RangeMinima leastRoom(graph.room), leastSpare(std::move(spare));
  for (auto [v, vertex] : enumerate(vertices)) {
    size_t numLoads = vertex.loads.size();
    erase_if(vertex.loads, [&](const Load &load) {
      return leastSpare.get(load) >= 0 || all_equal(load.usages);
    });
    if (vertex.loads.size() != numLoads)
      dirty[v] = true;
    if (isForbidden(known.cost))
      continue;
    for (const Load &load : vertex.loads) {
      int64_t most = leastRoom.get(load) + known.overflow;
      for (auto [cost, usage] : zip_equal(vertex.costs, load.usages)) {
        if (usage > most) {
          cost = kHuge;
          dirty[v] = true;
        }
      }
    }
  }
}

/// Points each choice at one that is no worse whatever the neighbours do.
void Shrinker::findDominated(unsigned v, std::vector<unsigned> &substitutes) {
  // The test is quadratic in the number of choices.
  constexpr unsigned kMostChoices = 256;
  const Vertex &vertex = vertices[v];
  size_t size = vertex.size();
  if (size > kMostChoices)
    return;
  std::vector<double> regrets(size * size);
  for (const Matrix *costs : make_second_range(arcs[v]))
    addTo(regrets.data(), pool.getRegrets(costs)->entries);
  clock.charge((3 + arcs[v].size()) * (size * size + 60));

  for (unsigned i = size; i-- > 0;) {
    for (unsigned j = 0; j < size && substitutes[i] == i; ++j) {
      auto holdsNoMore = [&](const Load &load) {
        return load.usages[j] <= load.usages[i];
      };
      if (vertex.costs[j] + regrets[i * size + j] <= vertex.costs[i] &&
          substitutes[j] == j && i != j && all_of(vertex.loads, holdsNoMore))
        substitutes[i] = j;
    }
  }
}

/// Drops forbidden or else dominated choices. Fails if none would be left.
bool Shrinker::dropChoices(unsigned v) {
  Vertex &vertex = vertices[v];
  auto allowed = find_if_not(vertex.costs, isForbidden);
  if (allowed == vertex.costs.end())
    return false;
  std::vector<unsigned> substitutes(vertex.size());
  for (auto [i, cost] : enumerate(vertex.costs))
    substitutes[i] = isForbidden(cost) ? allowed - vertex.costs.begin() : i;
  if (none_of(vertex.costs, isForbidden))
    findDominated(v, substitutes);

  std::vector<unsigned> kept;
  for (auto [i, substitute] : enumerate(substitutes))
    if (substitute == i)
      kept.push_back(i);
  if (kept.size() == vertex.size())
    return true;

  vertex.costs = gather(vertex.costs, kept);
  for (Load &load : vertex.loads)
    load.usages = gather(load.usages, kept);
  for (auto [to, costs] : disconnect(v))
    connect(v, to, pool.selectRows(costs, kept));
  dirty[v] = true;

  std::vector<unsigned> renumbered;
  for (unsigned substitute : substitutes) {
    while (substitutes[substitute] != substitute)
      substitute = substitutes[substitute];
    renumbered.push_back(lower_bound(kept, substitute) - kept.begin());
  }
  reduction.steps.emplace_back(
      Reduction::Narrowing{v, std::move(kept), std::move(renumbered)});
  return true;
}

/// Merges `v` into a neighbour each of whose choices allows only one of its.
void Shrinker::contract(unsigned v, unsigned into) {
  const std::vector<unsigned> &forced = arcs[into][v]->forcedColumns;
  Vertex &source = vertices[v], &target = vertices[into];
  addTo(target.costs.data(), gather(source.costs, forced));
  for (const Load &load : source.loads)
    target.loads.push_back({load.begin, load.end, gather(load.usages, forced)});
  // The edge between the two is zero wherever it is allowed.
  for (auto [to, costs] : disconnect(v))
    if (to != into)
      connect(into, to, pool.selectRows(costs, forced));
  remove({v, {{into, target.size()}}, forced});
}

/// Replaces a vertex that has no loads and at most two neighbours by the cost
/// of its best answer to them.
void Shrinker::eliminate(unsigned v) {
  const std::vector<double> &own = vertices[v].costs;
  Reduction::Removal removal{v};
  // An absent neighbour acts as one with a single, free choice.
  const Matrix *none = pool.get(1, std::vector<double>(own.size()));
  const Matrix *sides[2] = {none, none};
  for (auto [to, costs] : disconnect(v)) {
    sides[removal.keys.size()] = costs->transpose;
    removal.keys.push_back({to, costs->columns});
  }

  std::vector<double> best, sum;
  for (unsigned i = 0; i < sides[0]->rows; ++i) {
    sum = own;
    addTo(sum.data(), (*sides[0])[i]);
    best.resize(best.size() + sides[1]->rows);
    double *row = &*(best.end() - sides[1]->rows);
    minimizeOverRows(*sides[1]->transpose, sum.data(), row);
    for (unsigned j = 0; j < sides[1]->rows; ++j) {
      unsigned choice = 0;
      while (choice + 1 < own.size() &&
             sum[choice] + (*sides[1])[j][choice] != row[j])
        ++choice;
      removal.choices.push_back(choice);
    }
  }
  clock.charge(best.size() * (20 + 2 * own.size()));

  if (removal.keys.empty())
    graph.constant += best.front();
  else if (removal.keys.size() == 1)
    addTo(vertices[removal.keys[0].vertex].costs.data(), best);
  else
    connect(removal.keys[0].vertex, removal.keys[1].vertex,
            pool.get(sides[0]->rows, std::move(best)));
  remove(std::move(removal));
}

void Shrinker::removeIfImplied(unsigned v) {
  auto weight = [&](unsigned u) {
    return arcs[u].size() + vertices[u].loads.size();
  };
  for (auto [to, costs] : arcs[v]) {
    if (costs->transpose->forcedColumns.empty())
      continue;
    // Moving the lighter into the heavier keeps the total work near-linear.
    bool isOneToOne = !costs->forcedColumns.empty();
    if (isOneToOne && weight(v) > weight(to))
      return contract(to, v);
    if (isOneToOne || arcs[v].size() <= arcs[to].size() + 2)
      return contract(v, to);
  }

  if (!vertices[v].loads.empty() || arcs[v].size() > 2)
    return;
  // A short cut around a vertex with few choices can outgrow both its edges.
  size_t before = 0, after = 1;
  for (const Matrix *costs : make_second_range(arcs[v])) {
    before += costs->entries.size();
    after *= costs->columns;
  }
  if (after <= 2 * before + 1)
    eliminate(v);
}

void Shrinker::compact() {
  std::vector<unsigned> renumbered(graph.size());
  std::vector<Vertex> remaining;
  for (unsigned v : seq(graph.size())) {
    if (removed[v])
      continue;
    renumbered[v] = remaining.size();
    reduction.survivors.push_back(v);
    remaining.push_back(std::move(vertices[v]));
  }
  for (auto [v, vertex] : zip_equal(reduction.survivors, remaining))
    for (auto [to, costs] : arcs[v])
      vertex.arcs.push_back({renumbered[to], costs});
  vertices = std::move(remaining);
}

std::optional<Reduction> Shrinker::run(Score known) {
  reduction.originalSize = graph.size();
  reduction.steps.reserve(2 * graph.size());
  for (auto [v, vertex] : enumerate(vertices))
    for (Arc arc : std::exchange(vertex.arcs, {}))
      if (v < arc.to)
        connect(v, arc.to, arc.costs);

  auto visit = [&](unsigned v) {
    while (dirty[v] && !removed[v]) {
      dirty[v] = false;
      clock.charge(600);
      if (!dropChoices(v))
        return false;
      if (!dirty[v])
        removeIfImplied(v);
    }
    dirty[v] = false;
    return true;
  };
  applyLimit(known);
  while (is_contained(dirty, true)) {
    // Sweeping both ways carries a change along a whole chain at once.
    do {
      if (!all_of(seq(graph.size()), visit) ||
          !all_of(reverse(seq(graph.size())), visit))
        return std::nullopt;
    } while (is_contained(dirty, true));
    applyLimit(known);
  }
  compact();
  return std::move(reduction);
}

std::optional<Reduction> solver::shrink(Graph &graph, Score known,
                                        MatrixPool &pool, Clock &clock) {
  return Shrinker(graph, pool, clock).run(known);
}
