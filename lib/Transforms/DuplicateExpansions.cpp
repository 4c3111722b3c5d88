//===- DuplicateExpansions.cpp - Make a tensor twice rather than move it --===//
//
// A broadcast, or a scatter into zeros, may be needed split by row here and by
// column there. Making it twice moves only its small operands.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Transforms/Rewrites.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

/// With these, the operands of all copies are at most a quarter of one result.
static constexpr int64_t kMinGrowth = 16;
static constexpr size_t kMaxCopies = 4;

static bool isExpansion(Operation *op, const GeneratedValues &generated) {
  Storage storage = getStorage(op);
  // A balanced scatter has its split, so a copy could only take a worse one.
  if (op->getNumResults() != 1 || !op->hasAttr(kIdAttr) ||
      (storage == Storage::Updated && op->hasAttr(kLoadAttr)) ||
      generated.contains(op->getResult(0)) ||
      (!isInlinable(op) && storage != Storage::Updated &&
       storage != Storage::Placed))
    return false;
  int64_t bytes = 0;
  for (Value operand : op->getOperands())
    bytes += generated.contains(operand) ? 0 : getNumBytes(operand.getType());
  return bytes <= getNumBytes(op->getResult(0).getType()) / kMinGrowth;
}

bool spmd::duplicateExpansions(func::FuncOp function) {
  GeneratedValues generated(function.front());
  bool changed = false;
  walkProgram(function.front(), [&](Operation *op) {
    llvm::SmallSetVector<Operation *, 4> users(llvm::from_range,
                                               op->getUsers());
    if (users.size() < 2 || users.size() > kMaxCopies ||
        !isExpansion(op, generated))
      return;
    OpBuilder b(op);
    for (Operation *user : llvm::drop_begin(users))
      user->replaceUsesOfWith(op->getResult(0), b.clone(*op)->getResult(0));
    changed = true;
  });
  return changed;
}

void spmd::mergeDuplicates(func::FuncOp function) {
  // Copies have one id, and stand in one block.
  DenseMap<Attribute, SmallVector<Operation *, 1>> byId;
  walkProgram(function.front(), [&](Operation *op) {
    Attribute id = op->getDiscardableAttr(kIdAttr);
    if (!id)
      return;
    for (Operation *earlier : byId[id]) {
      if (earlier->getBlock() != op->getBlock() ||
          !OperationEquivalence::isEquivalentTo(
              earlier, op, OperationEquivalence::IgnoreLocations))
        continue;
      op->replaceAllUsesWith(earlier);
      return op->erase();
    }
    byId[id].push_back(op);
  });
}
