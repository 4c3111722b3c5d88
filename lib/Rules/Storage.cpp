//===- Storage.cpp - How an op's results get into memory ------------------===//

#include "Spmd/Rules/Storage.h"
#include "Spmd/Dialect/Sharding.h"

using namespace mlir;
using namespace mlir::spmd;

#include "Spmd/Rules/StorageOpInterface.cpp.inc"

Storage spmd::getStorage(Operation *op) {
  auto described = dyn_cast<StorageOpInterface>(op);
  return described ? described.getStorage() : Storage::Computed;
}

bool spmd::isInlinable(Operation *op) {
  auto countDims = [](Value tensor) {
    return getRank(tensor) - llvm::count(getShape(tensor), 1);
  };
  Storage storage = getStorage(op);
  // Merging dimensions would put a division in the inner loop.
  if (storage == Storage::Reshape)
    return countDims(op->getResult(0)) >= countDims(op->getOperand(0));
  return llvm::is_contained(
      {Storage::Elementwise, Storage::View, Storage::Undefined}, storage);
}
