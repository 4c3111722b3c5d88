//===- DenseGroups.cpp - Undo the expansion of a grouped product ----------===//
//
// For a CPU, JAX lowers `ragged_dot` to as many times the work as there are
// groups, and that is the text that people save:
//
//   masked[g, m, k] = starts[g] <= m < ends[g] ? rows[m, k] : 0
//   result[m, n] = sum over g and k of masked[g, m, k] * w[g, k, n]
//
//===----------------------------------------------------------------------===//

#include "IndexValues.h"
#include "Spmd/Utils/Program.h"
#include "Steps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

namespace {
struct Expansion {
  Value rows, sizes;
};
} // namespace

/// The op that is the whole body of the elementwise op that makes `tensor`.
template <typename OpT>
static OpT matchElementwise(Value tensor) {
  auto op = tensor.getDefiningOp<GenericOp>();
  return op && op->getNumResults() == 1 &&
                 op.getIndexingMapsArray().back().isIdentity()
             ? op.getBody()->back().getOperand(0).getDefiningOp<OpT>()
             : nullptr;
}

/// The tensor of operand `number` of `scalar`, if it is read along `loops`.
static Value getInput(Operation *scalar, unsigned number,
                      ArrayRef<int64_t> loops) {
  auto op = cast<GenericOp>(scalar->getParentOp());
  auto element = dyn_cast<BlockArgument>(scalar->getOperand(number));
  if (!element || element.getOwner() != op.getBody())
    return {};
  OpOperand *operand = op.getMatchingOpOperand(element);
  return op.getMatchingIndexingMap(operand) ==
                 getProjection(op.getContext(), op.getNumLoops(), loops)
             ? operand->get()
             : nullptr;
}

/// The bound of each group, if `mask` compares it so with the number of the
/// row.
static Value matchBound(Value mask, arith::CmpIPredicate predicate,
                        unsigned side) {
  auto test = mask ? matchElementwise<arith::CmpIOp>(mask) : nullptr;
  if (!test || test.getPredicate() != predicate)
    return {};
  Position position = getAnyPosition(getShape(mask), mask.getContext());
  IndexValue row = IndexEvaluator().evaluate(
      cast<GenericOp>(test->getParentOp()), test->getOperand(!side), position);
  return row.expr == position[1].expr ? getInput(test, side, 0) : nullptr;
}

/// The sizes, if `ends` are their running sums, and `starts` are those before.
static Value matchSizes(Value starts, Value ends) {
  auto sums = ends.getDefiningOp<ScanOp>();
  if (!sums || sums->getNumResults() != 1 || sums.getReverse() ||
      !isZeroSplat(sums.getInits()[0]) ||
      !getElementTypeOrSelf(ends).isInteger(32))
    return {};
  Block &body = sums.getRegion().front();
  if (body.getOperations().size() != 2 ||
      matchCombiner(body.back().getOperand(0), body.getArgument(0)) !=
          Combiner::Sum ||
      !llvm::is_contained(body.front().getOperands(), body.getArgument(1)))
    return {};
  Value sizes = sums.getInputs()[0];
  if (auto difference = matchElementwise<arith::SubIOp>(starts))
    return getInput(difference, 0, 0) == ends &&
                   getInput(difference, 1, 0) == sizes
               ? sizes
               : nullptr;
  auto shifted = starts.getDefiningOp<tensor::ConcatOp>();
  auto earlier =
      shifted && shifted->getNumOperands() == 2
          ? shifted->getOperand(1).getDefiningOp<tensor::ExtractSliceOp>()
          : nullptr;
  return earlier && earlier.getSource() == ends && earlier.hasZeroOffset() &&
                 earlier.hasUnitStride() &&
                 getShape(shifted->getOperand(0))[0] == 1 &&
                 isZeroSplat(shifted->getOperand(0))
             ? sizes
             : nullptr;
}

static std::optional<Expansion> matchExpansion(Value tensor) {
  auto select = getRank(tensor) == 3 ? matchElementwise<arith::SelectOp>(tensor)
                                     : nullptr;
  if (!select || !(matchPattern(select.getFalseValue(), m_AnyZeroFloat()) ||
                   matchPattern(select.getFalseValue(), m_Zero())))
    return std::nullopt;
  Value mask = getInput(select, 0, {0, 1, 2}),
        rows = getInput(select, 1, {1, 2});
  auto both = mask && rows ? matchElementwise<arith::AndIOp>(mask) : nullptr;
  if (!both)
    return std::nullopt;
  Value starts = matchBound(getInput(both, 0, {0, 1, 2}),
                            arith::CmpIPredicate::sle, 0),
        ends = matchBound(getInput(both, 1, {0, 1, 2}),
                          arith::CmpIPredicate::slt, 1);
  Value sizes = starts && ends ? matchSizes(starts, ends) : nullptr;
  return sizes ? std::optional(Expansion{rows, sizes}) : std::nullopt;
}

/// Replaces `op` if its operand `side` is expanded.
static bool replace(GenericOp op, unsigned side) {
  std::optional<Expansion> lhs = matchExpansion(op->getOperand(side));
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!lhs || !maps[side].isProjectedPermutation())
    return false;
  int64_t g = maps[side].getDimPosition(0), m = maps[side].getDimPosition(1),
          k = maps[side].getDimPosition(2), n = 0 + 1 + 2 + 3 - g - m - k;
  auto reads = [&](unsigned operand, ArrayRef<int64_t> loops) {
    return maps[operand] == getProjection(op.getContext(), 4, loops);
  };
  Value rhs = op->getOperand(!side);
  bool isTransposed = reads(!side, {g, n, k});
  if (std::optional<Expansion> other = matchExpansion(rhs)) {
    if (other->sizes != lhs->sizes || !reads(!side, {g, m, n}) ||
        !reads(2, {g, k, n}))
      return false;
    rhs = other->rows;
  } else if (!reads(2, {m, n}) || !(isTransposed || reads(!side, {g, k, n}))) {
    return false;
  }
  OpBuilder b(op);
  auto grouped =
      GroupedMatmulOp::create(b, op.getLoc(), op.getType(0), lhs->rows, rhs,
                              lhs->sizes, Value(), isTransposed, IntegerAttr());
  grouped->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  op->replaceAllUsesWith(grouped);
  return true;
}

bool spmd::findGroupedProducts(func::FuncOp function) {
  bool changed = false;
  walkProgram(function.front(), [&](Operation *any) {
    auto op = dyn_cast<GenericOp>(any);
    if (op && op.getNumLoops() == 4 && isContraction(op) &&
        isZeroSplat(op.getOutputs()[0]) &&
        getElementTypeOrSelf(op->getOperand(0)) ==
            getElementTypeOrSelf(op->getOperand(1)))
      changed |= replace(op, 0) || replace(op, 1);
  });
  return changed;
}
