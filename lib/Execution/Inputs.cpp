//===- Inputs.cpp - What random inputs must fit ---------------------------===//

#include "Spmd/Dialect/Structured.h"
#include "Spmd/Execution/Check.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

std::optional<int64_t> spmd::findIndexBound(ModuleOp module) {
  int64_t bound = INT64_MAX;
  auto consider = [&](int64_t size) {
    bound = size > 1 ? std::min(bound, size) : bound;
  };
  module.walk([&](Operation *op) {
    if (auto read = dyn_cast<tensor::ExtractOp>(op))
      for (auto [index, size] :
           llvm::zip(read.getIndices(), getShape(read.getTensor())))
        if (!index.getDefiningOp<linalg::IndexOp>())
          consider(size);
    if (!isa<GatherOp, ScatterOp>(op))
      return;
    auto gather = dyn_cast<GatherOp>(op);
    ArrayAttr maps = gather ? gather.getMaps() : cast<ScatterOp>(op).getMaps();
    for (auto [index, size] :
         llvm::zip(cast<AffineMapAttr>(maps[0]).getValue().getResults(),
                   getShape(op->getOperand(0))))
      if (auto symbol = dyn_cast<AffineSymbolExpr>(index);
          symbol && !cast<AffineMapAttr>(maps[symbol.getPosition() + 1])
                         .getValue()
                         .getResults()
                         .empty())
        consider(size);
  });
  return bound == INT64_MAX ? std::nullopt : std::optional(bound);
}
