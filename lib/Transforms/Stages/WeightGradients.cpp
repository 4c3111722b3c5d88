//===- WeightGradients.cpp - Put off the gradients of weights -------------===//

#include "WeightGradients.h"
#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// `roots`, and the values that the ops of `body` make them from, as far as
/// `entersOp` lets it look.
static llvm::SetVector<Value>
getSlice(ValueRange roots, Block *body,
         function_ref<bool(Operation *)> entersOp) {
  llvm::SetVector<Value> slice(llvm::from_range, roots);
  for (size_t i = 0; i < slice.size(); ++i)
    if (Operation *op = slice[i].getDefiningOp();
        op && op->getBlock() == body && entersOp(op))
      slice.insert_range(getInputs(op));
  return slice;
}

WeightGradients::WeightGradients(const StepParts &step) {
  const LayerCarries &carries = step.backward;
  scf::ForOp loop = carries.loop;
  Block *body = loop.getBody();
  DenseSet<Operation *> urgent;
  auto addUrgent = [&](unsigned number) {
    getSlice(loop.getYieldedValues()[number], body,
             [&](Operation *op) { return urgent.insert(op).second; });
  };
  llvm::for_each(carries.travelling, addUrgent);
  SmallVector<unsigned> others;
  for (unsigned number : llvm::make_first_range(carries.sums)) {
    bool hasOwnMatmul = false;
    getSlice(loop.getYieldedValues()[number], body, [&](Operation *op) {
      hasOwnMatmul |= !urgent.contains(op) && hasMatmul(op);
      return !urgent.contains(op);
    });
    (hasOwnMatmul ? sums : others).push_back(number);
  }
  llvm::for_each(others, addUrgent);

  // What comes cheaply from activations and weights is computed again.
  DenseSet<Value> fromRest(llvm::from_range, carries.passengers);
  for (unsigned number : carries.travelling)
    fromRest.insert(loop.getRegionIterArg(number));
  for (Operation &op : *body)
    if (hasMatmul(&op) || llvm::any_of(getInputs(&op), [&](Value input) {
          return fromRest.contains(input);
        }))
      fromRest.insert_range(op.getResults());
  auto isRunLate = [&](Operation *op) {
    return !urgent.contains(op) || !fromRest.contains(op->getResult(0)) ||
           !isTensor(op->getResult(0));
  };
  auto roots = llvm::map_to_vector(
      sums, [&](unsigned number) { return loop.getYieldedValues()[number]; });
  for (Value value : getSlice(roots, body, isRunLate))
    if (fromRest.contains(value) &&
        (value.getParentBlock() != body || !value.getDefiningOp() ||
         !isRunLate(value.getDefiningOp())))
      cotangents.insert(value);
}
