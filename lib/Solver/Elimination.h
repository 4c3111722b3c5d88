//===- Elimination.h - Exact solutions of narrow subproblems ----*- C++ -*-===//
//
// Bucket elimination: a vertex is replaced by a table of its best cost for each
// combination of its neighbours' choices. A vertex that would make a table too
// large keeps its present choice instead, so any region can be asked for.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_ELIMINATION_H
#define SPMD_LIB_SOLVER_ELIMINATION_H

#include "Random.h"
#include "Watchlist.h"

namespace mlir::spmd::solver {

class Eliminator {
public:
  Eliminator(const Graph &graph, const Watchlist &watchlist, Clock &clock,
             Random &random);

  /// Lets `v` take any of `choices`, which must include its present one, in
  /// the next call of `optimize`.
  void release(unsigned v, llvm::ArrayRef<unsigned> choices);

  /// Lowers the priced cost of `plan` by changing the released vertices, with
  /// tables of at most `tableLimit` entries.
  void optimize(Plan &plan, double tableLimit);

private:
  /// Costs over the choices of some variables. The variable that goes first
  /// comes first in the scope, and its choices are adjacent in memory.
  struct Table {
    llvm::SmallVector<unsigned, 4> scope;
    size_t offset;
  };
  /// A released vertex.
  struct Variable {
    unsigned vertex;
    llvm::SmallVector<unsigned, 16> choices;
    /// Its place in the order of elimination, unless it keeps its choice.
    unsigned position = kNone;
    /// The tables in whose scope it comes first.
    llvm::SmallVector<Table, 4> bucket;
    /// An index into `choices`.
    unsigned best = 0;
  };
  static constexpr unsigned kNone = ~0u;

  void dropBlockedChoices(const Plan &plan);
  std::vector<unsigned> chooseOrder(double tableLimit);
  void fillBucket(unsigned x, const Plan &plan);
  void eliminate(unsigned x);
  void chooseBest(Variable &variable);
  size_t allocate(size_t count);

  const Graph &graph;
  const Watchlist &watchlist;
  Clock &clock;
  Random &random;
  std::vector<Variable> variables;
  /// The variable of each vertex, if it has one.
  std::vector<unsigned> variableOf;
  /// The entries of all tables.
  std::vector<double> entries;
  size_t numEntries = 0;
};

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_ELIMINATION_H
