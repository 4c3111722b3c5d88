//===- Elimination.cpp - Exact solutions of narrow subproblems ------------===//

#include "Elimination.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <queue>

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

Eliminator::Eliminator(const Graph &graph, const Watchlist &watchlist,
                       Clock &clock, Random &random)
    : graph(graph), watchlist(watchlist), clock(clock), random(random),
      variableOf(graph.size(), kNone) {}

void Eliminator::release(unsigned v, ArrayRef<unsigned> choices) {
  variableOf[v] = variables.size();
  variables.push_back({v, SmallVector<unsigned, 16>(choices)});
}

size_t Eliminator::allocate(size_t count) {
  numEntries += count;
  if (entries.size() < numEntries)
    entries.resize(numEntries);
  return numEntries - count;
}

/// Drops the choices that a vertex outside the region forbids.
void Eliminator::dropBlockedChoices(const Plan &plan) {
  for (Variable &variable : variables) {
    unsigned present = plan[variable.vertex];
    for (const Arc &arc : graph.vertices[variable.vertex].arcs) {
      if (variableOf[arc.to] != kNone)
        continue;
      ArrayRef<double> costs = (*arc.costs->transpose)[plan[arc.to]];
      erase_if(variable.choices, [&](unsigned choice) {
        return isForbidden(costs[choice]) && choice != present;
      });
      clock.charge(20 + 2 * variable.choices.size());
    }
  }
}

/// Takes the variable with the smallest table first.
std::vector<unsigned> Eliminator::chooseOrder(double tableLimit) {
  std::vector<SmallDenseSet<unsigned, 8>> neighbours(variables.size());
  auto isOpen = [&](unsigned x) {
    return x != kNone && variables[x].choices.size() > 1;
  };
  for (unsigned x : make_filter_range(seq<unsigned>(variables.size()), isOpen))
    for (const Arc &arc : graph.vertices[variables[x].vertex].arcs)
      if (isOpen(variableOf[arc.to]))
        neighbours[x].insert(variableOf[arc.to]);

  using Entry = std::pair<double, unsigned>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  // Zero for variables that are out of the queue.
  std::vector<double> tableSizes(variables.size());
  auto enqueue = [&](unsigned x) {
    constexpr unsigned kWidest = 16;
    double size = variables[x].choices.size();
    if (neighbours[x].size() > kWidest)
      size = kHuge;
    else
      for (unsigned y : neighbours[x])
        size *= variables[y].choices.size();
    if (size != std::exchange(tableSizes[x], size))
      queue.push({size, x});
    clock.charge(200);
  };
  for (unsigned x : make_filter_range(seq<unsigned>(variables.size()), isOpen))
    enqueue(x);

  std::vector<unsigned> order;
  while (!queue.empty()) {
    auto [size, x] = queue.top();
    if (size != tableSizes[x]) {
      queue.pop();
      continue;
    }
    // The order within a hash set may differ between builds.
    SmallVector<unsigned> around(neighbours[x].begin(), neighbours[x].end());
    if (size <= tableLimit || around.empty()) {
      variables[x].position = order.size();
      order.push_back(x);
      for (unsigned y : around)
        for (unsigned z : around)
          if (y != z)
            neighbours[y].insert(z);
    } else {
      // Holding a well-connected variable still cuts the most cycles.
      around.push_back(x);
      sort(around);
      double most = 0;
      for (unsigned y : around) {
        double weight = neighbours[y].size() * (0.3 + random.unit());
        if (weight > most) {
          most = weight;
          x = y;
        }
      }
      around.assign(neighbours[x].begin(), neighbours[x].end());
    }
    tableSizes[x] = 0;
    for (unsigned y : around) {
      neighbours[y].erase(x);
      enqueue(y);
    }
  }
  return order;
}

/// Adds the tables of a variable's own costs and of its edges to later ones.
void Eliminator::fillBucket(unsigned x, const Plan &plan) {
  Variable &variable = variables[x];
  const Vertex &vertex = graph.vertices[variable.vertex];
  size_t size = variable.choices.size();
  auto copyChoices = [&](ArrayRef<double> costs) {
    size_t offset = allocate(size);
    double *target = &entries[offset];
    for (unsigned choice : variable.choices)
      *target++ = costs[choice];
    clock.charge(10 + size);
  };

  SmallVector<double, 64> own(vertex.size());
  watchlist.getPricedCosts(variable.vertex, own.data());
  for (const Arc &arc : vertex.arcs) {
    const Matrix &costs = *arc.costs->transpose;
    unsigned y = variableOf[arc.to];
    if (y == kNone || variables[y].position == kNone) {
      addTo(own.data(), costs[plan[arc.to]]);
    } else if (variables[y].position > variable.position) {
      variable.bucket.push_back({{x, y}, numEntries});
      for (unsigned choice : variables[y].choices)
        copyChoices(costs[choice]);
    }
  }
  variable.bucket.push_back({{x}, numEntries});
  copyChoices(own);
  clock.charge(500 + vertex.arcs.size() * (60 + vertex.size()));
}

/// The least of `lhs[i] + rhs[i]`.
static double minimizeSum(const double *lhs, const double *rhs, size_t size) {
  // Independent minima do not wait for each other.
  double least[4] = {kHuge * kHuge, least[0], least[0], least[0]};
  size_t i = 0;
  for (; i + 4 <= size; i += 4)
    for (size_t k = 0; k < 4; ++k)
      least[k] = std::min(least[k], lhs[i + k] + rhs[i + k]);
  for (; i < size; ++i)
    least[0] = std::min(least[0], lhs[i] + rhs[i]);
  return std::min(std::min(least[0], least[1]), std::min(least[2], least[3]));
}

/// Minimizes a variable out of its bucket, into the bucket of a later one.
void Eliminator::eliminate(unsigned x) {
  const Variable &variable = variables[x];
  Table result;
  for (const Table &table : variable.bucket)
    append_range(result.scope, drop_begin(table.scope));
  if (result.scope.empty())
    return;
  std::ranges::sort(result.scope, {},
                    [&](unsigned y) { return variables[y].position; });
  result.scope.erase(unique(result.scope), result.scope.end());

  SmallVector<size_t> extents;
  for (unsigned y : result.scope)
    extents.push_back(variables[y].choices.size());
  size_t count = product_of(extents), rank = extents.size();
  result.offset = allocate(count);

  // Tables that do not depend on the innermost loop are summed outside it.
  struct Cursor {
    const double *row;
    SmallVector<ptrdiff_t, 4> strides;
  };
  SmallVector<Cursor, 4> outers, inners;
  size_t size = variable.choices.size();
  for (const Table &table : variable.bucket) {
    Cursor cursor{&entries[table.offset], SmallVector<ptrdiff_t, 4>(rank)};
    size_t stride = size;
    for (unsigned y : drop_begin(table.scope)) {
      cursor.strides[find(result.scope, y) - result.scope.begin()] = stride;
      stride *= variables[y].choices.size();
    }
    (cursor.strides[0] ? inners : outers).push_back(std::move(cursor));
  }

  SmallVector<double, 64> outerSum, sum;
  SmallVector<size_t> indices(rank);
  double *target = &entries[result.offset];
  for (double *end = target + count; target != end;) {
    outerSum.assign(size, 0);
    for (const Cursor &cursor : outers)
      addTo(outerSum.data(), {cursor.row, size});
    for (size_t i = 0; i < extents[0]; ++i) {
      auto getRow = [&](const Cursor &c) { return c.row + i * c.strides[0]; };
      const double *others = outerSum.data();
      if (inners.size() > 1) {
        sum = outerSum;
        for (const Cursor &cursor : drop_begin(inners))
          addTo(sum.data(), {getRow(cursor), size});
        others = sum.data();
      }
      *target++ = minimizeSum(others, getRow(inners.front()), size);
    }
    for (size_t d = 1; d < rank; ++d) {
      bool wraps = ++indices[d] == extents[d];
      for (Cursor &cursor : concat<Cursor>(outers, inners))
        cursor.row += cursor.strides[d] * ptrdiff_t(wraps ? 1 - extents[d] : 1);
      if (!wraps)
        break;
      indices[d] = 0;
    }
  }
  size_t rowsAdded =
      count * inners.size() + count / extents[0] * (2 + outers.size());
  clock.charge(500 + rowsAdded * (10 + size));
  variables[result.scope.front()].bucket.push_back(std::move(result));
}

/// Picks the best choice, given those of the variables eliminated later.
void Eliminator::chooseBest(Variable &variable) {
  size_t size = variable.choices.size();
  SmallVector<double, 64> sum(size);
  for (const Table &table : variable.bucket) {
    size_t row = 0;
    for (unsigned y : reverse(drop_begin(table.scope)))
      row = row * variables[y].choices.size() + variables[y].best;
    addTo(sum.data(), {&entries[table.offset + row * size], size});
  }
  variable.best = min_element(sum) - sum.begin();
}

void Eliminator::optimize(Plan &plan, double tableLimit) {
  dropBlockedChoices(plan);
  std::vector<unsigned> order = chooseOrder(tableLimit);
  for (unsigned x : order) {
    fillBucket(x, plan);
    eliminate(x);
  }
  for (unsigned x : reverse(order)) {
    Variable &variable = variables[x];
    chooseBest(variable);
    plan[variable.vertex] = variable.choices[variable.best];
  }
  for (const Variable &variable : variables)
    variableOf[variable.vertex] = kNone;
  variables.clear();
  numEntries = 0;
}
