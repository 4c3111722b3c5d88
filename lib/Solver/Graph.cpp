//===- Graph.cpp - The solver's form of a problem -------------------------===//

#include "Graph.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

std::vector<int64_t> RangeSums::finish() && {
  steps.pop_back();
  std::partial_sum(steps.begin(), steps.end(), steps.begin());
  return std::move(steps);
}

void solver::mergeLoads(std::vector<Load> &loads) {
  if (loads.size() < 2)
    return;
  auto range = [](const Load &load) { return std::pair(load.begin, load.end); };
  std::ranges::sort(loads, {}, range);
  std::vector<Load> merged;
  for (Load &load : loads) {
    if (merged.empty() || range(merged.back()) != range(load)) {
      merged.push_back(std::move(load));
      continue;
    }
    for (auto [sum, usage] : zip_equal(merged.back().usages, load.usages))
      sum += usage;
  }
  loads = std::move(merged);
}

void Graph::setEdges(std::vector<Link> links, MatrixPool &pool) {
  for (Link &link : links)
    if (link.from > link.to)
      link = {link.to, link.from, link.costs->transpose};
  std::ranges::sort(links, {}, [](const Link &link) {
    return std::pair(link.from, link.to);
  });
  for (size_t i = 0; i < links.size();) {
    auto [from, to, costs] = links[i++];
    if (i < links.size() && links[i].from == from && links[i].to == to) {
      std::vector<double> sum = costs->entries;
      for (; i < links.size() && links[i].from == from && links[i].to == to;
           ++i)
        addTo(sum.data(), links[i].costs->entries);
      costs = pool.get(costs->rows, std::move(sum));
    }
    if (from == to) {
      for (auto [choice, cost] : enumerate(vertices[from].costs))
        cost += (*costs)[choice][choice];
      continue;
    }
    vertices[from].arcs.push_back({to, costs});
    vertices[to].arcs.push_back({from, costs->transpose});
  }
}

double Graph::getCost(const Plan &plan) const {
  double cost = constant;
  for (auto [v, vertex] : enumerate(vertices)) {
    cost += vertex.costs[plan[v]];
    for (const Arc &arc : vertex.arcs)
      if (arc.to < v)
        cost += (*arc.costs)[plan[v]][plan[arc.to]];
  }
  return cost;
}

std::vector<int64_t> Graph::getExcess(const Plan &plan) const {
  RangeSums usage(room.size());
  for (auto [vertex, choice] : zip_equal(vertices, plan))
    for (const Load &load : vertex.loads)
      usage.add(load, load.usages[choice]);
  std::vector<int64_t> excess = std::move(usage).finish();
  for (auto [amount, available] : zip_equal(excess, room))
    amount -= available;
  return excess;
}

Score Graph::getScore(const Plan &plan) const {
  int64_t overflow = 0;
  for (int64_t excess : getExcess(plan))
    overflow = std::max(overflow, excess);
  return {getCost(plan), overflow};
}

uint64_t Graph::getScoringWork() const {
  uint64_t work = 200 + 3 * room.size();
  for (const Vertex &vertex : vertices)
    work += 20 + 10 * (vertex.loads.size() + vertex.arcs.size());
  return work;
}

Plan Graph::getSmallestPlan() const {
  Plan plan;
  for (const Vertex &vertex : vertices) {
    auto rank = [&](unsigned choice) {
      int64_t usage = 0;
      for (const Load &load : vertex.loads)
        usage += load.usages[choice];
      double cost = vertex.costs[choice];
      return std::tuple(isForbidden(cost), usage, cost);
    };
    unsigned smallest = 0;
    for (unsigned choice = 1; choice < vertex.size(); ++choice)
      if (rank(choice) < rank(smallest))
        smallest = choice;
    plan.push_back(smallest);
  }
  return plan;
}

/// Usage can peak only at the last beginning before some interval ends.
static std::vector<int64_t> findPeakTimes(ArrayRef<Node> nodes) {
  std::vector<int64_t> begins, times;
  for (const Node &node : nodes)
    if (node.begin < node.end)
      begins.push_back(node.begin);
  sort(begins);
  for (const Node &node : nodes)
    if (node.begin < node.end)
      times.push_back(*std::prev(lower_bound(begins, node.end)));
  sort(times);
  times.erase(unique(times), times.end());
  return times;
}

static std::vector<double> convertCosts(ArrayRef<Cost> costs) {
  std::vector<double> result;
  result.reserve(costs.size());
  for (Cost cost : costs)
    result.push_back(cost >= kForbidden ? kHuge : cost);
  return result;
}

Graph solver::buildGraph(const Problem &problem, MatrixPool &pool) {
  Graph graph;
  std::vector<int64_t> times = findPeakTimes(problem.nodes);
  graph.room.assign(times.size(), problem.usageLimit);
  graph.vertices.reserve(problem.nodes.size());
  for (const Node &node : problem.nodes) {
    Vertex &vertex = graph.vertices.emplace_back();
    vertex.costs = convertCosts(node.costs);
    unsigned begin = lower_bound(times, node.begin) - times.begin();
    unsigned end = lower_bound(times, node.end) - times.begin();
    if (begin < end)
      vertex.loads.push_back({begin, end, node.usages});
  }

  // Edges of different shapes may share one list of entries.
  DenseMap<std::pair<unsigned, unsigned>, const Matrix *> converted;
  std::vector<Graph::Link> links;
  for (const Edge &edge : problem.edges) {
    unsigned rows = graph.vertices[edge.from].size();
    const Matrix *&matrix = converted[{edge.matrix, rows}];
    if (!matrix)
      matrix = pool.get(rows, convertCosts(problem.matrices[edge.matrix]));
    links.push_back({edge.from, edge.to, matrix});
  }
  graph.setEdges(std::move(links), pool);
  return graph;
}
