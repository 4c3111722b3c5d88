//===- LayerLoops.cpp - Find the loops over layers ------------------------===//

#include "../Stacks.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Transforms/Layers.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

double spmd::getTotalWork(Operation *op) {
  if (!isControlFlow(op)) {
    Arithmetic own = getArithmetic(op);
    return own.flops + own.instructions;
  }
  double inner = 0;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      inner += getTotalWork(&nested);
  return inner * getTripCount(op).value_or(1);
}

bool spmd::hasMatmul(Operation *unit) {
  return unit
      ->walk<WalkOrder::PreOrder>([](Operation *op) {
        if (isControlFlow(op))
          return WalkResult::advance();
        return getArithmetic(op).flops != 0 ? WalkResult::interrupt()
                                            : WalkResult::skip();
      })
      .wasInterrupted();
}

/// Whether each iteration of `loop` reads another row of a table from outside.
static bool readsStack(scf::ForOp loop) {
  return llvm::any_of(loop.getOps<GatherOp>(), [&](GatherOp read) {
    std::optional<Shape> rows = loop.isDefinedOutsideOfLoop(read.getTable())
                                    ? findRows(loop, read)
                                    : std::nullopt;
    return rows && !llvm::all_equal(*rows);
  });
}

std::optional<LayerLoops> LayerLoops::find(Block &block) {
  std::optional<LayerLoops> best;
  double most = 0;
  DenseSet<Operation *> backwardLoops;
  for (scf::ForOp loop : block.getOps<scf::ForOp>()) {
    if (backwardLoops.contains(loop) || !readsStack(loop))
      continue;
    LayerLoops found{loop, nullptr, *getTripCount(loop)};
    if (SmallVector<Stack> stacks = findStacks(loop); !stacks.empty()) {
      GatherOp read = stacks.front().reads.front();
      auto reader = cast<scf::ForOp>(read->getParentOp());
      if (reader->getBlock() == &block &&
          llvm::equal(*findRows(reader, read),
                      llvm::reverse(*findRows(loop, stacks.front().write))))
        backwardLoops.insert(found.backward = reader);
    }
    double work = getTotalWork(loop) +
                  (found.backward ? getTotalWork(found.backward) : 0);
    if (work > most)
      std::tie(best, most) = std::pair(found, work);
  }
  return best;
}

std::optional<LayerLoops> spmd::findOrRollLayers(func::FuncOp function) {
  std::optional<LayerLoops> found = LayerLoops::find(function.front());
  // The backward loop and the loss come on top of the forward loop.
  constexpr double kLeastShare = 0.1;
  double total = llvm::sum_of(llvm::map_range(
      llvm::make_pointer_range(function.front()), getTotalWork));
  if ((found && getTotalWork(found->forward) > kLeastShare * total) ||
      !rollLayers(function))
    return found;
  return LayerLoops::find(function.front());
}
