//===- Tie.h - One vertex for each place in a repeated layer ----*- C++ -*-===//
//
// Making vertices that look alike choose alike leaves a problem about the size
// of one layer. Its plans are plans of the whole, though not always the best.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_TIE_H
#define SPMD_LIB_SOLVER_TIE_H

#include "Graph.h"

namespace mlir::spmd::solver {

/// Numbers the vertices from zero, in order, giving one number to those whose
/// costs, usages and near surroundings are equal.
std::vector<unsigned> findLookalikes(const Graph &graph);

/// The graph with one vertex for each of the `classes`.
Graph tieTogether(const Graph &graph, llvm::ArrayRef<unsigned> classes,
                  MatrixPool &pool);

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_TIE_H
