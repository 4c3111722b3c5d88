//===- Upgrade.cpp - Read the attributes of earlier releases --------------===//

#include "Spmd/Dialect/Upgrade.h"

using namespace mlir;
using namespace mlir::spmd;

bool spmd::isFormerCost(Attribute attr) {
  auto fields = dyn_cast_or_null<DictionaryAttr>(attr);
  if (!fields)
    return false;
  auto budget = fields.getAs<IntegerAttr>("memory_budget");
  return fields.getAs<FloatAttr>("seconds") &&
         fields.getAs<FloatAttr>("lower_bound") && budget &&
         budget.getType().isSignlessInteger(64) && budget.getInt() >= 0;
}

void spmd::upgradeAttributes(Operation *function) {
  auto fields = function->getAttrOfType<DictionaryAttr>(kCostAttr);
  if (!isFormerCost(fields))
    return;
  function->setAttr(kMemoryBudgetAttr, fields.get("memory_budget"));
  function->setAttr(kCostAttr,
                    CostAttr::get(function->getContext(),
                                  fields.getAs<FloatAttr>("seconds"),
                                  fields.getAs<FloatAttr>("lower_bound")));
}
