//===- Ownership.cpp - Rows that a device lacks add nothing ---------------===//

#include "Ownership.h"
#include "Spmd/Rules/Storage.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// The flags of a mask, which add up by "or". An index that no device finds
/// gives a true zero, so only an element that is just `kFound` is masked.
static constexpr int64_t kFound = 1, kFoundHere = 2;

void OwnershipMasks::record(Operation *op, const ShardingRule &rule,
                            const Strategy &strategy, ValueRange operands,
                            ValueRange results) {
  if (isa<GatherOp>(op) && getRoutedAxes(rule, strategy).empty() &&
      !getFactorAxes(rule, strategy, Factor::Reduced).empty())
    splitLookups[results[0].getDefiningOp()] = {
        Shape(getShape(op->getOperand(0))), operands.drop_front()};
  else if (isa<GenericOp>(op) && !strategy.pending.empty())
    pending[results[0].getDefiningOp()] = rule.linearSets[strategy.linearSet];
}

/// The loops, in order, that any of `accesses` depends on.
static Shape getUsedLoops(ArrayRef<Access> accesses) {
  return llvm::filter_to_vector(
      llvm::seq<int64_t>(accesses[0].map.getNumDims()), [&](int64_t loop) {
        return llvm::any_of(accesses, [&](const Access &access) {
          return usesLoop(access.map, loop);
        });
      });
}

/// Computes `element` of `inputs` over just the loops that they depend on. Of
/// those, it keeps the loops that `result` has, and reduces the others by "or".
static Access buildOverUsedLoops(ImplicitLocOpBuilder &b,
                                 ArrayRef<int64_t> sizes,
                                 SmallVector<Access> inputs, AffineMap result,
                                 Type type, ElementFn element) {
  Shape used = getUsedLoops(inputs);
  Shape kept = llvm::filter_to_vector(
      used, [&](int64_t loop) { return usesLoop(result, loop); });
  AffineMap toUsed = getProjection(b.getContext(), sizes.size(), used),
            toKept = getProjection(b.getContext(), sizes.size(), kept),
            fromUsed = inverseAndBroadcastProjectedPermutation(toUsed);
  for (Access &input : inputs)
    input.map = input.map.compose(fromUsed);
  // An unread operand gives its size to a loop that only a window uses.
  inputs.push_back({buildEmpty(b, toUsed.compose(sizes), b.getI1Type()),
                    b.getMultiDimIdentityMap(used.size())});
  Value init = buildSplat(b, toKept.compose(sizes), b.getZeroAttr(type));
  Operation *op = buildGeneric(
      b, used.size(), inputs, {{init, toKept.compose(fromUsed)}},
      [&](ImplicitLocOpBuilder &at, ValueRange x) -> SmallVector<Value> {
        Value value = element(at, x.drop_back(2));
        return {kept == used ? value
                             : arith::OrIOp::create(at, x.back(), value)};
      });
  return {op->getResult(0),
          toKept.compose(inverseAndBroadcastProjectedPermutation(result))};
}

static Value buildAny(ImplicitLocOpBuilder &b, ValueRange flags) {
  Value any = flags.front();
  for (Value flag : flags.drop_front())
    any = arith::OrIOp::create(b, any, flag);
  return any;
}

static Value buildMasked(ImplicitLocOpBuilder &b, Value flags, Value term) {
  Value isElsewhere =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, flags,
                            buildNumber(b, flags.getType(), kFound));
  Value nothing = arith::ConstantOp::create(
      b, getNeutralValue(Combiner::Sum, term.getType()));
  return arith::SelectOp::create(b, isElsewhere, nothing, term);
}

/// `flag` wherever `indices`, taken as those of `gather`, are within `table`.
static Access buildFlag(ImplicitLocOpBuilder &b, GatherOp gather,
                        ArrayRef<int64_t> table, ValueRange indices,
                        int64_t flag) {
  SmallVector<AffineMap> maps = getLookupMaps(gather);
  SmallVector<Access> inputs;
  Shape bounds;
  for (auto [position, size] : llvm::zip(maps[0].getResults(), table)) {
    if (auto symbol = dyn_cast<AffineSymbolExpr>(position)) {
      unsigned i = symbol.getPosition();
      inputs.push_back({indices[i], maps[i + 1]});
      bounds.push_back(size);
    }
  }
  Type type = b.getI8Type();
  return buildOverUsedLoops(
      b, getShape(gather), inputs, b.getMultiDimIdentityMap(getRank(gather)),
      type, [&](ImplicitLocOpBuilder &at, ValueRange x) {
        Value flags = buildNumber(at, type, flag);
        for (auto [index, bound] : llvm::zip(x, bounds)) {
          Value word = convertScalarToDtype(at, at.getLoc(), index,
                                            at.getI64Type(), false);
          Value isInside =
              arith::CmpIOp::create(at, arith::CmpIPredicate::ult, word,
                                    buildNumber(at, word.getType(), bound));
          flags = arith::SelectOp::create(at, isInside, flags,
                                          buildNumber(at, type, 0));
        }
        return flags;
      });
}

SmallVector<Access> OwnershipMasks::getOperandMasks(GenericOp op) {
  SmallVector<Access> all;
  for (unsigned i : pending.lookup(op)) {
    if (isZeroSplat(op->getOperand(i)))
      continue;
    Mask mask = getMask(op->getOperand(i));
    if (!mask)
      return {};
    all.push_back(
        {mask->tensor, mask->map.compose(op.getIndexingMapsArray()[i])});
  }
  return all;
}

static bool onlyMovesElements(Operation *op) {
  if (auto collective = dyn_cast<CollectiveOpInterface>(op))
    return !collective.reduces();
  return llvm::is_contained({Storage::View, Storage::Reshape, Storage::Placed},
                            getStorage(op));
}

OwnershipMasks::Mask OwnershipMasks::buildMask(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto whole = splitLookups.find(op); whole != splitLookups.end()) {
    auto gather = cast<GatherOp>(op);
    return buildOverUsedLoops(b, getShape(gather),
                              {buildFlag(b, gather, whole->second.shape,
                                         whole->second.indices, kFound),
                               buildFlag(b, gather, getShape(gather.getTable()),
                                         gather.getIndices(), kFoundHere)},
                              b.getMultiDimIdentityMap(getRank(gather)),
                              b.getI8Type(), buildAny);
  }
  if (auto generic = dyn_cast<GenericOp>(op)) {
    SmallVector<Access> inputs = getOperandMasks(generic);
    if (inputs.empty())
      return std::nullopt;
    return buildOverUsedLoops(b, getLoopSizes(generic), inputs,
                              generic.getIndexingMapsArray().back(),
                              b.getI8Type(), buildAny);
  }
  // What only moves elements moves their masks in the same way.
  if (!onlyMovesElements(op) ||
      llvm::none_of(op->getOperands(),
                    [&](Value operand) { return getMask(operand); }))
    return std::nullopt;
  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    Mask mask = getMask(operand);
    operands.push_back(
        mask ? buildRearrangement(b, getShape(operand), *mask)
             : buildSplat(
                   b, getShape(operand),
                   b.getI8IntegerAttr(isZeroSplat(operand) ? 0 : kFoundHere)));
  }
  Operation *copy = b.clone(*op);
  copy->removeAttr(kIdAttr);
  copy->setOperands(operands);
  Value mask = copy->getResult(0);
  mask.setType(RankedTensorType::get(getShape(mask), b.getI8Type()));
  return Access(mask, b.getMultiDimIdentityMap(getRank(mask)));
}

OwnershipMasks::Mask OwnershipMasks::getMask(Value value) {
  if (auto known = masks.find(value); known != masks.end())
    return known->second;
  Operation *op = value.getDefiningOp();
  Mask mask = op && isTensor(value) ? buildMask(op) : std::nullopt;
  return masks[value] = mask;
}

/// The multiplications in the body of `op` of something computed from one of
/// the `linear` operands by something that may be infinite.
static SmallVector<arith::MulFOp> findRiskyProducts(GenericOp op,
                                                    ArrayRef<unsigned> linear) {
  DenseSet<Value> terms;
  for (unsigned i : linear)
    terms.insert(op.getBody()->getArgument(i));
  SmallVector<arith::MulFOp> products;
  for (Operation &scalar : *op.getBody()) {
    if (llvm::none_of(scalar.getOperands(),
                      [&](Value value) { return terms.contains(value); }))
      continue;
    terms.insert_range(scalar.getResults());
    if (isa<arith::MulFOp>(scalar) &&
        llvm::none_of(scalar.getOperands(), [](Value value) {
          return matchPattern(value, m_Constant());
        }))
      products.push_back(cast<arith::MulFOp>(scalar));
  }
  return products;
}

/// Masks a contraction from outside, where it can, so that it stays one.
static bool maskContraction(GenericOp op, unsigned side, const Access &mask) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Shape sizes = getLoopSizes(op);
  auto select = [](ImplicitLocOpBuilder &at, ValueRange x) {
    return buildMasked(at, x[0], x[1]);
  };
  Value result = op.getResult(0);
  if (llvm::all_of(getUsedLoops(mask),
                   [&](int64_t loop) { return usesLoop(maps[2], loop); })) {
    b.setInsertionPointAfter(op);
    AffineMap map =
        mask.map.compose(inverseAndBroadcastProjectedPermutation(maps[2]));
    Value masked =
        buildElementwise(b, getShape(result), getElementTypeOrSelf(result),
                         {{mask.tensor, map}, result}, select);
    result.replaceAllUsesExcept(masked, masked.getDefiningOp());
    return true;
  }
  // Otherwise the weights of the missing rows become zeros, unless that would
  // make them larger than both operands.
  unsigned other = 1 - side;
  SmallVector<Access> inputs{mask, {op->getOperand(other), maps[other]}};
  AffineMap used =
      getProjection(b.getContext(), sizes.size(), getUsedLoops(inputs));
  if (llvm::all_of(op.getInputs(), [&](Value input) {
        return llvm::product_of(used.compose(sizes)) > getNumElements(input);
      }))
    return false;
  Access weights = buildOverUsedLoops(
      b, sizes, inputs, b.getMultiDimIdentityMap(sizes.size()),
      getElementTypeOrSelf(op->getOperand(other)), select);
  op->setOperand(other, weights.tensor);
  maps[other] = weights.map;
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  return true;
}

void OwnershipMasks::maskProduct(GenericOp op) {
  SmallVector<unsigned, 2> linear = pending.lookup(op);
  SmallVector<arith::MulFOp> products = findRiskyProducts(op, linear);
  if (products.empty())
    return;
  SmallVector<Access> inputs = getOperandMasks(op);
  if (inputs.empty() || (isContraction(op) && isZeroSplat(op.getOutputs()[0]) &&
                         maskContraction(op, linear.front(), inputs.front())))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<Value> flags;
  for (const Access &mask : inputs) {
    unsigned position = op.getInputs().size();
    op.getInputsMutable().append(mask.tensor);
    maps.insert(maps.begin() + position, mask.map);
    flags.push_back(
        op.getBody()->insertArgument(position, b.getI8Type(), op.getLoc()));
  }
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  for (Value product : products) {
    b.setInsertionPointAfterValue(product);
    Value masked = buildMasked(b, buildAny(b, flags), product);
    product.replaceAllUsesExcept(masked, masked.getDefiningOp());
  }
}

void OwnershipMasks::apply() {
  if (splitLookups.empty())
    return;
  // Users go first, so that masks are traced through ops that are unchanged.
  for (Operation *op : llvm::reverse(llvm::make_first_range(pending)))
    maskProduct(cast<GenericOp>(op));
}
