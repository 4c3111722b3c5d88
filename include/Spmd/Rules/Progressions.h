//===- Progressions.h - Indices known before the run ------------*- C++ -*-===//

#ifndef SPMD_RULES_PROGRESSIONS_H
#define SPMD_RULES_PROGRESSIONS_H

#include "Spmd/Dialect/Sharding.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::spmd {

struct Progression {
  int64_t start, step;
};
/// Succeeds if `indices`, of rank 0 or 1, are constants at even distances.
std::optional<Progression> matchProgression(Value indices);

/// One element of an integer tensor, if it follows from constants.
std::optional<int64_t> foldIndex(Value indices, ArrayRef<int64_t> position);

/// Succeeds if the integer `index` takes equal steps from one iteration to the
/// next. A scalar may follow from the induction variable, and a tensor of rank
/// 0 from the counters that `loop` carries.
std::optional<Progression> matchInEachIteration(scf::ForOp loop, Value index);

/// The value in each iteration of `index`, an integer tensor of rank 0, if it
/// follows from constants and the counters that `loop` carries.
std::optional<Shape> foldInEachIteration(scf::ForOp loop, Value index);

} // namespace mlir::spmd

#endif // SPMD_RULES_PROGRESSIONS_H
