//===- Matchers.cpp - Read linalg programs --------------------------------===//

#include "Spmd/Utils/Structured.h"

#include "Spmd/Utils/NarrowTypes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

static bool addTerms(AffineExpr expr, int64_t scale, LinearIndex &index) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) {
    index.offset += scale * constant.getValue();
    return true;
  }
  if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    index.coefficients[dim.getPosition()] += scale;
    return true;
  }
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (expr.getKind() == AffineExprKind::Add)
    return addTerms(binary.getLHS(), scale, index) &&
           addTerms(binary.getRHS(), scale, index);
  if (expr.getKind() != AffineExprKind::Mul)
    return false;
  auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return factor && addTerms(binary.getLHS(), scale * factor.getValue(), index);
}

std::optional<LinearIndex> LinearIndex::get(AffineExpr expr,
                                            unsigned numLoops) {
  LinearIndex index{0, SmallVector<int64_t>(numLoops)};
  if (!addTerms(expr, 1, index))
    return std::nullopt;
  return index;
}

TypedAttr spmd::getSplatValue(Value value) {
  if (auto constraint = value.getDefiningOp<ReshardOp>())
    return getSplatValue(constraint.getInput());
  if (auto fill = value.getDefiningOp<linalg::FillOp>()) {
    auto scalar = fill.value().getDefiningOp<arith::ConstantOp>();
    return scalar && scalar.getType() == getElementTypeOrSelf(value)
               ? scalar.getValue()
               : TypedAttr();
  }
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  auto splat =
      constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  return splat ? splat.getSplatValue<TypedAttr>() : TypedAttr();
}

bool spmd::isZeroSplat(Value value) {
  TypedAttr splat = getSplatValue(value);
  return splat && (matchPattern(splat, m_AnyZeroFloat()) ||
                   matchPattern(splat, m_Zero()));
}

bool spmd::isRead(OpOperand &operand) {
  auto generic = dyn_cast<linalg::GenericOp>(operand.getOwner());
  if (!generic ||
      !generic.getBody()->getArgument(operand.getOperandNumber()).use_empty())
    return true;
  // With no iteration at all, a reduction yields its initial value.
  return generic.isDpsInit(&operand) && generic.getNumReductionLoops() != 0;
}

TypedAttr spmd::getNeutralValue(Combiner combiner, Type type) {
  if (auto floatType = dyn_cast<FloatType>(type)) {
    const llvm::fltSemantics &semantics = floatType.getFloatSemantics();
    switch (combiner) {
    case Combiner::Sum:
      // Adding +0 would turn -0 into +0.
      return FloatAttr::get(type, APFloat::getZero(semantics, true));
    case Combiner::Product:
      return FloatAttr::get(type, 1.0);
    default:
      return FloatAttr::get(
          type,
          APFloat::semanticsHasInf(semantics)
              ? APFloat::getInf(semantics, combiner == Combiner::Max)
              : APFloat::getLargest(semantics, combiner == Combiner::Max));
    }
  }
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  if (combiner == Combiner::Sum || (width == 1 && combiner == Combiner::Max))
    return IntegerAttr::get(type, APInt(width, 0));
  if (combiner == Combiner::Product || width == 1)
    return IntegerAttr::get(type, APInt(width, 1));
  return IntegerAttr::get(type, combiner == Combiner::Max
                                    ? APInt::getSignedMinValue(width)
                                    : APInt::getSignedMaxValue(width));
}

std::optional<Combiner> spmd::getCombiner(Operation *op) {
  using namespace arith;
  if (op->getNumResults() == 1 && op->getResult(0).getType().isInteger(1)) {
    if (isa<OrIOp, MaxUIOp>(op))
      return Combiner::Max;
    if (isa<AndIOp, MinUIOp>(op))
      return Combiner::Min;
    return std::nullopt;
  }
  if (isa<AddFOp, AddIOp>(op))
    return Combiner::Sum;
  if (isa<MaximumFOp, MaxSIOp>(op))
    return Combiner::Max;
  if (isa<MinimumFOp, MinSIOp>(op))
    return Combiner::Min;
  if (isa<MulFOp, MulIOp>(op))
    return Combiner::Product;
  return std::nullopt;
}

std::optional<Combiner> spmd::matchCombiner(Value yielded, Value accumulator) {
  Operation *op = yielded.getDefiningOp();
  if (!op || !yielded.hasOneUse() || !accumulator.hasOneUse() ||
      *accumulator.user_begin() != op)
    return std::nullopt;
  return getCombiner(op);
}

std::optional<Combiner> spmd::getScatterCombiner(ScatterOp op) {
  Block &body = op.getRegion().front();
  Value yielded = body.back().getOperand(0);
  if (op.getTables().size() != 1 ||
      !matchCombiner(yielded, body.getArgument(1)))
    return std::nullopt;
  return matchCombiner(yielded, body.getArgument(0));
}

bool spmd::isOverwrite(ScatterOp op) {
  Block &body = op.getRegion().front();
  return op.getTables().size() == 1 &&
         body.back().getOperand(0) == body.getArgument(1);
}

ScatterOp spmd::getOnlyWrite(scf::ForOp loop, unsigned result) {
  Value carried = loop.getRegionIterArg(result);
  auto write = loop.getYieldedValues()[result].getDefiningOp<ScatterOp>();
  return write && write->getBlock() == loop.getBody() && write->hasOneUse() &&
                 carried.hasOneUse() && write->getOperand(0) == carried
             ? write
             : nullptr;
}

MutableOperandRange spmd::getLookupIndices(Operation *lookup) {
  return cast<LookupOpInterface>(lookup).getIndicesMutable();
}

SmallVector<AffineMap> spmd::getLookupMaps(Operation *lookup) {
  return llvm::to_vector(cast<LookupOpInterface>(lookup)
                             .getMaps()
                             .getAsValueRange<AffineMapAttr>());
}

std::optional<int64_t> spmd::findIndexBound(Operation *root) {
  int64_t bound = INT64_MAX;
  auto consider = [&](int64_t size) {
    bound = size > 1 ? std::min(bound, size) : bound;
  };
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    // Indices that fit one block would leave all the other devices idle.
    if (op->hasAttr(kPerDeviceAttr)) {
      if (auto whole = op->getAttrOfType<IntegerAttr>(kIndexBoundAttr))
        consider(whole.getInt());
      return WalkResult::skip();
    }
    if (auto function = dyn_cast<func::FuncOp>(op))
      for (unsigned i : llvm::seq(function.getNumArguments()))
        if (auto order = function.getArgAttrOfType<OrderAttr>(i, kOrderAttr))
          consider(order.getNumRows());
    if (auto read = dyn_cast<tensor::ExtractOp>(op))
      for (auto [index, size] :
           llvm::zip(read.getIndices(), getShape(read.getTensor())))
        if (!index.getDefiningOp<linalg::IndexOp>())
          consider(size);
    if (!isa<LookupOpInterface>(op) || op->hasAttr(kKeepsOrderAttr))
      return WalkResult::advance();
    SmallVector<AffineMap> maps = getLookupMaps(op);
    for (auto [index, size] :
         llvm::zip(maps[0].getResults(), getShape(op->getOperand(0))))
      if (auto symbol = dyn_cast<AffineSymbolExpr>(index);
          symbol && maps[symbol.getPosition() + 1].getNumResults() != 0)
        consider(size);
    return WalkResult::advance();
  });
  return bound == INT64_MAX ? std::nullopt : std::optional(bound);
}

bool spmd::isContraction(linalg::LinalgOp op) {
  if (op->getNumOperands() != 3 || op->getNumResults() != 1 ||
      !llvm::all_of(op->getOperands(), isTensor))
    return false;
  Block &body = *op.getBlock();
  Value sum = body.getTerminator()->getOperand(0);
  if (matchCombiner(sum, body.getArgument(2)) != Combiner::Sum)
    return false;
  Operation *add = sum.getDefiningOp();
  Operation *product =
      add->getOperand(add->getOperand(0) == body.getArgument(2))
          .getDefiningOp();
  if (!isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product))
    return false;
  auto narrow = [](Value value) {
    Operation *cast = value.getDefiningOp();
    return isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp>(cast)
               ? cast->getOperand(0)
               : value;
  };
  Value lhs = narrow(product->getOperand(0));
  Value rhs = narrow(product->getOperand(1));
  if (lhs != body.getArgument(0))
    std::swap(lhs, rhs);
  // Gradients in f8 have another format than what they are multiplied by.
  return lhs == body.getArgument(0) && rhs == body.getArgument(1) &&
         (lhs.getType() == rhs.getType() ||
          (isFloat8(lhs.getType()) && isFloat8(rhs.getType()))) &&
         !isNarrow(sum.getType());
}

bool spmd::isOptionalRounding(Operation *op) {
  auto rounding = dyn_cast_or_null<arith::TruncFOp>(op);
  return rounding && rounding.getFastmath() == arith::FastMathFlags::contract;
}

bool spmd::isRearrangement(linalg::GenericOp op) {
  Block &body = *op.getBody();
  return op->getNumOperands() == 2 && op.getInputs().size() == 1 &&
         body.getTerminator()->getOperand(0) == body.getArgument(0) &&
         isTensor(op->getOperand(0)) &&
         op.getIndexingMapsArray().back().isIdentity();
}

bool spmd::isMatrixProduct(linalg::GenericOp op) {
  // Only a convolution has an index that moves with two loops.
  return llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
    return llvm::all_of(map.getResults(), [&](AffineExpr expr) {
      return llvm::count_if(llvm::seq(map.getNumDims()), [&](unsigned loop) {
               return usesLoop(expr, loop);
             }) <= 1;
    });
  });
}

bool spmd::usesLoop(AffineExpr index, unsigned loop) {
  if (auto binary = dyn_cast<AffineBinaryOpExpr>(index))
    return usesLoop(binary.getLHS(), loop) || usesLoop(binary.getRHS(), loop);
  auto dim = dyn_cast<AffineDimExpr>(index);
  return dim && dim.getPosition() == loop;
}

bool spmd::usesLoop(AffineMap map, unsigned loop) {
  return llvm::any_of(map.getResults(),
                      [&](AffineExpr index) { return usesLoop(index, loop); });
}

Shape spmd::getLoopSizes(linalg::GenericOp op) {
  Shape sizes(op.getIteratorTypes().size(), -1);
  for (auto [operand, map] :
       llvm::zip(op->getOperands(),
                 op.getIndexingMaps().getAsValueRange<AffineMapAttr>()))
    for (auto [dim, expr] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        if (sizes[loop.getPosition()] < 0)
          sizes[loop.getPosition()] = getShape(operand)[dim];
  return sizes;
}

bool spmd::isPlainReduction(Operation *op) {
  Block &body = op->getRegion(0).front();
  ValueRange yielded = body.back().getOperands();
  auto generic = dyn_cast<linalg::LinalgOp>(op);
  if (!generic)
    return yielded.size() == 1 &&
           matchCombiner(yielded[0], body.getArgument(0));
  return generic.getNumReductionLoops() != 0 &&
         llvm::all_of_zip(yielded, generic.getRegionOutputArgs(),
                          [](Value next, Value running) {
                            return matchCombiner(next, running).has_value();
                          });
}

bool spmd::isReshape(Operation *op) {
  return isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op);
}

Value spmd::skipReshapes(Value value) {
  while (isReshape(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}
