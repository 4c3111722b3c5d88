//===- Foreign.cpp - Ops of a host compiler -------------------------------===//

#include "Spmd/Dialect/Foreign.h"
#include "Spmd/Dialect/Program.h"

using namespace mlir;
using namespace mlir::spmd;

bool spmd::isForeign(Operation *op) {
  static constexpr StringLiteral own[] = {"linalg", "arith", "tensor",
                                          "spmd",   "math",  "scf",
                                          "func",   "cf",    "affine"};
  return !llvm::is_contained(own, op->getName().getDialectNamespace());
}

bool spmd::hasForeignEffects(Operation *op) {
  if (!isControlFlow(op))
    return isForeign(op) && !isMemoryEffectFree(op);
  return llvm::any_of(op->getRegions(), [](Region &region) {
    return llvm::any_of(llvm::make_pointer_range(region.getOps()),
                        hasForeignEffects);
  });
}
