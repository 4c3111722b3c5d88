//===- UnrolledScans.cpp - Undo the stacking of residuals -----------------===//
//
// With `unroll=k`, a scan concatenates the residuals of k layers, and its
// backward pass slices them apart again. That hides which forward value each
// backward op reads, which finding attention and recomputing both need to know.
//
//===----------------------------------------------------------------------===//

#include "../Stacks.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "Steps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

/// The value that a concatenation has as row `row` of `stack`, or null.
static Value findRow(Value stack, int64_t row) {
  if (getShape(stack).front() == 1)
    return skipRowMajorMoves(stack, getShape(stack).drop_front());
  auto concat = stack.getDefiningOp<tensor::ConcatOp>();
  if (!concat || concat.getDim() != 0)
    return nullptr;
  for (Value input : concat.getInputs()) {
    if (row < getShape(input).front())
      return findRow(input, row);
    row -= getShape(input).front();
  }
  return nullptr;
}

static bool stacksConcatenatedRows(scf::ForOp loop) {
  // Finding the stacks of every loop would take longer.
  return !loop.getOps<tensor::ConcatOp>().empty() &&
         llvm::any_of(findStacks(loop), [](Stack &stack) {
           Value update = stack.write.getUpdates().front();
           Value rows =
               skipRowMajorMoves(update, getShape(update).drop_front());
           return rows.getDefiningOp<tensor::ConcatOp>() && findRow(rows, 0);
         });
}

bool spmd::unstackResiduals(func::FuncOp function) {
  std::optional<OpenStacks> stacks;
  if (llvm::any_of(function.getOps<scf::ForOp>(), stacksConcatenatedRows))
    stacks.emplace(function);
  SmallVector<tensor::ExtractSliceOp> slices;
  walkProgram(function.front(), [&](Operation *op) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
    if (slice && slice.getSource().getDefiningOp<tensor::ConcatOp>() &&
        slice.getStaticSizes() ==
            ArrayRef(stackShape(1, getShape(slice.getSource()).drop_front())))
      slices.push_back(slice);
  });
  bool changed = false;
  for (tensor::ExtractSliceOp slice : slices) {
    if (Value row = findRow(slice.getSource(), slice.getStaticOffsets()[0])) {
      replaceByReshapes(slice, row);
      changed = true;
    }
  }
  if (stacks)
    stacks->close();
  return changed || stacks;
}
