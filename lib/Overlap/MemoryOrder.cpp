//===- MemoryOrder.cpp - Order ops to keep memory low ---------------------===//

#include "Rewrites.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Schedule/MemoryClock.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/EquivalenceClasses.h"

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

/// `update`, and the ops just before it that serve only it and the function's
/// results, such as those for an optimizer's moments. The last comes first.
static SmallVector<Operation *> collectUpdate(Operation *update,
                                              const Fusion &fusion) {
  llvm::SetVector<Operation *> ops;
  ops.insert(update);
  auto isAmongOps = [&](Operation *user) { return ops.contains(user); };
  for (Operation *op = update->getPrevNode(); op; op = op->getPrevNode()) {
    if (isInlinable(op) && llvm::any_of(op->getUsers(), isAmongOps) &&
        llvm::all_of(op->getUsers(), [&](Operation *user) {
          return isAmongOps(user) || isa<func::ReturnOp>(user);
        }))
      ops.insert(op);
    else if (!fusion.isInlined(op))
      break;
  }
  return ops.takeVector();
}

/// Makes each result that replaces an argument after that argument's last read,
/// so that it can be written in its place.
static void delayUpdates(func::FuncOp function, const Fusion &fusion) {
  Operation *terminator = function.front().getTerminator();
  MemoryClock clock(function.front());
  SmallVector<std::pair<SmallVector<Operation *>, Operation *>> moves;
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    std::optional<unsigned> result = getAliasedResult(function, i);
    Operation *update =
        result ? terminator->getOperand(*result).getDefiningOp() : nullptr;
    if (!update || !update->hasOneUse() || hasForeignEffects(update))
      continue;
    Operation *reader = findLastReader(argument, fusion, clock);
    if (!reader || reader == terminator)
      continue;
    int64_t from = clock.getPosition(update), to = clock.getPosition(reader);
    if (to <= from)
      continue;
    // One kernel can then update all, but the gradient has to wait for it.
    bool staysWhole =
        !clock.isLongWait(from, to, getNumBytes(argument.getType()));
    moves.push_back(
        {staysWhole ? collectUpdate(update, fusion) : SmallVector{update},
         reader});
  }
  for (auto &[ops, reader] : moves)
    if (ops.front()->isBeforeInBlock(reader))
      for (Operation *op : ops)
        op->moveAfter(reader);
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

/// In each run of elementwise ops, brings together those that use the same
/// tensors, so that they can share a kernel. An optimizer is written one kind
/// of state after another, and is then run one weight after another.
static void clusterElementwiseOps(Block &block, const Fusion &fusion) {
  DenseMap<Operation *, size_t> slots;
  SmallVector<Operation *> run;
  bool isMoved = false;
  auto endRun = [&] {
    llvm::EquivalenceClasses<Value> clusters;
    for (Operation *op : run) {
      Value result = op->getResult(0);
      clusters.insert(result);
      for (OpOperand &use : op->getOpOperands())
        if (Value operand = use.get();
            isTensor(operand) && isRead(use) && !getSplatValue(operand) &&
            getNumElements(operand) == getNumElements(result))
          clusters.unionSets(result, operand);
    }
    // A cluster goes to its last op, but no op goes past a user.
    DenseMap<Value, size_t> ends;
    for (Operation *op : llvm::reverse(run)) {
      size_t &slot = slots[op], own = slot;
      slot = ends.try_emplace(clusters.getLeaderValue(op->getResult(0)), own)
                 .first->second;
      for (Operation *user : op->getUsers())
        slot = std::min(slot, slots.lookup_or(user, slot));
      isMoved |= slot != own;
    }
  };
  size_t numStored = 0;
  for (auto [position, op] : llvm::enumerate(block)) {
    for (Block *nested : getNestedBlocks(&op))
      clusterElementwiseOps(*nested, fusion);
    bool isInlined = fusion.isInlined(&op);
    if (isInlined || getStorage(&op) == Storage::Elementwise) {
      run.push_back(&op);
      numStored += !isInlined;
    } else {
      // Two kernels are neighbours in either order.
      if (std::exchange(numStored, 0) > 2)
        endRun();
      run.clear();
    }
    slots[&op] = position;
  }
  if (isMoved)
    sortBySlots(block, slots);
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
    for (Block *nested : getNestedBlocks(&op))
      hastenFreeingOps(*nested, fusion, updates);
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
  clusterElementwiseOps(function.front(), fusion);
  if (!updates.empty())
    delayUpdates(function, fusion);
  fusion.record();
}
