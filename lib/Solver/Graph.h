//===- Graph.h - The solver's form of a problem -----------------*- C++ -*-===//
//
// Unlike a node, a vertex may stand for many nodes and so have many live
// intervals. Time is reduced to the moments at which usage can peak.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_GRAPH_H
#define SPMD_LIB_SOLVER_GRAPH_H

#include "Matrix.h"
#include "Spmd/Solver/Solver.h"
#include "llvm/ADT/SmallVector.h"

#include <cmath>
#include <tuple>

namespace mlir::spmd::solver {

/// A choice for each vertex.
using Plan = std::vector<unsigned>;

/// Memory held over a half-open range of moments, for each choice.
struct Load {
  unsigned begin, end;
  std::vector<int64_t> usages;
};

/// An edge as one of its ends sees it: that end's choices are the rows.
struct Arc {
  unsigned to;
  const Matrix *costs;
};

struct Vertex {
  unsigned size() const { return costs.size(); }

  std::vector<double> costs;
  std::vector<Load> loads;
  /// Sorted by neighbour, with one arc for each.
  llvm::SmallVector<Arc, 3> arcs;
};

/// Orders plans: allowed ones first, then by overflow, then by cost.
struct Score {
  bool fits() const { return !isForbidden(cost) && overflow == 0; }
  bool operator<(const Score &other) const { return rank() < other.rank(); }
  std::tuple<double, int64_t, double> rank() const {
    return {isForbidden(cost) ? cost : 0, overflow, cost};
  }

  double cost;
  /// By how much the peak exceeds the limit, or zero.
  int64_t overflow;
};

struct Graph {
  unsigned size() const { return vertices.size(); }

  struct Link {
    unsigned from, to;
    const Matrix *costs;
  };
  /// Makes all the arcs at once, summing parallel edges and folding loops.
  void setEdges(std::vector<Link> links, MatrixPool &pool);

  double getCost(const Plan &plan) const;
  /// Usage minus room at each moment.
  std::vector<int64_t> getExcess(const Plan &plan) const;
  Score getScore(const Plan &plan) const;
  /// The work that `getScore` takes.
  uint64_t getScoringWork() const;

  /// Each vertex's smallest allowed choice. No allowed plan has a lower peak.
  Plan getSmallestPlan() const;

  std::vector<Vertex> vertices;
  /// What every plan pays.
  double constant = 0;
  /// At each moment, the limit less what every plan holds.
  std::vector<int64_t> room;
};

/// Keeps a rounding error from lifting a bound past an integer.
constexpr double kRoundingSlack = 0.01;

/// The best plan seen for a graph.
struct Incumbent {
  Incumbent(const Graph &graph, Plan plan)
      : plan(std::move(plan)), score(graph.getScore(this->plan)) {}

  /// Keeps `other` if it is better.
  void offer(const Graph &graph, const Plan &other) {
    if (Score otherScore = graph.getScore(other); otherScore < score) {
      plan = other;
      score = otherScore;
    }
  }

  /// Whether no plan that costs at least `bound` is better. Costs are integers.
  bool beats(double bound) const {
    return score.fits() && bound - kRoundingSlack > score.cost - 1;
  }

  /// Whether `bound` leaves no more to gain than rounding errors could hide.
  bool isProvedBy(double bound) const {
    return beats(bound + 1e-9 * std::abs(score.cost));
  }

  Plan plan;
  Score score;
};

/// Makes a vertex of each node.
Graph buildGraph(const Problem &problem, MatrixPool &pool);

/// Sums the loads that cover the same moments.
void mergeLoads(std::vector<Load> &loads);

/// Sums amounts that each cover a range of positions, in constant time each.
class RangeSums {
public:
  explicit RangeSums(size_t size) : steps(size + 1) {}
  void add(const Load &load, int64_t amount) {
    steps[load.begin] += amount;
    steps[load.end] -= amount;
  }
  std::vector<int64_t> finish() &&;

private:
  std::vector<int64_t> steps;
};

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_GRAPH_H
