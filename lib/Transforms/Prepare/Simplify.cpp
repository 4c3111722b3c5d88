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
      for (Block *nested : getNestedBlocks(&op))
        run(*nested);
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

/// The dimensions of the value of `use`, in the order of the loops that read
/// them, unless the user takes any order as well.
static std::optional<SmallVector<unsigned>> getReadOrder(OpOperand &use) {
  auto user = dyn_cast<GenericOp>(use.getOwner());
  if (!user || !user.isDpsInput(&use) || isContraction(user))
    return std::nullopt;
  AffineMap map = user.getMatchingIndexingMap(&use);
  if (!map.isProjectedPermutation())
    return std::nullopt;
  auto order = llvm::to_vector(llvm::seq(map.getNumResults()));
  llvm::sort(order, [&](unsigned a, unsigned b) {
    return map.getDimPosition(a) < map.getDimPosition(b);
  });
  return order;
}

/// Lets a product write its result already transposed, where BLAS can, if all
/// its users read it so. JAX transposes every gradient of a weight.
static bool foldResultTranspose(Operation *op) {
  auto product = dyn_cast<GenericOp>(op);
  if (!product || op->use_empty() || !isContraction(product))
    return false;
  std::optional<SmallVector<unsigned>> order = getReadOrder(*op->use_begin());
  if (!order || llvm::is_sorted(*order) ||
      llvm::any_of(op->getUses(),
                   [&](OpOperand &use) { return getReadOrder(use) != order; }))
    return false;
  TypedAttr init = getSplatValue(product.getOutputs()[0]);
  SmallVector<AffineMap> maps = product.getIndexingMapsArray();
  maps.back() = maps.back().getSubMap(*order);
  auto last = dyn_cast<AffineDimExpr>(maps.back().getResults().back());
  if (!init || !last ||
      (usesLoop(maps[0], last.getPosition()) &&
       usesLoop(maps[1], last.getPosition())))
    return false;
  ImplicitLocOpBuilder b(product.getLoc(), product);
  Value result = product.getResult(0);
  Value output = buildSplat(
      b,
      llvm::map_to_vector(*order,
                          [&](unsigned dim) { return getShape(result)[dim]; }),
      init);
  product.getOutputsMutable().assign(output);
  product.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  result.setType(output.getType());
  for (OpOperand *use :
       llvm::to_vector(llvm::make_pointer_range(result.getUses()))) {
    auto user = cast<GenericOp>(use->getOwner());
    maps = user.getIndexingMapsArray();
    AffineMap &map = maps[use->getOperandNumber()];
    map = map.getSubMap(*order);
    user.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
    if (isRearrangement(user) && map.isIdentity())
      user->replaceAllUsesWith(product);
  }
  return true;
}

void spmd::simplify(func::FuncOp function) {
  Simplifier().run(function.front());
  eraseDeadOps(function.front());
  bool hasFolded = false;
  walkProgram(function.front(),
              [&](Operation *op) { hasFolded |= foldResultTranspose(op); });
  if (hasFolded)
    eraseDeadOps(function.front());
}
