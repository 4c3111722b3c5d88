//===- LoggedMetrics.cpp - Finish metrics after their loop ----------------===//
//
// A scan may log a number for each layer, such as the root of a mean square.
// The mean can be taken in parts and its root cannot, so the loop would need
// the whole batch. It does not if it stacks the means, and their roots are
// taken after it.
//
//===----------------------------------------------------------------------===//

#include "../Stacks.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "Steps.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

namespace {
/// How a loop computes one number from the results of reductions.
struct Formula {
  /// Adds the ops that make `value`. Fails if any is not on single numbers.
  LogicalResult add(Value value, scf::ForOp loop);
  /// Gives the number for all iterations, from the `stacks` of `reductions`.
  Value buildForAll(ImplicitLocOpBuilder &b, Value root,
                    ValueRange stacks) const;

  /// Each comes after its operands.
  llvm::SetVector<Operation *> ops;
  llvm::SetVector<Value> reductions;
  bool isLinear = true;
  size_t numVisits = 0;
};
} // namespace

LogicalResult Formula::add(Value value, scf::ForOp loop) {
  constexpr size_t kMaxOps = 32;
  value = skipReshapes(value);
  auto op = value.getDefiningOp<GenericOp>();
  if (!op || op->getBlock() != loop.getBody() || op->getNumResults() != 1 ||
      getNumElements(value) != 1 || ++numVisits > kMaxOps)
    return failure();
  if (op.getNumReductionLoops() != 0) {
    reductions.insert(value);
    return success();
  }
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  if (!captured.empty() || op.hasIndexSemantics() ||
      isRead(op.getOutputsMutable()[0]))
    return failure();
  for (Value input : op.getInputs())
    if (failed(add(input, loop)))
      return failure();
  isLinear &=
      llvm::any_of(getShardingRule(op).linearSets, [&](ArrayRef<unsigned> set) {
        return llvm::all_of(llvm::seq(op.getInputs().size()), [&](unsigned i) {
          return llvm::is_contained(set, i);
        });
      });
  ops.insert(op);
  return success();
}

Value Formula::buildForAll(ImplicitLocOpBuilder &b, Value root,
                           ValueRange stacks) const {
  Shape shape{getNumElements(stacks.front())};
  IRMapping all;
  for (auto [reduction, stack] : llvm::zip_equal(reductions, stacks))
    all.map(reduction, buildReshape(b, stack, shape));
  for (Operation *each : ops) {
    auto op = cast<GenericOp>(each);
    SmallVector<Access> inputs;
    for (Value input : op.getInputs())
      inputs.push_back(all.lookup(skipReshapes(input)));
    b.setLoc(op.getLoc());
    all.map(op.getResult(0),
            buildElementwise(
                b, shape, getElementTypeOrSelf(op.getResult(0)), inputs,
                [&](ImplicitLocOpBuilder &at, ValueRange x) {
                  IRMapping scalars;
                  scalars.map(op.getRegionInputArgs(), x);
                  for (Operation &scalar : op.getBody()->without_terminator())
                    at.clone(scalar, scalars);
                  return scalars.lookup(op.getBody()->back().getOperand(0));
                }));
  }
  return all.lookup(skipReshapes(root));
}

/// Returns the loop that takes the place of `loop`, if its result `number` is
/// such a metric.
static scf::ForOp finishAfter(scf::ForOp loop, unsigned number) {
  ScatterOp write = getOnlyWrite(loop, number);
  Value stack = loop.getResult(number);
  // A residual is needed before the backward pass in any case.
  if (!write || !isOverwrite(write) ||
      getNumElements(stack) != getTripCount(loop) || stack.use_empty() ||
      llvm::any_of(stack.getUsers(), [&](Operation *user) {
        return user->getBlock() != loop->getBlock();
      }))
    return nullptr;
  Formula formula;
  Value root = write.getUpdates().front();
  if (failed(formula.add(root, loop)) || formula.isLinear ||
      formula.reductions.empty())
    return nullptr;
  std::optional<Shape> rows = findRows(loop, write);
  if (!rows || !isPermutation(*rows, getNumElements(stack)))
    return nullptr;

  loop = addStacks(loop, formula.reductions.getArrayRef(),
                   write.getIndices().front());
  ImplicitLocOpBuilder b(write.getLoc(), loop);
  // Stacks that start as zeros can be summed over the micro-batches.
  for (OpOperand &init :
       llvm::drop_begin(loop.getInitArgsMutable(),
                        loop.getNumResults() - formula.reductions.size()))
    init.set(buildSplat(b, getShape(init.get()),
                        b.getZeroAttr(getElementTypeOrSelf(init.get()))));
  b.setInsertionPointAfter(loop);
  Value all = formula.buildForAll(
      b, root, loop.getResults().take_back(formula.reductions.size()));
  stack = loop.getResult(number);
  stack.replaceAllUsesWith(buildReshape(b, all, getShape(stack)));
  return loop;
}

bool spmd::finishMetricsLate(func::FuncOp function) {
  bool changed = false;
  for (scf::ForOp loop : llvm::to_vector(function.getOps<scf::ForOp>())) {
    for (unsigned number : llvm::seq(loop.getNumResults())) {
      if (scf::ForOp grown = finishAfter(loop, number)) {
        loop = grown;
        changed = true;
      }
    }
  }
  // JAX also saves what the gradient of a metric would need.
  return removeUnreadStacks(function) || changed;
}
