//===- Accumulators.cpp - Keep the terms of narrow sums in f32 ------------===//
//
// A kernel accumulates a narrow sum in f32 and rounds once. Split across
// devices, each would round its own term. Making the rounding an op of its own,
// before planning, lets the usual rules finish the sum before it, and price f32
// terms.
//
//===----------------------------------------------------------------------===//

#include "Normalizations.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// The body's argument for the element that the owner of `use` reads, if that
/// is an input of a generic op and one op uses the element.
static BlockArgument getElementUsedOnce(OpOperand &use) {
  auto user = dyn_cast<GenericOp>(use.getOwner());
  if (!user || !user.isDpsInput(&use))
    return {};
  BlockArgument element = user.getMatchingBlockArgument(&use);
  return element.hasOneUse() ? element : BlockArgument();
}

/// Whether the owner of `use` only widens the elements, perhaps after reshapes.
static bool isWidenedNext(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isReshape(user))
    return llvm::all_of(user->getUses(), isWidenedNext);
  // A product widens its inputs only to accumulate.
  BlockArgument element = getElementUsedOnce(use);
  return element && isa<arith::ExtFOp>(*element.user_begin()) &&
         !isContraction(cast<GenericOp>(user));
}

static Value buildRounding(ImplicitLocOpBuilder &b, Value wide, Type type) {
  auto rounding = arith::TruncFOp::create(b, type, wide);
  rounding.setFastmath(arith::FastMathFlags::contract);
  return rounding;
}

static void setElementType(Value tensor, Type type) {
  tensor.setType(cast<RankedTensorType>(tensor.getType()).clone(type));
}

/// Makes a use that `isWidenedNext` take f32, and round that to `narrow`
/// itself.
static void roundInUser(OpOperand &use, Type narrow) {
  Operation *user = use.getOwner();
  Type wide = getElementTypeOrSelf(use.get());
  if (isReshape(user)) {
    setElementType(user->getResult(0), wide);
    user->removeAttr(kIdAttr);
    for (OpOperand &next : user->getUses())
      roundInUser(next, narrow);
    return;
  }
  BlockArgument element = getElementUsedOnce(use);
  Operation *widening = *element.user_begin();
  ImplicitLocOpBuilder b(widening->getLoc(), widening);
  element.setType(wide);
  widening->setOperand(0, buildRounding(b, element, narrow));
}

/// The op of the body that adds or multiplies into the running value, if `op`
/// is a reduction with one result that does only that to it.
static Operation *findAccumulation(Operation *op) {
  if (op->getNumResults() != 1 ||
      !isa<Float16Type, BFloat16Type, Float8E4M3FNType, Float8E5M2Type>(
          getElementTypeOrSelf(op->getResult(0))))
    return nullptr;
  // Widening any other table would copy it. Its rule keeps it from being split.
  auto scatter = dyn_cast<ScatterOp>(op);
  if (scatter
          ? !getScatterCombiner(scatter) || !getSplatValue(op->getOperand(0))
          : !isa<GenericOp, ReduceOp, ScanOp>(op) || !isPlainReduction(op))
    return nullptr;
  Operation *combiner =
      op->getRegion(0).front().back().getOperand(0).getDefiningOp();
  return isa<arith::AddFOp, arith::MulFOp>(combiner) ? combiner : nullptr;
}

/// Gives a contraction a new body, which accumulates in `type`.
static void setAccumulatorType(GenericOp product, Type type) {
  ImplicitLocOpBuilder b(product.getLoc(), product);
  OpOperand &init = *product.getDpsInitOperand(0);
  init.set(buildFloatCast(b, init.get(), type));
  product.getResult(0).setType(init.get().getType());
  product.getRegion().dropAllReferences();
  product.getRegion().getBlocks().clear();
  Block *body = b.createBlock(&product.getRegion());
  SmallVector<Value> x;
  for (Value operand : product->getOperands())
    x.push_back(convertScalarToDtype(
        b, b.getLoc(),
        body->addArgument(getElementTypeOrSelf(operand), b.getLoc()), type,
        /*isUnsignedCast=*/false));
  Value term = arith::MulFOp::create(b, x[0], x[1]);
  linalg::YieldOp::create(b, arith::AddFOp::create(b, x[2], term).getResult());
}

static void widenReduction(Operation *op, Operation *accumulation, Type wide) {
  auto generic = dyn_cast<GenericOp>(op);
  if (generic && isContraction(generic))
    return setAccumulatorType(generic, wide);
  Type narrow = accumulation->getResult(0).getType();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (generic ? generic.isDpsInit(&operand)
                : getElementTypeOrSelf(operand.get()) == narrow)
      operand.set(buildFloatCast(b, operand.get(), wide));
  for (Value argument : generic ? generic.getRegionOutputArgs()
                                : op->getRegion(0).getArguments())
    argument.setType(wide);
  b.setInsertionPoint(accumulation);
  for (OpOperand &term : accumulation->getOpOperands())
    if (term.get().getType() != wide)
      term.set(arith::ExtFOp::create(b, wide, term.get()));
  accumulation->getResult(0).setType(wide);
  setElementType(op->getResult(0), wide);
}

void spmd::widenAccumulators(func::FuncOp function, bool includesBF16) {
  SmallVector<Operation *> reductions;
  walkProgram(function.front(), [&](Operation *op) {
    if (findAccumulation(op))
      reductions.push_back(op);
  });
  for (Operation *op : reductions) {
    Value sum = op->getResult(0);
    Type narrow = getElementTypeOrSelf(sum);
    bool isWidened = llvm::all_of(sum.getUses(), isWidenedNext);
    if (narrow.isBF16() && !includesBF16 && !isWidened)
      continue;
    widenReduction(op, findAccumulation(op),
                   Float32Type::get(op->getContext()));
    Attribute id = op->removeAttr(kIdAttr);
    if (isWidened) {
      for (OpOperand &use : sum.getUses())
        roundInUser(use, narrow);
      continue;
    }
    ImplicitLocOpBuilder b(op->getLoc(), op->getNextNode());
    Value rounded =
        buildElementwise(b, getShape(sum), narrow, {sum},
                         [&](ImplicitLocOpBuilder &at, ValueRange x) {
                           return buildRounding(at, x[0], narrow);
                         });
    sum.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
    if (id)
      rounded.getDefiningOp()->setAttr(kIdAttr, id);
  }
}

/// Whether the owner of `use` rounds the elements to `type` before all else,
/// perhaps after reshapes.
static bool isRoundedNext(OpOperand &use, Type type) {
  if (isReshape(use.getOwner()))
    return llvm::all_of(use.getOwner()->getUses(), [&](OpOperand &next) {
      return isRoundedNext(next, type);
    });
  BlockArgument element = getElementUsedOnce(use);
  return element && isOptionalRounding(*element.user_begin()) &&
         element.user_begin()->getResult(0).getType() == type;
}

/// Makes the users of `rounded`, which were to round it, take it as it is.
static void dropRoundings(Value rounded) {
  Type type = getElementTypeOrSelf(rounded);
  for (OpOperand *use :
       llvm::to_vector(llvm::make_pointer_range(rounded.getUses()))) {
    if (isReshape(use->getOwner())) {
      setElementType(use->getOwner()->getResult(0), type);
      dropRoundings(use->getOwner()->getResult(0));
      continue;
    }
    BlockArgument element = getElementUsedOnce(*use);
    Operation *rounding = *element.user_begin();
    element.setType(type);
    rounding->getResult(0).replaceAllUsesWith(element);
    rounding->erase();
    auto user = cast<GenericOp>(use->getOwner());
    if (isRearrangement(user) && user.getMatchingIndexingMap(use).isIdentity())
      user.getResult(0).replaceAllUsesWith(rounded);
  }
}

void spmd::narrowAccumulators(Block &body) {
  walkProgram(body, [](Operation *op) {
    auto product = dyn_cast<GenericOp>(op);
    if (!product || op->getNumOperands() != 3 || op->use_empty())
      return;
    Type narrow = getElementTypeOrSelf(op->getOperand(0));
    if (!llvm::all_of(
            op->getUses(),
            [&](OpOperand &use) { return isRoundedNext(use, narrow); }) ||
        !isContraction(product) || !isZeroSplat(op->getOperand(2)))
      return;
    setAccumulatorType(product, narrow);
    op->removeAttr(kIdAttr);
    dropRoundings(product.getResult(0));
  });
  // The rest must stay, and upstream cannot convert their flag to LLVM.
  body.walk([](arith::TruncFOp rounding) { rounding.removeFastmathAttr(); });
}
