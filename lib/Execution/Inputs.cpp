//===- Inputs.cpp - What random inputs must fit ---------------------------===//

#include "Spmd/Dialect/Structured.h"
#include "Spmd/Execution/Check.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

std::optional<int64_t> spmd::findIndexBound(ModuleOp module) {
  int64_t bound = INT64_MAX;
  auto consider = [&](int64_t size) {
    bound = size > 1 ? std::min(bound, size) : bound;
  };
  for (auto function : module.getOps<func::FuncOp>())
    for (unsigned i : llvm::seq(function.getNumArguments()))
      if (auto order = function.getArgAttrOfType<OrderAttr>(i, kOrderAttr))
        consider(order.getNumRows());
  module.walk([&](Operation *op) {
    if (auto read = dyn_cast<tensor::ExtractOp>(op))
      for (auto [index, size] :
           llvm::zip(read.getIndices(), getShape(read.getTensor())))
        if (!index.getDefiningOp<linalg::IndexOp>())
          consider(size);
    if (!isa<GatherOp, ScatterOp>(op) || op->hasAttr(kKeepsOrderAttr))
      return;
    SmallVector<AffineMap> maps = getLookupMaps(op);
    for (auto [index, size] :
         llvm::zip(maps[0].getResults(), getShape(op->getOperand(0))))
      if (auto symbol = dyn_cast<AffineSymbolExpr>(index);
          symbol && maps[symbol.getPosition() + 1].getNumResults() != 0)
        consider(size);
  });
  return bound == INT64_MAX ? std::nullopt : std::optional(bound);
}
