//===- Foreign.cpp - Ops of a host compiler -------------------------------===//

#include "Spmd/Utils/Foreign.h"
#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Dialect/Spmd.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::spmd;

bool spmd::isForeign(Operation *op) {
  static constexpr StringLiteral own[] = {"linalg", "arith", "tensor",
                                          "spmd",   "math",  "scf",
                                          "func",   "cf",    "affine"};
  return isa<OpaqueOp>(op) ||
         !llvm::is_contained(own, op->getName().getDialectNamespace());
}

bool spmd::hasForeignEffects(Operation *op) {
  if (!isControlFlow(op))
    return isForeign(op) && !isMemoryEffectFree(op);
  return llvm::any_of(op->getRegions(), [](Region &region) {
    return llvm::any_of(llvm::make_pointer_range(region.getOps()),
                        hasForeignEffects);
  });
}

bool spmd::isMovable(Operation *op) {
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  return captured.empty() && op->getNumResults() != 0 &&
         llvm::all_of(op->getResults(), isTensor) && !hasForeignEffects(op);
}
