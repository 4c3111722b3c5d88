//===- Watchlist.cpp - The moments at which memory runs out ---------------===//

#include "Watchlist.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

Watchlist::Watchlist(const Graph &graph, const Prices &watched, Clock &clock)
    : graph(graph), clock(clock), loads(graph.size()) {
  append_range(moments, make_first_range(watched));
  restrictLoads();
  setPrices(to_vector(make_second_range(watched)));
}

void Watchlist::restrictLoads() {
  room.clear();
  for (unsigned moment : moments)
    room.push_back(graph.room[moment]);
  for (auto [vertex, restricted] : zip_equal(graph.vertices, loads)) {
    restricted.clear();
    for (const Load &load : vertex.loads) {
      unsigned begin = lower_bound(moments, load.begin) - moments.begin();
      unsigned end = lower_bound(moments, load.end) - moments.begin();
      if (begin < end)
        restricted.push_back({begin, end, load.usages});
    }
    clock.charge(40 * vertex.loads.size() + 150 * restricted.size());
    mergeLoads(restricted);
  }
}

std::vector<int64_t> Watchlist::getExcess(const Plan &plan) const {
  RangeSums usage(size());
  for (auto [own, choice] : zip_equal(loads, plan))
    for (const Load &load : own)
      usage.add(load, load.usages[choice]);
  std::vector<int64_t> excess = std::move(usage).finish();
  for (auto [amount, available] : zip_equal(excess, room))
    amount -= available;
  return excess;
}

void Watchlist::setPrices(ArrayRef<double> prices) {
  pricesBefore = {0};
  roomPrice = 0;
  for (auto [price, available] : zip_equal(prices, room)) {
    double before = pricesBefore.back();
    pricesBefore.push_back(before + price);
    // The bound holds only if room and loads see the same, rounded, price.
    roomPrice += (pricesBefore.back() - before) * available;
  }
}

void Watchlist::getPricedCosts(unsigned v, double *costs) const {
  const Vertex &vertex = graph.vertices[v];
  copy(vertex.costs, costs);
  for (const Load &load : loads[v]) {
    double price = pricesBefore[load.end] - pricesBefore[load.begin];
    for (auto [choice, usage] : enumerate(load.usages))
      costs[choice] += price * usage;
  }
  clock.charge((1 + loads[v].size()) * (20 + 2 * vertex.size()));
}

SmallVector<unsigned> Watchlist::watchOverflows(const Plan &plan) {
  clock.charge(graph.getScoringWork());
  std::vector<int64_t> excess = graph.getExcess(plan);
  int64_t worst = excess.empty() ? 0 : *max_element(excess);

  // Each unbroken run of overflowing moments is a problem of its own.
  SmallVector<unsigned> added;
  for (size_t begin = 0, end = 0; begin < excess.size(); begin = end + 1) {
    int64_t threshold = worst / 4;
    size_t numRows = 0;
    auto row = lower_bound(moments, begin);
    for (end = begin; end < excess.size() && excess[end] > 0; ++end) {
      if (row != moments.end() && *row == end) {
        threshold = std::max(threshold, excess[end] + excess[end] / 8);
        ++row, ++numRows;
      }
    }
    // Neighbouring moments hold much the same, so one speaks for its stretch.
    // Stretches shorten as rows are added, so few calls add all that matter.
    size_t stretch = 1 + (end - begin) / (1 + numRows / 2);
    for (size_t first = begin; first < end; first += stretch) {
      const int64_t *top = max_element(
          ArrayRef(excess).slice(first, std::min(stretch, end - first)));
      if (*top > threshold)
        added.push_back(top - excess.data());
    }
  }
  if (added.empty())
    return added;
  append_range(moments, added);
  sort(moments);
  restrictLoads();
  for (unsigned &moment : added)
    moment = lower_bound(moments, moment) - moments.begin();
  return added;
}
