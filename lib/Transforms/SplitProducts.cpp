//===- SplitProducts.cpp - Cut weights rather than activations ------------===//
//
// A fused projection such as `split(x @ w, 3)` cuts its result across the
// blocks of a sharded dimension, so elements must change owner. Three products
// with slices of `w` move the weight instead. The backward pass has the mirror
// image.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Transforms/Rewrites.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// The ops between a product and its slice, such as a bias and a scale. All of
/// them are copied for each slice.
static constexpr unsigned kMaxDepth = 4;
/// A fused projection has few parts, and each becomes a product of its own.
static constexpr unsigned kMaxParts = 4;

/// The loop that indexes dimension `dim` of `operand`, if its op can be cut
/// along that loop.
static std::optional<unsigned> getLoop(OpOperand &operand, int64_t dim) {
  auto op = dyn_cast<GenericOp>(operand.getOwner());
  if (!op || op->getNumResults() != 1 || op.hasIndexSemantics() ||
      !llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
        return map.isProjectedPermutation(true);
      }))
    return std::nullopt;
  auto loop = dyn_cast<AffineDimExpr>(
      op.getMatchingIndexingMap(&operand).getResult(dim));
  return loop ? std::optional(loop.getPosition()) : std::nullopt;
}

static std::optional<unsigned> getDim(OpOperand &operand, unsigned loop) {
  AffineMap map =
      cast<GenericOp>(operand.getOwner()).getMatchingIndexingMap(&operand);
  return map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
}

/// The part of `op` that covers `size` iterations of `loop` from `start` on.
/// `given` has the operands that are cut already.
static Value buildPart(ImplicitLocOpBuilder &b, GenericOp op, unsigned loop,
                       int64_t start, int64_t size, const IRMapping &given) {
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = given.lookupOrDefault(operand.get());
    if (std::optional<unsigned> dim = getDim(operand, loop);
        dim && value == operand.get()) {
      Shape sizes(getShape(value)), starts(sizes.size());
      sizes[*dim] = size;
      starts[*dim] = start;
      value = isRead(operand)
                  ? buildExtractSlice(b, value, sizes, starts)
                  : buildEmpty(b, sizes, getElementTypeOrSelf(value));
    }
    operands.push_back(value);
  }
  Operation *part = b.clone(*op);
  part->setOperands(operands);
  part->removeDiscardableAttr(kIdAttr);
  part->getResult(0).setType(operands.back().getType());
  return part->getResult(0);
}

/// Whether cutting `value` along `dim` comes to cutting only tensors that are
/// much smaller than `size`, through a product.
static bool endsInWeights(Value value, int64_t dim, int64_t size,
                          unsigned depth = 0) {
  auto op = value.getDefiningOp<GenericOp>();
  std::optional<unsigned> loop =
      op ? getLoop(*op.getDpsInitOperand(0), dim) : std::nullopt;
  if (!loop || depth > kMaxDepth || (depth > 0 && !value.hasOneUse()))
    return false;
  bool hasProduct = isContraction(op);
  for (OpOperand *input : op.getDpsInputOperands()) {
    std::optional<unsigned> inner = getDim(*input, *loop);
    if (!inner || 2 * getNumElements(input->get()) <= size)
      continue;
    if (hasProduct || !endsInWeights(input->get(), *inner, size, depth + 1))
      return false;
    hasProduct = true;
  }
  return hasProduct;
}

/// The one dimension along which the users of `value` cut it into its parts.
static std::optional<int64_t> getCutDim(Value value) {
  std::optional<int64_t> cut;
  int64_t total = 0;
  for (Operation *user : value.getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (!slice || !slice.hasUnitStride() ||
        user->getBlock() != value.getParentBlock())
      return std::nullopt;
    for (auto [dim, have, want] :
         llvm::enumerate(getShape(value), getShape(slice)))
      if (have != want && std::exchange(cut, dim).value_or(dim) != int64_t(dim))
        return std::nullopt;
    total += getNumElements(slice);
  }
  return total <= getNumElements(value) ? cut : std::nullopt;
}

static bool sinkSlices(GenericOp op) {
  Value value = op.getResult(0);
  std::optional<int64_t> dim = getCutDim(value);
  if (!dim || !endsInWeights(value, *dim, getNumElements(value)))
    return false;
  unsigned loop = *getLoop(*op.getDpsInitOperand(0), *dim);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto users = llvm::to_vector(value.getUsers());
  for (Operation *user : llvm::reverse(users)) {
    auto slice = cast<tensor::ExtractSliceOp>(user);
    slice.replaceAllUsesWith(buildPart(b, op, loop,
                                       slice.getStaticOffsets()[*dim],
                                       slice.getStaticSizes()[*dim], {}));
    slice.erase();
  }
  op.erase();
  return true;
}

/// Whether `use` of a concatenation can take its parts one by one, and cut or
/// concatenate only much smaller tensors.
static bool takesParts(OpOperand &use, int64_t dim) {
  std::optional<unsigned> loop = getLoop(use, dim);
  Operation *op = use.getOwner();
  return loop && op->getBlock() == use.get().getParentBlock() &&
         isPlainReduction(op) && !cast<GenericOp>(op).isDpsInit(&use) &&
         llvm::all_of(op->getOpOperands(), [&](OpOperand &other) {
           return &other == &use ||
                  (other.get() != use.get() &&
                   (!getDim(other, *loop) || 2 * getNumElements(other.get()) <=
                                                 getNumElements(use.get())));
         });
}

static bool sinkConcat(tensor::ConcatOp concat) {
  int64_t dim = concat.getDim();
  if (concat->use_empty() || concat->getNumOperands() > kMaxParts ||
      !llvm::all_of(concat->getUses(),
                    [&](OpOperand &use) { return takesParts(use, dim); }))
    return false;
  for (OpOperand &use : llvm::make_early_inc_range(concat->getUses())) {
    auto op = cast<GenericOp>(use.getOwner());
    unsigned loop = *getLoop(use, dim);
    std::optional<unsigned> resultDim = getDim(*op.getDpsInitOperand(0), loop);
    ImplicitLocOpBuilder b(op.getLoc(), op);
    SmallVector<Value> parts;
    int64_t start = 0;
    for (Value input : concat.getInputs()) {
      IRMapping given;
      given.map(concat.getResult(), input);
      parts.push_back(
          buildPart(b, op, loop, start, getShape(input)[dim], given));
      start += getShape(input)[dim];
      if (!resultDim && parts.size() > 1)
        parts.back().getDefiningOp<GenericOp>().getOutputsMutable().assign(
            parts.end()[-2]);
    }
    op.getResult(0).replaceAllUsesWith(
        resultDim ? tensor::ConcatOp::create(b, *resultDim, parts)
                  : parts.back());
    op.erase();
  }
  concat.erase();
  return true;
}

bool spmd::splitProducts(func::FuncOp function) {
  bool changed = false;
  // Users come first, so that slices travel up through a bias to their product.
  SmallVector<GenericOp> generics;
  function.walk([&](GenericOp op) { generics.push_back(op); });
  for (GenericOp op : llvm::reverse(generics))
    changed |= op->getNumResults() == 1 && sinkSlices(op);
  SmallVector<tensor::ConcatOp> concats;
  function.walk([&](tensor::ConcatOp op) { concats.push_back(op); });
  for (tensor::ConcatOp op : concats)
    changed |= sinkConcat(op);
  return changed;
}
