//===- Advice.h - Changes that cut communication ----------------*- C++ -*-===//

#ifndef SPMD_REPORT_ADVICE_H
#define SPMD_REPORT_ADVICE_H

#include "Spmd/Report/Trial.h"

namespace mlir::spmd {

/// A change that has been compiled and priced.
struct Suggestion {
  /// As "change the mesh to dp:4,tp:2".
  std::string change;
  Figures figures;
  /// How many times as fast the step is, and how many times as much work each
  /// device then gets done in a second.
  double speedup, efficiency;
};

struct Advice {
  /// The fastest first.
  std::vector<Suggestion> suggestions;
  /// How many programs were compiled to find them.
  unsigned trials = 0;
};

/// Tries other shapes of the mesh, fewer devices, and leaving more to the
/// planner. `whole` is planned, and comes to `own`.
Advice advise(func::FuncOp whole, const Figures &own,
              const Conditions &conditions, AdvicePolicy policy);

} // namespace mlir::spmd

#endif // SPMD_REPORT_ADVICE_H
