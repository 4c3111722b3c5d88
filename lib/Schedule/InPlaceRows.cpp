//===- InPlaceRows.cpp - Use the rows of stacks in place ------------------===//

#include "InPlaceRows.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// The op of a body that has just one.
template <typename OpT>
static OpT getOnlyOp(GenericOp generic) {
  Block *body = generic ? generic.getBody() : nullptr;
  auto op = body && llvm::hasNItems(*body, 2) ? dyn_cast<OpT>(body->front())
                                              : nullptr;
  return op && body->back().getOperand(0) == op ? op : nullptr;
}

std::optional<RowOffset> RowFinder::find(LookupOpInterface lookup) {
  if (!reachesOneRow(lookup))
    return std::nullopt;
  Value index = lookup.getIndicesMutable()[0].get();
  int64_t numRows = getShape(lookup->getOperand(0)).front();
  // The rows that our own loops ask for are all there.
  auto generic = index.getDefiningOp<GenericOp>();
  if (auto cast = getOnlyOp<arith::IndexCastOp>(generic);
      cast && generic.getInputs().empty() && lookup->hasAttr(kKeepsOrderAttr) &&
      cast.getIn().getParentBlock() != generic.getBody())
    return RowOffset{cast.getIn(), 0, 1, numRows};

  auto loop = lookup->getParentOfType<scf::ForOp>();
  if (!loop || !isZeroInteger(loop.getLowerBound()) ||
      !isOneInteger(loop.getStep()))
    return std::nullopt;
  auto [entry, isNew] = known.try_emplace({loop, index});
  std::optional<Progression> &rows = entry->second;
  if (isNew)
    rows = matchInEachIteration(loop, index);
  if (!rows)
    return std::nullopt;
  int64_t last = rows->start + rows->step * (*getTripCount(loop) - 1);
  if (std::min(rows->start, last) < 0 || std::max(rows->start, last) >= numRows)
    return std::nullopt;
  return RowOffset{loop.getInductionVar(), rows->start, rows->step, numRows};
}

bool spmd::ownsTable(ScatterOp scatter) {
  auto table = dyn_cast<BlockArgument>(scatter->getOperand(0));
  return table && table.hasOneUse() &&
         table.getOwner() == scatter->getBlock() &&
         isa<scf::ForOp>(scatter->getParentOp());
}

bool RowFinder::isOverwritten(OpOperand &init) {
  auto loop = dyn_cast<scf::ForOp>(init.getOwner());
  if (!loop)
    return false;
  ScatterOp write =
      getOnlyWrite(loop, loop.getTiedLoopResult(&init).getResultNumber());
  if (!write || !isOverwrite(write))
    return false;
  std::optional<RowOffset> row = find(write);
  return row && row->scalar == loop.getInductionVar() &&
         isZeroInteger(loop.getLowerBound()) && std::abs(row->scale) == 1 &&
         getTripCount(loop) == row->numRows;
}

/// The strides at which the value of `use` must lie, for the result of its
/// owner to lie at `strides`.
static std::optional<Shape> getOperandStrides(OpOperand &use,
                                              ArrayRef<int64_t> strides) {
  ArrayRef<int64_t> shape = getShape(use.get());
  Operation *op = use.getOwner();
  if (isa<ScatterOp>(op))
    return Shape(strides);
  auto generic = dyn_cast<GenericOp>(op);
  if (!generic)
    return View{0, 0, Shape(strides)}.isDense(getShape(op->getResult(0)))
               ? std::optional(getRowMajorStrides(shape))
               : std::nullopt;
  AffineMap map = generic.getMatchingIndexingMap(&use);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
      !generic.getIndexingMapsArray().back().isIdentity() ||
      llvm::product_of(shape) != getNumElements(op->getResult(0)))
    return std::nullopt;
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    return loop ? strides[loop.getPosition()] : 1;
  });
}

/// What `op` adds the value of `term` to, or null.
static Value findSum(Operation *op, OpOperand &term) {
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return getScatterCombiner(scatter) == Combiner::Sum &&
                   term.getOperandNumber() != 0
               ? op->getOperand(0)
               : Value();
  auto generic = dyn_cast<GenericOp>(op);
  auto add = getOnlyOp<arith::AddFOp>(generic);
  if (!add || generic.getInputs().size() != 2 || term.getOperandNumber() > 1 ||
      !llvm::equal(add->getOperands(),
                   generic.getBody()->getArguments().take_front(2)))
    return nullptr;
  OpOperand &sum = op->getOpOperand(1 - term.getOperandNumber());
  return generic.getMatchingIndexingMap(&sum).isIdentity() &&
                 getShape(sum.get()) == getShape(op->getResult(0))
             ? sum.get()
             : Value();
}

/// Whether `sum` is a loop's or a product's, and nothing else needs it, so that
/// adding to it takes no copy.
static bool isSpare(Value sum) {
  if (auto argument = dyn_cast<BlockArgument>(sum))
    return sum.hasOneUse() &&
           isa<LoopLikeOpInterface>(argument.getOwner()->getParentOp());
  return sum.hasOneUse() && isa<GenericOp>(sum.getDefiningOp());
}

std::optional<Accumulation>
Accumulation::match(GenericOp product, RowFinder &rows,
                    function_ref<bool(Value)> isStored) {
  if (!isMatrixProduct(product) || !isZeroSplat(product.getOutputs()[0]))
    return std::nullopt;
  Accumulation found;
  SmallVector<OpOperand *> uses;
  for (Value term = product.getResult(0); !found.sum;
       term = found.ops.back()->getResult(0)) {
    if (!term.hasOneUse())
      return std::nullopt;
    Operation *user = found.ops.emplace_back(
        uses.emplace_back(&*term.use_begin())->getOwner());
    auto generic = dyn_cast<GenericOp>(user);
    bool keepsValues = generic ? isRearrangement(generic) ||
                                     (getOnlyOp<arith::ExtFOp>(generic) &&
                                      user->getNumOperands() == 2)
                               : getStorage(user) == Storage::Reshape;
    if (Value sum = findSum(user, *uses.back());
        sum && (user->hasAttr(kAccumulatesAttr) ||
                (generic && isSpare(sum) &&
                 sum.getParentBlock() == product->getBlock())))
      found.sum = sum;
    if (user->getBlock() != product->getBlock() || user->getNumResults() != 1 ||
        (!found.sum && !keepsValues))
      return std::nullopt;
  }
  Type type = getElementTypeOrSelf(found.sum);
  if (!isStored(found.sum) ||
      (!type.isF32() && type != getElementTypeOrSelf(product.getResult(0))))
    return std::nullopt;

  if (auto scatter = dyn_cast<LookupOpInterface>(found.ops.back());
      scatter && !(found.row = rows.find(scatter)))
    return std::nullopt;
  found.strides = getRowMajorStrides(getShape(found.sum));
  for (OpOperand *use : llvm::reverse(uses)) {
    std::optional<Shape> strides = getOperandStrides(*use, found.strides);
    if (!strides)
      return std::nullopt;
    found.strides = *strides;
  }
  return found;
}
