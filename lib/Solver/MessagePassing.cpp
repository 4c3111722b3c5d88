//===- MessagePassing.cpp - Lower bounds by TRW-S -------------------------===//

#include "MessagePassing.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <cmath>

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

/// Subtracts the least of `values` from all, and returns it.
static double normalize(MutableArrayRef<double> values) {
  double least = values.front();
  for (double value : values)
    least = std::min(least, value);
  for (double &value : values)
    value -= least;
  return least;
}

MessagePassing::MessagePassing(const Graph &graph, Clock &clock)
    : graph(graph), clock(clock), outboxes(graph.size()),
      contributions(graph.size()) {
  size_t size = 0;
  for (const Vertex &vertex : graph.vertices) {
    offsets.push_back(size);
    size += vertex.size();
    // Arcs are sorted, so each neighbour's outboxes fill in its own order.
    for (const Arc &arc : vertex.arcs) {
      outboxes[arc.to].push_back(size);
      size += vertex.size();
      passWork += 50 + arc.costs->entries.size() / 4;
    }
  }
  values.resize(size);
  passWork += 2 * size + 100 * graph.size();
}

void MessagePassing::setPrices(const Watchlist &watchlist) {
  for (unsigned v : seq(graph.size()))
    watchlist.getPricedCosts(v, &values[offsets[v]]);
  roomPrice = watchlist.getRoomPrice();
}

void MessagePassing::getBeliefs(unsigned v, double *beliefs) const {
  const Vertex &vertex = graph.vertices[v];
  const double *term = &values[offsets[v]];
  std::copy_n(term, vertex.size(), beliefs);
  for (size_t i = 1; i <= vertex.arcs.size(); ++i)
    addTo(beliefs, {term + i * vertex.size(), vertex.size()});
}

double MessagePassing::pass(Direction direction) {
  double bound = graph.constant - roomPrice;
  double magnitude = std::abs(graph.constant) + std::abs(roomPrice);
  SmallVector<double, 64> beliefs, rowCosts;
  for (unsigned step : seq(graph.size())) {
    unsigned v = direction == Up ? step : graph.size() - 1 - step;
    const Vertex &vertex = graph.vertices[v];
    size_t size = vertex.size();
    beliefs.resize_for_overwrite(size);
    rowCosts.resize_for_overwrite(size);
    getBeliefs(v, beliefs.data());
    double contribution = normalize(beliefs);

    size_t degree = vertex.arcs.size();
    size_t below = count_if(vertex.arcs, [&](Arc arc) { return arc.to < v; });
    double share = 1.0 / std::max({below, degree - below, size_t(1)});
    for (size_t a : direction == Up ? seq(below, degree) : seq(below)) {
      const Matrix &costs = *vertex.arcs[a].costs;
      const double *received = &values[offsets[v] + (a + 1) * size];
      for (size_t i = 0; i < size; ++i)
        rowCosts[i] = share * beliefs[i] - received[i];
      double *sent = &values[outboxes[v][a]];
      minimizeOverRows(costs, rowCosts.data(), sent);
      contribution += normalize({sent, costs.columns});
    }
    contributions[v] = contribution;
    bound += contribution;
    magnitude += std::abs(contribution);
  }
  clock.charge(passWork);
  // The margin keeps rounding errors from lifting the bound over the optimum.
  return bound - 1e-10 * magnitude;
}

double MessagePassing::sweep() {
  upwardBound = pass(Up);
  return pass(Down);
}

void MessagePassing::getChoiceBounds(unsigned v,
                                     SmallVectorImpl<double> &bounds) const {
  bounds.resize_for_overwrite(graph.vertices[v].size());
  getBeliefs(v, bounds.data());
  normalize(bounds);
  for (double &bound : bounds)
    bound += upwardBound;
}

void MessagePassing::getIncrements(unsigned v, const Plan &plan,
                                   double *increments) const {
  const Vertex &vertex = graph.vertices[v];
  size_t size = vertex.size();
  const double *own = &values[offsets[v]];
  std::copy_n(own, size, increments);
  double counted = contributions[v];
  for (auto [a, arc] : enumerate(vertex.arcs)) {
    if (arc.to > v) {
      addTo(increments, {own + (a + 1) * size, size});
      continue;
    }
    addTo(increments, (*arc.costs->transpose)[plan[arc.to]]);
    counted += values[outboxes[v][a] + plan[arc.to]];
  }
  for (size_t i = 0; i < size; ++i)
    increments[i] -= counted;
  clock.charge((2 + vertex.arcs.size()) * (20 + size));
}

Plan MessagePassing::decode() const {
  Plan plan(graph.size());
  SmallVector<double, 64> increments;
  for (auto [v, vertex] : enumerate(graph.vertices)) {
    increments.resize_for_overwrite(vertex.size());
    getIncrements(v, plan, increments.data());
    plan[v] = min_element(increments) - increments.begin();
  }
  return plan;
}
