//===- MessagePassing.h - Lower bounds by TRW-S -----------------*- C++ -*-===//
//
// Sequential tree-reweighted message passing (Kolmogorov, 2006). Messages move
// cost between edges and vertices without changing the cost of any plan, so
// that the minima of the terms add up to a rising lower bound.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_MESSAGEPASSING_H
#define SPMD_LIB_SOLVER_MESSAGEPASSING_H

#include "Watchlist.h"

namespace mlir::spmd::solver {

/// Works on a shrunken graph, with its memory priced instead of limited.
class MessagePassing {
public:
  MessagePassing(const Graph &graph, Clock &clock);

  /// Takes new prices. The messages are kept, as a warm start.
  void setPrices(const Watchlist &watchlist);

  /// Sweeps up and down the vertices. Returns a lower bound on the cost of
  /// every plan that fits. What follows refers to the last sweep.
  double sweep();

  /// About how long a sweep takes.
  double getSweepSeconds() const {
    return 2 * passWork / Clock::kUnitsPerSecond;
  }

  /// A plan that is cheap at the current prices.
  Plan decode() const;

  /// For each choice, a lower bound on the plans that fit and make it.
  void getChoiceBounds(unsigned v, llvm::SmallVectorImpl<double> &bounds) const;

  /// For each choice, by how much it raises the bound, given the choices that
  /// `plan` makes for the vertices before `v`.
  void getIncrements(unsigned v, const Plan &plan, double *increments) const;

private:
  enum Direction { Up, Down };
  double pass(Direction direction);
  void getBeliefs(unsigned v, double *beliefs) const;

  const Graph &graph;
  Clock &clock;
  /// For each vertex, its priced costs and then the message of each arc.
  std::vector<double> values;
  std::vector<size_t> offsets;
  /// For each vertex and arc, where the message to the neighbour is.
  std::vector<llvm::SmallVector<size_t, 3>> outboxes;
  /// What each vertex added to the bound in the last pass.
  std::vector<double> contributions;
  double roomPrice = 0;
  /// The bound halfway through the last sweep.
  double upwardBound = 0;
  uint64_t passWork = 0;
};

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_MESSAGEPASSING_H
