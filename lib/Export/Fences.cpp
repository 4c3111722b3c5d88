//===- Fences.cpp - Hold XLA to the plan's order --------------------------===//

#include "Fences.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// A fence stops overlap, so even a plan with no room to spare stores this part
/// of its peak between two.
static constexpr int64_t kLeastShareOfPeak = 8;

namespace {
struct FencePlacer {
  /// Whether a barrier costs `value` nothing, since it is in memory anyway.
  bool isStored(Value value) const {
    Operation *op = value.getDefiningOp();
    return isTensor(value) && !generated.contains(value) &&
           !fusion.isInlined(value) && (!op || !sharesMemory(op));
  }
  /// Adds the stored values from which a kernel would compute `value`.
  void addSources(Value value, llvm::SetVector<Value> &sources,
                  DenseSet<Value> &seen) const;
  void place(Block &block);

  Fusion fusion;
  GeneratedValues generated;
  int64_t room;
  Fences fences;
};
} // namespace

void FencePlacer::addSources(Value value, llvm::SetVector<Value> &sources,
                             DenseSet<Value> &seen) const {
  SmallVector<Value> work{value};
  while (!work.empty()) {
    Value next = work.pop_back_val();
    if (!seen.insert(next).second || !isTensor(next) ||
        generated.contains(next))
      continue;
    if (isStored(next))
      sources.insert(next);
    else
      llvm::append_range(work, next.getDefiningOp()->getOperands());
  }
}

void FencePlacer::place(Block &block) {
  // A stretch begins at a product or a loop, into which XLA fuses nothing.
  SmallVector<SmallVector<Operation *>> stretches(1);
  DenseMap<Operation *, size_t> stretchOf;
  int64_t stored = 0;
  for (Operation &op : block) {
    if (stored > room &&
        (isControlFlow(&op) || getArithmetic(&op).flops != 0)) {
      stretches.emplace_back();
      stored = 0;
    }
    stretches.back().push_back(&op);
    stretchOf[&op] = stretches.size() - 1;
    for (Value result : op.getResults())
      stored += isStored(result) ? getNumBytes(result.getType()) : 0;
    for (Block *nested : getNestedBlocks(&op))
      place(*nested);
  }

  // A fence takes what the stretch before it leaves, and what the next reads.
  std::vector<Fence> before(stretches.size());
  for (auto [number, ops] : llvm::drop_begin(llvm::enumerate(stretches))) {
    llvm::SetVector<Value> read;
    DenseSet<Value> seen;
    for (Operation *op : ops)
      for (Value input : getInputs(op))
        addSources(input, read, seen);
    for (Value value : seen)
      if (Operation *op = value.getDefiningOp();
          stretchOf.lookup_or(op, number) < number && isTensor(value) &&
          !generated.contains(value) && !isStored(value))
        before[number].repeated.push_back(op);
    llvm::sort(before[number].repeated,
               std::mem_fn(&Operation::isBeforeInBlock));
    for (Value value : read) {
      Operation *source = value.getDefiningOp();
      auto made = stretchOf.find(source);
      if (made != stretchOf.end() && made->second == number)
        continue;
      // A collective that is under way may go on.
      auto collective = dyn_cast_or_null<CollectiveOpInterface>(source);
      size_t end =
          made == stretchOf.end()
              ? number
              : made->second + 1 + (collective && collective.getAsync());
      for (size_t fence : {end, size_t(number)})
        if (end <= number)
          before[fence].held.insert(value);
    }
  }
  for (auto [ops, fence] : llvm::zip(stretches, before))
    if (fence.held.size() > 1)
      fences[ops.front()] = std::move(fence);
}

Fences spmd::placeFences(func::FuncOp function, const Mesh &mesh,
                         int64_t budget) {
  int64_t peak = Schedule::estimate(function, mesh).getPeakBytes();
  FencePlacer placer{
      Fusion(function.front()), GeneratedValues(function.front()),
      std::max(budget - peak, peak / kLeastShareOfPeak), Fences()};
  placer.place(function.front());
  return std::move(placer.fences);
}
