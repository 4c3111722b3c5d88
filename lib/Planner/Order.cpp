//===- Order.cpp - Order ops to keep memory low ---------------------------===//

#include "Rewrites.h"
#include "Spmd/Dialect/Program.h"
#include "Spmd/Lowering/Fusion.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

/// The last op of its block that reads the memory of `value`, directly or
/// through inlined values and views.
static Operation *findLastReader(Value value, const Fusion &fusion) {
  Block *block = value.getParentBlock();
  Operation *last = nullptr;
  llvm::SetVector<Value> aliases;
  aliases.insert(value);
  for (size_t i = 0; i < aliases.size(); ++i) {
    for (Operation *user : aliases[i].getUsers()) {
      if (user->getNumResults() == 1 && (fusion.isInlined(user->getResult(0)) ||
                                         isa<tensor::CollapseShapeOp>(user)))
        aliases.insert(user->getResult(0));
      user = block->findAncestorOpInBlock(*user);
      if (!last || fusion.getPosition(user) > fusion.getPosition(last))
        last = user;
    }
  }
  return last;
}

/// Makes each result that replaces an argument after that argument's last read,
/// if that is near, so that it can be written in its place.
static void delayUpdates(func::FuncOp function, const Fusion &fusion) {
  Operation *terminator = function.front().getTerminator();
  SmallVector<std::pair<Operation *, Operation *>> moves;
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    std::optional<unsigned> result = getAliasedResult(function, i);
    Operation *update =
        result ? terminator->getOperand(*result).getDefiningOp() : nullptr;
    if (!update || !update->hasOneUse())
      continue;
    Operation *reader = findLastReader(argument, fusion);
    if (reader && reader != terminator &&
        fusion.getPosition(reader) > fusion.getPosition(update))
      moves.push_back({update, reader});
  }
  for (auto [update, reader] : moves)
    if (update->isBeforeInBlock(reader))
      update->moveAfter(reader);
}

void spmd::orderForMemory(func::FuncOp function) {
  delayUpdates(function, Fusion(function.front()));
}
