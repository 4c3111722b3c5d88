//===- Stacked.cpp - Recompute in a scan over layers ----------------------===//
//
// Computing a residual again drops its stack, and copies part of the forward
// loop's body into the backward loop's.
//
//===----------------------------------------------------------------------===//

#include "../Stacks.h"
#include "Residuals.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// JAX reads all of a layer's residuals first. Moves `op`, with the views that
/// are taken of its result, down to where it is first needed.
static void sinkToFirstUser(Operation *op) {
  Block &block = *op->getBlock();
  for (Operation *user : llvm::to_vector(op->getUsers()))
    if (user->getBlock() == &block && getStorage(user) == Storage::Reshape)
      sinkToFirstUser(user);
  Operation *first = block.getTerminator();
  for (Operation *user : op->getUsers())
    if (Operation *outer = block.findAncestorOpInBlock(*user);
        outer->isBeforeInBlock(first))
      first = outer;
  op->moveBefore(first);
}

/// Lets recomputation and the gradient share a layer's weights, which may then
/// be gathered once.
static void mergeRowReads(Value index) {
  DenseMap<Value, GatherOp> firstReads;
  for (GatherOp read :
       llvm::make_early_inc_range(index.getParentBlock()->getOps<GatherOp>())) {
    if (!reachesOneRow(read) || read.getIndices().front() != index)
      continue;
    if (auto [first, isNew] = firstReads.try_emplace(read.getTable(), read);
        !isNew) {
      read.replaceAllUsesWith(first->second.getResult());
      read.erase();
    }
  }
}

bool spmd::recomputeStacked(Operation *forwardLoop, const Cluster &cluster,
                            RecomputeOptions options) {
  auto loop = dyn_cast<scf::ForOp>(forwardLoop);
  SmallVector<Stack> stacks = loop ? findStacks(loop) : SmallVector<Stack>();
  Block *body = loop ? loop.getBody() : nullptr;
  auto isAvailable = [&](Value value) {
    return value.getParentBlock() != body;
  };
  llvm::erase_if(stacks, [&](Stack &stack) {
    return isAvailable(stack.write.getUpdates().front());
  });
  if (stacks.empty())
    return false;
  // The backward loop has the layer's number too, and reads weights by its own.
  Value layer = stacks.front().write.getIndices().front();
  Residuals residuals{{}, isAvailable, {layer}};
  SmallVector<std::pair<GatherOp, Value>> reads;
  for (Stack &stack : stacks) {
    Value row = stack.write.getUpdates().front();
    residuals.values.insert(row);
    for (GatherOp read : stack.reads)
      reads.push_back({read, row});
  }
  Rematerialization plan(residuals, cluster, options);
  if (plan.recomputed.empty())
    return false;

  // What the loop carries, its counter too, is stacked like any other value. So
  // the row that is read has all that its own iteration computed from.
  auto kept = llvm::filter_to_vector(
      plan.kept, [&](Value value) { return value != layer; });
  loop = addStacks(loop, kept, layer);
  DenseMap<Value, Value> stacked;
  for (auto [value, result] :
       llvm::zip(kept, loop.getResults().take_back(kept.size())))
    stacked[value] = result;
  Value index = reads.front().first.getIndices().front();
  auto load = [&](Value value, ImplicitLocOpBuilder &b) {
    return value == layer ? index : buildRowRead(b, stacked.at(value), index);
  };
  for (auto [read, row] : reads)
    sinkToFirstUser(read);
  llvm::sort(reads,
             [](auto a, auto b) { return a.first->isBeforeInBlock(b.first); });
  for (auto [read, row] : reads) {
    read.replaceAllUsesWith(plan.provide(row, read, load));
    read.erase();
  }
  removeStacks(loop, stacks);
  mergeRowReads(index);
  return true;
}
