//===- MemoryOrder.cpp - Order ops to keep memory low ---------------------===//

#include "Rewrites.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Schedule/MemoryClock.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

/// The last op of its block that reads the memory of `value`, directly or
/// through inlined values and views.
static Operation *findLastReader(Value value, const Fusion &fusion,
                                 const MemoryClock &clock) {
  Block *block = value.getParentBlock();
  Operation *last = nullptr;
  llvm::SetVector<Value> aliases;
  aliases.insert(value);
  for (size_t i = 0; i < aliases.size(); ++i) {
    for (Operation *user : aliases[i].getUsers()) {
      if (fusion.isInlined(user) || sharesMemory(user))
        aliases.insert(user->getResult(0));
      user = block->findAncestorOpInBlock(*user);
      if (!last || clock.getPosition(user) > clock.getPosition(last))
        last = user;
    }
  }
  return last;
}

/// Makes each result that replaces an argument after that argument's last read,
/// so that it can be written in its place.
static void delayUpdates(func::FuncOp function, const Fusion &fusion) {
  Operation *terminator = function.front().getTerminator();
  MemoryClock clock(function.front());
  SmallVector<std::pair<Operation *, Operation *>> moves;
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    std::optional<unsigned> result = getAliasedResult(function, i);
    Operation *update =
        result ? terminator->getOperand(*result).getDefiningOp() : nullptr;
    if (!update || !update->hasOneUse() || hasForeignEffects(update))
      continue;
    Operation *reader = findLastReader(argument, fusion, clock);
    if (reader && reader != terminator &&
        clock.getPosition(reader) > clock.getPosition(update))
      moves.push_back({update, reader});
  }
  for (auto [update, reader] : moves)
    if (update->isBeforeInBlock(reader))
      update->moveAfter(reader);
}

void spmd::sortBySlots(Block &block,
                       const DenseMap<Operation *, size_t> &slots) {
  auto ops = llvm::map_to_vector(
      block, [&](Operation &op) { return std::pair(slots.at(&op), &op); });
  llvm::stable_sort(ops, llvm::less_first());
  for (auto [slot, op] : ops)
    op->moveBefore(&block, block.end());
}

/// The bytes of the stored values in its block that only `op` reads, through
/// any inlined values that only it uses.
static int64_t getFreedBytes(Operation *op, const Fusion &fusion) {
  int64_t bytes = 0;
  llvm::SmallDenseSet<Value> seen;
  for (Value operand : op->getOperands()) {
    Operation *producer = operand.getDefiningOp();
    if (!producer || producer->getBlock() != op->getBlock() ||
        !isTensor(operand) || !llvm::all_equal(operand.getUsers()) ||
        !seen.insert(operand).second)
      continue;
    bytes += fusion.isInlined(operand) ? getFreedBytes(producer, fusion)
                                       : getNumBytes(operand.getType());
  }
  return bytes;
}

/// Runs each op that frees more than it takes as soon as its operands exist.
/// One whose result is among `updates` takes nothing.
static void hastenFreeingOps(Block &block, const Fusion &fusion,
                             const DenseSet<Value> &updates) {
  auto frees = [&](Operation &op) {
    int64_t taken = 0;
    for (Value result : op.getResults())
      taken += updates.contains(result) ? -1 : getNumBytes(result.getType());
    return taken < getFreedBytes(&op, fusion);
  };
  DenseMap<Operation *, size_t> slots;
  for (auto [position, op] : llvm::enumerate(block)) {
    if (isControlFlow(&op))
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          hastenFreeingOps(nested, fusion, updates);
    size_t slot = position + 1;
    if (!isControlFlow(&op) && isMovable(&op) &&
        (fusion.isInlined(&op) || frees(op))) {
      slot = 0;
      for (Value operand : op.getOperands())
        slot = std::max(slot, slots.lookup(operand.getDefiningOp()));
    }
    slots[&op] = slot;
  }
  // An inlined op moves only as far as its users need it to.
  size_t position = slots.size();
  for (Operation &op : llvm::reverse(block)) {
    if (size_t slot = position--; fusion.isInlined(&op)) {
      for (Operation *user : op.getUsers())
        slot = std::min(slot, slots[block.findAncestorOpInBlock(*user)]);
      slots[&op] = slot;
    }
  }
  sortBySlots(block, slots);
}

void spmd::orderForMemory(func::FuncOp function) {
  DenseSet<Value> updates;
  for (unsigned i : llvm::seq(function.getNumArguments()))
    if (std::optional<unsigned> result = getAliasedResult(function, i))
      updates.insert(function.front().back().getOperand(*result));
  Fusion fusion(function.front());
  hastenFreeingOps(function.front(), fusion, updates);
  if (!updates.empty())
    delayUpdates(function, fusion);
  fusion.record();
}
