//===- PlanCost.h - What a minimized plan costs -----------------*- C++ -*-===//

#ifndef SPMD_DIALECT_PLANCOST_H
#define SPMD_DIALECT_PLANCOST_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

/// The value of `spmd.cost`.
struct PlanCost {
  /// In the solver's terms.
  double seconds, lowerBound;
  int64_t memoryBudget;

  /// Absent if `attr` is null or has another form.
  static std::optional<PlanCost> get(Attribute attr);
  /// Absent unless `function` was planned by cost.
  static std::optional<PlanCost> of(Operation *function) {
    return get(function->getAttr(kCostAttr));
  }
  void record(Operation *function) const;
};

} // namespace mlir::spmd

#endif // SPMD_DIALECT_PLANCOST_H
