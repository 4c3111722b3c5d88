//===- Simplify.cpp - Shrink a program before it is planned ---------------===//
//
// Elementwise chains are left unfused until lowering: a fused op can be linear
// in none of its operands even though the sum at its start is.
//
//===----------------------------------------------------------------------===//

#include "Normalizations.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/ScopedHashTable.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

namespace {
/// An op with its hash, which would otherwise be read from memory again each
/// time that the table grows.
using HashedOp = std::pair<Operation *, unsigned>;

struct EquivalentOps : DenseMapInfo<HashedOp> {
  static unsigned getHashValue(HashedOp op) { return op.second; }
  static bool isEqual(HashedOp a, HashedOp b) {
    if (a == b || a.second != b.second || b == getEmptyKey() ||
        b == getTombstoneKey())
      return a == b;
    return OperationEquivalence::isEquivalentTo(
        a.first, b.first, OperationEquivalence::IgnoreLocations);
  }
};

/// One sweep in program order, so that each op sees simplified operands.
class Simplifier {
public:
  void run(Block &block);

private:
  void simplifyGeneric(GenericOp op);
  /// The earlier op that equals `op`, which is then erased, or else `op`.
  Operation *merge(Operation *op);
  Value merge(Value value) {
    return merge(value.getDefiningOp())->getResult(0);
  }

  llvm::ScopedHashTable<HashedOp, Operation *, EquivalentOps> known;
};
} // namespace

Operation *Simplifier::merge(Operation *op) {
  HashedOp key(op, OperationEquivalence::computeHash(
                       op, OperationEquivalence::directHashValue,
                       OperationEquivalence::ignoreHashValue,
                       OperationEquivalence::IgnoreLocations));
  Operation *earlier = known.lookup(key);
  if (!earlier || earlier == op) {
    known.insert(key, op);
    return op;
  }
  op->replaceAllUsesWith(earlier);
  op->erase();
  return earlier;
}

/// Whether each loop still gets its size from some operand.
static bool coversLoops(ArrayRef<AffineMap> maps) {
  llvm::SmallBitVector covered(maps.front().getNumDims());
  for (AffineMap map : maps)
    for (AffineExpr index : map.getResults())
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        covered.set(loop.getPosition());
  return covered.all();
}

/// Folds the constants in `body`, and drops what is then dead.
static void foldBody(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator())) {
    if (op.getNumOperands() == 0 ||
        !llvm::all_of(op.getOperands().take_front(
                          isa<arith::SelectOp>(op) ? 1 : op.getNumOperands()),
                      [](Value value) {
                        return value.getDefiningOp<arith::ConstantOp>() !=
                               nullptr;
                      }))
      continue;
    OpBuilder b(&op);
    SmallVector<Value> folded;
    if (succeeded(b.tryFold(&op, folded)) && !folded.empty())
      op.replaceAllUsesWith(folded);
  }
  eraseDeadOps(body);
}

/// Makes `op` read through the broadcast or transpose that made input `i`.
static void readThrough(GenericOp op, unsigned i,
                        MutableArrayRef<AffineMap> maps, bool isProduct) {
  auto producer = op->getOperand(i).getDefiningOp<GenericOp>();
  if (!producer || !isRearrangement(producer))
    return;
  AffineMap inner = producer.getIndexingMapsArray().front(), before = maps[i];
  // A reversal or a window stays on its own, so that it can exchange.
  if (!inner.isProjectedPermutation(/*allowZeroInResults=*/true) ||
      (!inner.isPermutation() &&
       (isProduct || !before.isProjectedPermutation(true))))
    return;
  maps[i] = inner.compose(before);
  if (coversLoops(maps))
    op->setOperand(i, producer->getOperand(0));
  else
    maps[i] = before;
}

void Simplifier::simplifyGeneric(GenericOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Block &body = *op.getBody();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  bool isProduct = isContraction(op);

  // Constants from outside move in, so that equal bodies compare equal.
  auto inside = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), &body);
  for (Operation &inner : body)
    for (OpOperand &operand : inner.getOpOperands())
      if (auto constant = operand.get().getDefiningOp<arith::ConstantOp>();
          constant && constant->getBlock() != &body)
        operand.set(inside.clone(*constant)->getResult(0));
  for (auto [input, argument] :
       llvm::zip(op.getInputs(), body.getArguments())) {
    if (auto scalar = input.getDefiningOp<arith::ConstantOp>();
        scalar && !isTensor(input))
      argument.replaceAllUsesWith(inside.clone(*scalar)->getResult(0));
    else if (!isTensor(input))
      argument.replaceAllUsesWith(input);
    else if (TypedAttr splat = getSplatValue(input); splat && !isProduct)
      argument.replaceAllUsesWith(arith::ConstantOp::create(inside, splat));
  }
  foldBody(body);

  for (unsigned i : llvm::reverse(llvm::seq<unsigned>(op->getNumOperands()))) {
    OpOperand &operand = op->getOpOperand(i);
    bool isInput = i < op.getInputs().size();
    if (isRead(operand)) {
      if (isInput)
        readThrough(op, i, maps, isProduct);
      continue;
    }
    SmallVector<AffineMap> others = maps;
    others.erase(others.begin() + i);
    if (isInput && coversLoops(others)) {
      maps = others;
      op.getInputsMutable().erase(i);
      body.eraseArgument(i);
    } else if (!operand.get().getDefiningOp<tensor::EmptyOp>()) {
      operand.set(merge(buildEmpty(b, getShape(operand.get()),
                                   getElementTypeOrSelf(operand.get()))));
    }
  }
  if (!llvm::equal(maps, op.getIndexingMaps().getAsValueRange<AffineMapAttr>()))
    op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));

  Value replacement;
  auto constant = body.back().getOperand(0).getDefiningOp<arith::ConstantOp>();
  if (constant && op->getNumResults() == 1)
    replacement =
        merge(buildSplat(b, getShape(op.getResult(0)), constant.getValue()));
  else if (isRearrangement(op) && maps.front().isIdentity())
    replacement = op->getOperand(0);
  if (!replacement)
    return (void)merge(op);
  op.getResult(0).replaceAllUsesWith(replacement);
  op.erase();
}

void Simplifier::run(Block &block) {
  llvm::ScopedHashTableScope scope(known);
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    if (isControlFlow(&op)) {
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          run(nested);
    } else if (auto generic = dyn_cast<GenericOp>(op)) {
      simplifyGeneric(generic);
    } else if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                   tensor::ExtractSliceOp>(op) &&
               getSplatValue(op.getOperand(0))) {
      ImplicitLocOpBuilder b(op.getLoc(), &op);
      op.getResult(0).replaceAllUsesWith(merge(buildSplat(
          b, getShape(op.getResult(0)), getSplatValue(op.getOperand(0)))));
    } else if (op.getNumResults() != 0 && isMemoryEffectFree(&op) &&
               !isElidedConstant(&op)) {
      // Elided constants look alike, but stand for different weights.
      merge(&op);
    }
  }
}

/// Lets a product write its result already transposed, where BLAS can.
static void foldResultTranspose(Operation *op) {
  auto transpose = dyn_cast<GenericOp>(op);
  if (!transpose || !isRearrangement(transpose) ||
      !op->getOperand(0).hasOneUse())
    return;
  auto product = op->getOperand(0).getDefiningOp<GenericOp>();
  AffineMap order = transpose.getIndexingMapsArray().front();
  if (!product || !isContraction(product) || !order.isPermutation() ||
      order.isEmpty())
    return;
  TypedAttr init = getSplatValue(product.getOutputs()[0]);
  SmallVector<AffineMap> maps = product.getIndexingMapsArray();
  maps.back() = inversePermutation(order).compose(maps.back());
  auto last = dyn_cast<AffineDimExpr>(maps.back().getResults().back());
  if (!init || !last ||
      (usesLoop(maps[0], last.getPosition()) &&
       usesLoop(maps[1], last.getPosition())))
    return;
  ImplicitLocOpBuilder b(product.getLoc(), product);
  product.getOutputsMutable().assign(
      buildSplat(b, getShape(op->getResult(0)), init));
  product.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  product.getResult(0).setType(op->getResult(0).getType());
  op->replaceAllUsesWith(product);
  op->erase();
}

void spmd::simplify(func::FuncOp function) {
  Simplifier().run(function.front());
  eraseDeadOps(function.front());
  walkProgram(function.front(), foldResultTranspose);
}
