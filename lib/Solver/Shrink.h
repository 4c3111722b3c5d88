//===- Shrink.h - Exact reductions ------------------------------*- C++ -*-===//
//
// Removes choices that are forbidden, too large or dominated, and vertices
// whose best choice follows from their neighbours'. The least cost is
// unchanged.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_SHRINK_H
#define SPMD_LIB_SOLVER_SHRINK_H

#include "Clock.h"
#include "Graph.h"

#include <variant>

namespace mlir::spmd::solver {

/// Translates plans between a graph and its shrunken form.
struct Reduction {
  /// The shrunken form of `plan`. It is no worse if `plan` is allowed and
  /// overflows no more than the score that `shrink` was given.
  Plan project(Plan plan) const;
  /// The plan of the original graph that has the same score as `plan`.
  Plan expand(const Plan &plan) const;

  /// A vertex lost some of its choices.
  struct Narrowing {
    unsigned vertex;
    /// The old number of each new choice, and a new choice for each old one.
    std::vector<unsigned> kept, substitutes;
  };
  /// A vertex left the graph. Its choice is looked up in a row-major table by
  /// those of at most two others.
  struct Removal {
    unsigned vertex;
    struct Key {
      unsigned vertex, size;
    };
    llvm::SmallVector<Key, 2> keys;
    std::vector<unsigned> choices;
  };

  std::vector<std::variant<Narrowing, Removal>> steps;
  /// The original number of each remaining vertex.
  std::vector<unsigned> survivors;
  unsigned originalSize = 0;
};

/// Shrinks `graph` in place. Plans that are worse than `known` in overflow may
/// be lost. Afterwards no choice is forbidden, each has an allowed partner on
/// every arc, and no usage is negative. Fails if no plan is allowed, and then
/// leaves `graph` unusable.
std::optional<Reduction> shrink(Graph &graph, Score known, MatrixPool &pool,
                                Clock &clock);

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_SHRINK_H
