//===- PaddedSlices.cpp - Join the gradients of slices --------------------===//
//
// The gradient of a tensor that is read in slices is a sum of those slices'
// gradients, each padded with zeros to the whole. For n layers that index one
// stack, that writes the stack 2n times, where a concatenation writes it once.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "Steps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using tensor::InsertSliceOp;

/// If the result of `op` is only added to something, the op that adds.
static Operation *getOnlyAddition(Operation *op) {
  auto sum = op->hasOneUse() ? dyn_cast<linalg::GenericOp>(*op->user_begin())
                             : nullptr;
  if (!sum || sum->getBlock() != op->getBlock() ||
      sum.getInputs().size() != 2 || sum->getNumResults() != 1 ||
      !llvm::is_contained(sum.getInputs(), op->getResult(0)))
    return nullptr;
  Block &body = *sum.getBody();
  auto add = body.back().getOperand(0).getDefiningOp<arith::AddFOp>();
  bool adds =
      add &&
      llvm::equal(add->getOperands(), body.getArguments().take_front(2)) &&
      llvm::all_of(sum.getIndexingMapsArray(),
                   std::mem_fn(&AffineMap::isIdentity));
  return adds ? sum : nullptr;
}

/// The one dimension along which `op` puts zeros around its source, if so.
static std::optional<unsigned> getPaddedDim(InsertSliceOp op) {
  if (!op.hasUnitStride() || !isZeroSplat(op.getDest()))
    return std::nullopt;
  auto dims = llvm::filter_to_vector(
      llvm::seq<unsigned>(getRank(op)),
      [&](unsigned dim) { return op.getStaticSize(dim) != getShape(op)[dim]; });
  return dims.size() == 1 ? std::optional(dims.front()) : std::nullopt;
}

/// Makes one term of those `pads` that do not overlap. All are terms of one
/// sum.
static bool join(MutableArrayRef<InsertSliceOp> pads, unsigned dim) {
  auto getStart = [&](InsertSliceOp pad) { return pad.getStaticOffset(dim); };
  auto getEnd = [&](InsertSliceOp pad) {
    return getStart(pad) + pad.getStaticSize(dim);
  };
  llvm::stable_sort(pads, [&](InsertSliceOp a, InsertSliceOp b) {
    return getEnd(a) < getEnd(b);
  });
  SmallVector<InsertSliceOp> apart;
  for (InsertSliceOp pad : pads)
    if (apart.empty() || getEnd(apart.back()) <= getStart(pad))
      apart.push_back(pad);
  if (apart.size() < 2)
    return false;

  InsertSliceOp last = *llvm::max_element(
      apart, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  ImplicitLocOpBuilder b(last.getLoc(), last);
  SmallVector<Value> parts;
  int64_t end = 0;
  auto addZerosUpTo = [&](int64_t position) {
    Shape shape(getShape(last));
    if ((shape[dim] = position - end) != 0)
      parts.push_back(buildSplat(b, shape, getSplatValue(last.getDest())));
  };
  for (InsertSliceOp pad : apart) {
    addZerosUpTo(getStart(pad));
    parts.push_back(pad.getSource());
    end = getEnd(pad);
  }
  addZerosUpTo(getShape(last)[dim]);
  last.replaceAllUsesWith(tensor::ConcatOp::create(b, dim, parts).getResult());

  for (InsertSliceOp pad : apart) {
    if (Operation *sum = getOnlyAddition(pad)) {
      sum->getResult(0).replaceAllUsesWith(
          sum->getOperand(sum->getOperand(0) == pad));
      sum->erase();
    }
    pad.erase();
  }
  return true;
}

bool spmd::joinPaddedSlices(func::FuncOp function) {
  // The last addition of the sum that each op is part of.
  DenseMap<Operation *, Operation *> totals;
  auto findTotal = [&](Operation *op) {
    SmallVector<Operation *> path;
    for (; op && !totals.contains(op); op = getOnlyAddition(op))
      path.push_back(op);
    Operation *total = op ? totals.at(op) : path.back();
    for (Operation *term : path)
      totals[term] = total;
    return total;
  };
  llvm::MapVector<std::pair<Operation *, unsigned>, SmallVector<InsertSliceOp>>
      sums;
  walkProgram(function.front(), [&](Operation *op) {
    if (auto pad = dyn_cast<InsertSliceOp>(op))
      if (std::optional<unsigned> dim = getPaddedDim(pad))
        sums[{findTotal(pad), *dim}].push_back(pad);
  });
  bool changed = false;
  for (auto &[sum, pads] : sums)
    changed |= join(pads, sum.second);
  return changed;
}
