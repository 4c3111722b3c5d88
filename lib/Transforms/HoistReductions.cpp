//===- HoistReductions.cpp - Reduce once what a loop never changes --------===//

#include "Spmd/Rules/Shardable.h"
#include "Spmd/Transforms/Rewrites.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// Only these make partial values, and so collectives of their own. Hoisting
/// other ops would keep their results in memory for nothing.
static bool reduces(Operation *op) {
  return llvm::any_of(getShardingRule(op).factors, [](const Factor &factor) {
    return factor.kind == Factor::Reduced || factor.kind == Factor::Summarized;
  });
}

static bool hoistFrom(Operation *loop, Block &body) {
  llvm::SetVector<Operation *> invariant;
  for (Operation &op : body.without_terminator())
    if (isa<ShardableOpInterface>(op) && isMovable(&op) &&
        llvm::all_of(op.getOperands(), [&](Value operand) {
          return !loop->isAncestor(operand.getParentBlock()->getParentOp()) ||
                 invariant.contains(operand.getDefiningOp());
        }))
      invariant.insert(&op);

  DenseSet<Operation *> needed;
  Operation *next = loop;
  for (Operation *op : llvm::reverse(invariant)) {
    if (!needed.contains(op) && !reduces(op))
      continue;
    for (Value operand : op->getOperands())
      needed.insert(operand.getDefiningOp());
    op->moveBefore(std::exchange(next, op));
  }
  return next != loop;
}

bool spmd::hoistReductions(func::FuncOp function) {
  bool changed = false;
  walkProgram(function.front(), [&](Operation *op) {
    if (isControlFlow(op) && isa<LoopLikeOpInterface>(op) && !isTickLoop(op) &&
        !getTripAction(op))
      for (Region &region : op->getRegions())
        changed |= hoistFrom(op, region.front());
  });
  return changed;
}
