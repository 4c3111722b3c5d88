//===- Unrolled.cpp - Recompute in unrolled layers ------------------------===//

#include "Residuals.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Origin.h"

using namespace mlir;
using namespace mlir::spmd;

/// Weights that are gathered for recomputation stay until the backward pass is
/// done with them. So a checkpoint that spares this many times its size is
/// taken in any case, which makes about one for each layer of a transformer.
static constexpr double kCheapCheckpoint = 8;

/// The ops up to the last matmul of the forward pass. Phases alone do not
/// serve, since the forward pass also prepares values that only the backward
/// one uses.
static SmallVector<Operation *> getForwardOps(Block &block) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  auto last = llvm::find_if(llvm::reverse(ops), [](Operation *op) {
    OriginAttr origin = getOrigin(op->getLoc());
    return origin && origin.getPhase() == Phase::Forward &&
           !isControlFlow(op) && getArithmetic(op).flops != 0;
  });
  ops.truncate(ops.rend() - last);
  return ops;
}

/// The tensors that come from a matmul or a lookup. Others, such as masks and
/// converted weights, are left to fusion.
static DenseSet<Value> findActivations(ArrayRef<Operation *> forward) {
  DenseSet<Value> activations;
  for (Operation *op : forward)
    if (!isControlFlow(op) &&
        (isa<LookupOpInterface>(op) || getArithmetic(op).flops != 0 ||
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return activations.contains(operand);
         })))
      activations.insert_range(
          llvm::make_filter_range(op->getResults(), isTensor));
  return activations;
}

/// Were nothing kept, the whole forward pass would be in memory again at once.
/// So some of the values through which all of it passes, as those between
/// layers do, are checkpoints. With T bytes in all and C in a checkpoint, one
/// in each sqrt(T C) bytes takes the least memory.
static DenseSet<Value> chooseCheckpoints(ArrayRef<Operation *> forward,
                                         const DenseSet<Value> &activations) {
  DenseMap<Value, size_t> lastUses;
  double total = 0;
  auto getStoredBytes = [&](Operation *op) {
    double bytes = 0;
    for (Value result : op->getResults())
      if (activations.contains(result) && !isInlinable(op) && !sharesMemory(op))
        bytes += getNumBytes(result.getType());
    return bytes;
  };
  for (auto [position, op] : llvm::enumerate(forward)) {
    for (Value input : getInputs(op))
      lastUses[input] = position;
    total += getStoredBytes(op);
  }
  DenseSet<Value> checkpoints;
  llvm::SmallSetVector<Value, 8> live;
  double since = 0;
  for (auto [position, op] : llvm::enumerate(forward)) {
    since += getStoredBytes(op);
    live.remove_if(
        [&](Value value) { return lastUses.lookup(value) <= position; });
    for (Value result : op->getResults()) {
      size_t last = lastUses.lookup(result);
      if (!activations.contains(result) || last <= position)
        continue;
      // A running loss, or what most layers read, is kept on the side.
      if (getRank(result) == 0 || 2 * (last - position) > forward.size())
        checkpoints.insert(result);
      else
        live.insert(result);
    }
    double bytes =
        live.size() == 1 ? getNumBytes(live.front().getType()) : INFINITY;
    if (since >= std::min(std::sqrt(total * bytes), kCheapCheckpoint * bytes)) {
      checkpoints.insert(live.front());
      since = 0;
    }
  }
  return checkpoints;
}

bool spmd::recomputeUnrolled(Block &block, const Cluster &cluster,
                             RecomputeOptions options) {
  SmallVector<Operation *> forward = getForwardOps(block);
  if (forward.empty())
    return false;
  auto later = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(std::next(forward.back()->getIterator()), block.end())));
  auto isBackward = [](Operation *op) {
    OriginAttr origin = getOrigin(op->getLoc());
    return origin && origin.getPhase() == Phase::Backward &&
           !op->hasTrait<OpTrait::IsTerminator>();
  };
  // The body of a forward loop ends by stacking residuals, which is no backward
  // pass.
  if (llvm::none_of(later, [&](Operation *op) {
        return isBackward(op) &&
               (isControlFlow(op) || getArithmetic(op).flops != 0);
      }))
    return false;
  DenseSet<Value> activations = findActivations(forward);
  DenseSet<Value> checkpoints = chooseCheckpoints(forward, activations);
  // What the rest of the forward pass or a result needs is there in any case.
  for (Operation *op : llvm::make_filter_range(later, std::not_fn(isBackward)))
    for (Value input : getInputs(op))
      activations.erase(input);
  auto isAvailable = [&](Value value) { return !activations.contains(value); };
  Residuals residuals{{}, isAvailable, std::move(checkpoints)};
  for (Operation *op : later)
    for (Value input : getInputs(op))
      if (!isAvailable(input))
        residuals.values.insert(input);
  if (residuals.values.empty())
    return false;

  Rematerialization plan(residuals, cluster, options);
  for (Operation *op : later)
    op->walk([&](Operation *inner) {
      for (OpOperand &use : inner->getOpOperands())
        if (plan.recomputed.contains(use.get()))
          use.set(plan.provide(
              use.get(), op,
              [](Value value, ImplicitLocOpBuilder &) { return value; }));
    });
  return !plan.recomputed.empty();
}
