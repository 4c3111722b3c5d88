//===- Chunks.cpp - Compute large temporaries in chunks -------------------===//

#include "Spmd/Support/Divisors.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Origin.h"
#include "TimeLoop.h"

using namespace mlir;
using namespace mlir::spmd;

/// A value that waits across more ops than this is no temporary.
static constexpr size_t kMaxOpsInLoop = 1000;

namespace {
/// Large values that are made from one another, and the ops that touch them.
struct Temporary {
  llvm::SetVector<Value> values;
  DenseSet<Operation *> ops;
};

class Chunker {
public:
  Chunker(func::FuncOp function, int64_t maxBytes)
      : generated(function.front()), maxBytes(maxBytes) {}

  /// Returns whether it changed anything.
  bool run(Block &block);

private:
  Temporary collect(Value seed) const;
  bool chunk(const Temporary &temporary);

  GeneratedValues generated;
  int64_t maxBytes;
};
} // namespace

Temporary Chunker::collect(Value seed) const {
  Block &block = *seed.getParentBlock();
  Temporary found;
  found.values.insert(seed);
  auto addOp = [&](Operation *op) {
    if (!found.ops.insert(op).second)
      return;
    for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                           ValueRange(op->getResults())))
      if (isTensor(value) && value.getDefiningOp() &&
          value.getParentBlock() == &block && !generated.contains(value) &&
          getNumElements(value) >= getNumElements(seed))
        found.values.insert(value);
  };
  for (size_t i = 0; i < found.values.size(); ++i) {
    addOp(found.values[i].getDefiningOp());
    for (Operation *user : found.values[i].getUsers())
      addOp(block.findAncestorOpInBlock(*user));
  }
  return found;
}

/// The ops of `ends`, which are in one block, and those on a path between two
/// of them, in program order.
static SmallVector<Operation *>
getOpsBetween(const DenseSet<Operation *> &ends) {
  auto getProducers = [](Operation *op) {
    return llvm::map_to_vector(
        getInputs(op), [](Value input) { return input.getDefiningOp(); });
  };
  Operation *op = *llvm::min_element(
      ends, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  llvm::SetVector<Operation *> descendants;
  for (size_t left = ends.size(); left > 0; op = op->getNextNode()) {
    left -= ends.contains(op);
    if (ends.contains(op) ||
        llvm::any_of(getProducers(op), [&](Operation *input) {
          return descendants.contains(input);
        }))
      descendants.insert(op);
  }
  DenseSet<Operation *> ancestors = ends;
  for (Operation *later : llvm::reverse(descendants))
    if (ancestors.contains(later))
      ancestors.insert_range(getProducers(later));
  return llvm::filter_to_vector(
      descendants, [&](Operation *each) { return ancestors.contains(each); });
}

/// The least divisor of `size` from `least` on, or else `size`.
static int64_t getDivisorFrom(int64_t size, int64_t least) {
  SmallVector<int64_t> divisors = getDivisors(size);
  return *std::min(llvm::lower_bound(divisors, least), divisors.end() - 1);
}

bool Chunker::chunk(const Temporary &temporary) {
  if (llvm::any_of(temporary.ops, [](Operation *op) {
        return isControlFlow(op) || op->hasTrait<OpTrait::IsTerminator>();
      }))
    return false;
  SmallVector<Operation *> units = getOpsBetween(temporary.ops);
  // Building the loop reorders the ops between its first and its last.
  if (units.size() > kMaxOpsInLoop ||
      llvm::any_of(
          llvm::make_pointer_range(llvm::make_range(
              units.front()->getIterator(), units.back()->getIterator())),
          hasForeignEffects))
    return false;
  Value largest = *llvm::max_element(temporary.values, [](Value a, Value b) {
    return getNumBytes(a.getType()) < getNumBytes(b.getType());
  });
  ArrayRef<int64_t> shape = getShape(largest);
  // The longest dimension leaves most for the devices to split.
  auto dims = llvm::to_vector(llvm::seq<unsigned>(shape.size()));
  llvm::stable_sort(
      dims, [&](unsigned a, unsigned b) { return shape[a] > shape[b]; });
  TimeScope scope(units, generated);
  for (unsigned dim : llvm::make_filter_range(
           dims, [&](unsigned dim) { return shape[dim] > 1; })) {
    TimeAxis axis(scope, largest, dim,
                  getDivisorFrom(shape[dim], llvm::divideCeil(
                                                 getNumBytes(largest.getType()),
                                                 maxBytes)));
    TimeLoop loop(axis);
    if (!llvm::all_of(temporary.ops,
                      [&](Operation *op) { return loop.body.contains(op); }) ||
        !llvm::all_of(temporary.values, [&](Value value) {
          return axis.getMade(value).has_value();
        }))
      continue;
    Location loc = largest.getLoc();
    OriginAttr origin = getOrigin(loc);
    loop.build(
        axis.count,
        withOrigin(
            loc, OriginAttr::get(loc.getContext(),
                                 origin ? origin.getPhase() : Phase::Forward,
                                 "loop over chunks", "", getSourceLine(loc))));
    return true;
  }
  return false;
}

bool Chunker::run(Block &block) {
  bool changed = false;
  DenseSet<Value> seen;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (isControlFlow(op)) {
      for (Block *nested : getNestedBlocks(op))
        changed |= run(*nested);
      continue;
    }
    for (Value result : llvm::make_filter_range(op->getResults(), isTensor)) {
      if (op->getBlock() != &block ||
          getNumBytes(result.getType()) <= maxBytes ||
          generated.contains(result) || seen.contains(result))
        continue;
      Temporary temporary = collect(result);
      // The larger values among them, such as the logits beside the last
      // activations, may still be a temporary of their own.
      for (Value value : temporary.values)
        if (getNumElements(value) == getNumElements(result))
          seen.insert(value);
      changed |= chunk(temporary);
    }
  }
  return changed;
}

bool spmd::chunkTemporaries(func::FuncOp function, int64_t maxBytes) {
  if (!Chunker(function, std::max<int64_t>(maxBytes, 1)).run(function.front()))
    return false;
  eraseDeadOps(function.front());
  return true;
}
