//===- StageRules.cpp - How the ops of a pipeline split -------------------===//

#include "Models.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// Factor 0 counts the stages, and only one side has it. `Graph::confine` gives
/// it their axis.
template <typename OpT>
static ShardingRule getBoundaryRule(OpT op) {
  ShardingRule rule = getWholeRule(op);
  bool enters = std::is_same_v<OpT, ToStageOp>;
  TensorRule &stacked = enters ? rule.operands[0] : rule.results[0];
  TensorRule &row = enters ? rule.results[0] : rule.operands[0];
  for (DimRule &dim : stacked.dims)
    dim.factors = {rule.addFactor({dim.size})};
  row.dims.assign(stacked.dims.begin() + 1, stacked.dims.end());
  rule.setLinear();
  return rule;
}

template <typename OpT>
static SmallVector<Value> buildBoundary(OpT op, LocalBuilder &local) {
  if (local.strategy.axes[0].getSize() == local.rule.factors[0].size)
    return {buildReshape(local.b, local.operands[0],
                         local.getResultType().getShape())};
  local.hasFailed = true;
  op.emitOpError(
      "is planned without the axis of the stages on its first dimension");
  return {buildEmpty(local.b, local.getResultType().getShape(),
                     getElementTypeOrSelf(op.getType()))};
}

static ShardingRule getTransferRule(TransferOp op) {
  ShardingRule rule = ShardingRule::identity(op.getType(), op.getType());
  rule.operands.emplace_back();
  return rule;
}

void spmd::attachStageRules(MLIRContext &context) {
  Model<ToStageOp, Storage::Alias, getBoundaryRule<ToStageOp>,
        buildBoundary<ToStageOp>>::attach(context);
  Model<FromStagesOp, Storage::Alias, getBoundaryRule<FromStagesOp>,
        buildBoundary<FromStagesOp>>::attach(context);
  Model<TransferOp, Storage::Computed, getTransferRule>::attach(context);
}
