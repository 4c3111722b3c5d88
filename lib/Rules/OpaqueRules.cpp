//===- OpaqueRules.cpp - The rule that an opaque op carries ---------------===//

#include "Models.h"

#include <numeric>

using namespace mlir;
using namespace mlir::spmd;

static ShardingRule getOpaqueRule(OpaqueOp op) {
  ShardingRule rule = getWholeRule(op);
  llvm::MapVector<int64_t, SmallVector<DimRule *>> dimsOfFactors;
  DenseMap<int64_t, size_t> resultCounts;
  for (auto [i, factors] :
       llvm::enumerate(op.getFactors().getAsRange<DenseI64ArrayAttr>())) {
    bool isResult = i >= rule.operands.size();
    TensorRule &tensor =
        isResult ? rule.results[i - rule.operands.size()] : rule.operands[i];
    for (auto [dim, factor] : llvm::zip(tensor.dims, factors.asArrayRef()))
      if (factor >= 0 && dim.size != 0) {
        dimsOfFactors[factor].push_back(&dim);
        resultCounts[factor] += isResult;
      }
  }

  for (auto &[name, dims] : dimsOfFactors) {
    int64_t size = 0;
    for (DimRule *dim : dims)
      size = std::gcd(size, dim->size);
    // No value is known that the op would ignore, so a sum gets no padding.
    size_t results = resultCounts[name];
    bool isParallel = results == rule.results.size();
    if (!isParallel &&
        (results != 0 || size % Mesh::of(op).getNumDevices() != 0))
      continue;
    unsigned factor =
        rule.addFactor({.size = size,
                        .kind = isParallel ? Factor::Parallel : Factor::Reduced,
                        .isOrdered = false});
    for (DimRule *dim : dims) {
      dim->factors = {factor};
      if (dim->size != size)
        dim->factors.push_back(
            rule.addFactor({dim->size / size, Factor::Whole}));
    }
  }
  rule.isLibraryCall = !rule.operands.empty() && !rule.results.empty();
  return rule;
}

void spmd::attachOpaqueRules(MLIRContext &context) {
  Model<OpaqueOp, Storage::Computed, getOpaqueRule>::attach(context);
}
