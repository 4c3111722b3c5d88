//===- Inputs.cpp - Random inputs -----------------------------------------===//

#include "Spmd/Dialect/Structured.h"
#include "Spmd/Execution/Check.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <random>

using namespace mlir;
using namespace mlir::spmd;

/// The shortest dimension that `module` looks up by an index from its data.
static int64_t getIndexBound(ModuleOp module) {
  constexpr int64_t kDefault = 8;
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
  return bound == INT64_MAX ? kDefault : bound;
}

std::vector<HostTensor> spmd::drawInputs(ArrayRef<TensorSpec> specs,
                                         ModuleOp module, uint64_t seed) {
  // The standard fixes this generator's output, but not that of its
  // distributions.
  std::mt19937_64 random(seed);
  int64_t bound = getIndexBound(module);
  std::vector<HostTensor> tensors;
  for (const TensorSpec &spec : specs) {
    HostTensor &tensor = tensors.emplace_back(spec);
    // Uniform, with the variance that a weight of this fan-in is given.
    double fanIn =
        spec.shape.size() == 2 ? std::max<int64_t>(spec.shape[0], 1) : 1;
    double scale = std::sqrt(3 / fanIn);
    for (int64_t i : llvm::seq(spec.getNumElements())) {
      if (isFloat(spec.dtype))
        tensor.setFloat(i, scale * ((random() >> 11) * 0x1p-52 - 1));
      else
        tensor.setInteger(i, random() % bound);
    }
  }
  return tensors;
}
