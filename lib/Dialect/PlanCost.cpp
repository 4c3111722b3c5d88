//===- PlanCost.cpp - What a minimized plan costs -------------------------===//

#include "Spmd/Dialect/PlanCost.h"

using namespace mlir;
using namespace mlir::spmd;

std::optional<PlanCost> PlanCost::get(Attribute attr) {
  auto fields = dyn_cast_or_null<DictionaryAttr>(attr);
  if (!fields)
    return std::nullopt;
  auto seconds = fields.getAs<FloatAttr>("seconds"),
       bound = fields.getAs<FloatAttr>("lower_bound");
  auto budget = fields.getAs<IntegerAttr>("memory_budget");
  if (!seconds || !bound || !budget ||
      !budget.getType().isSignlessInteger(64) || budget.getInt() < 0)
    return std::nullopt;
  return PlanCost{seconds.getValueAsDouble(), bound.getValueAsDouble(),
                  budget.getInt()};
}

void PlanCost::record(Operation *function) const {
  Builder b(function->getContext());
  function->setAttr(
      kCostAttr, b.getDictionaryAttr(
                     {{"seconds", b.getF64FloatAttr(seconds)},
                      {"lower_bound", b.getF64FloatAttr(lowerBound)},
                      {"memory_budget", b.getI64IntegerAttr(memoryBudget)}}));
}
