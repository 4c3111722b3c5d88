//===- Context.h - What the parts of one solve share ------------*- C++ -*-===//

#ifndef SPMD_LIB_SOLVER_CONTEXT_H
#define SPMD_LIB_SOLVER_CONTEXT_H

#include "Clock.h"
#include "Graph.h"
#include "Random.h"

namespace mlir::spmd::solver {

struct Context {
  MatrixPool pool;
  Random random;
  Clock clock;
  /// Told often of the best score and lower bound so far.
  std::function<void(Score, double)> report = [](Score, double) {};
};

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_CONTEXT_H
