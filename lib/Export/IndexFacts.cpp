//===- IndexFacts.cpp - What is known of computed indices -----------------===//

#include "IndexFacts.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// How many ops one query looks at. An index is bounded right where it is made.
static constexpr int kBudget = 200;

/// The op that makes each element of `tensor` on its own, if there is one.
static GenericOp getElementwise(Value tensor) {
  auto op = tensor.getDefiningOp<GenericOp>();
  return op && op->getNumResults() == 1 && op.getNumReductionLoops() == 0
             ? op
             : nullptr;
}

/// The operand whose element `scalar` is, in the body of a generic op.
static OpOperand *getOperandOf(Value scalar) {
  auto argument = dyn_cast<BlockArgument>(scalar);
  auto op = argument ? dyn_cast<GenericOp>(argument.getOwner()->getParentOp())
                     : nullptr;
  return op ? &op->getOpOperand(argument.getArgNumber()) : nullptr;
}

/// The range of an integer, or of all the elements of a tensor of them.
static ConstantIntRanges getRange(Value value, int &budget) {
  unsigned width =
      ConstantIntRanges::getStorageBitwidth(getElementTypeOrSelf(value));
  ConstantIntRanges range = ConstantIntRanges::maxRange(width);
  auto below = [&](int64_t end) {
    return ConstantIntRanges::fromSigned(APInt(width, 0),
                                         APInt(width, end - 1));
  };
  if (width == 0 || --budget < 0)
    return range;
  if (GenericOp op = getElementwise(value))
    return getRange(op.getBody()->back().getOperand(0), budget);
  if (OpOperand *operand = getOperandOf(value))
    return getRange(operand->get(), budget);
  if (scf::ForOp loop = scf::getForInductionVarOwner(value)) {
    APInt least = getRange(loop.getLowerBound(), budget).smin(),
          end = getRange(loop.getUpperBound(), budget).smax();
    return least.slt(end) ? ConstantIntRanges::fromSigned(least, end - 1)
                          : range;
  }
  Operation *op = value.getDefiningOp();
  if (auto index = dyn_cast_or_null<linalg::IndexOp>(op))
    return below(
        getLoopSizes(cast<GenericOp>(op->getParentOp()))[index.getDim()]);
  if (auto coordinate = dyn_cast_or_null<CoordinateOp>(op))
    return below(Mesh::of(op).resolve(coordinate.getAxes()).getSize());
  if (isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                      tensor::ExtractOp, tensor::ExtractSliceOp>(op))
    return getRange(op->getOperand(0), budget);
  if (auto infer = dyn_cast_or_null<InferIntRangeInterface>(op);
      infer && isa<arith::ArithDialect>(op->getDialect())) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return IntegerValueRange(getRange(operand, budget));
    });
    infer.inferResultRangesFromOptional(
        operands, [&](Value result, const IntegerValueRange &found) {
          if (result == value && !found.isUninitialized())
            range = found.getValue();
        });
  }
  return range;
}

bool spmd::isInBounds(Value indices, int64_t size) {
  int budget = kBudget;
  ConstantIntRanges range = getRange(indices, budget);
  return range.smin().isNonNegative() && range.smax().slt(size);
}

static std::optional<int64_t> findTensorStride(Value tensor, unsigned dim,
                                               int &budget);

/// The stride along `loop` of a scalar in the body of `op`.
static std::optional<int64_t> findScalarStride(GenericOp op, Value scalar,
                                               unsigned loop, int &budget) {
  if (scalar.getParentBlock() != op.getBody())
    return 0;
  if (--budget < 0)
    return std::nullopt;
  if (OpOperand *operand = getOperandOf(scalar)) {
    AffineMap map = op.getMatchingIndexingMap(operand);
    if (!usesLoop(map, loop))
      return 0;
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
      return std::nullopt;
    return findTensorStride(
        operand->get(),
        *map.getResultPosition(getAffineDimExpr(loop, op.getContext())),
        budget);
  }
  Operation *inner = scalar.getDefiningOp();
  if (auto index = dyn_cast<linalg::IndexOp>(inner))
    return index.getDim() == loop;
  Shape strides;
  for (Value operand : inner->getOperands()) {
    std::optional<int64_t> stride = findScalarStride(op, operand, loop, budget);
    if (!stride)
      return std::nullopt;
    strides.push_back(*stride);
  }
  if (strides == Shape(strides.size(), 0))
    return 0;
  if (isa<arith::AddIOp>(inner))
    return strides[0] + strides[1];
  if (isa<arith::SubIOp>(inner))
    return strides[0] - strides[1];
  // A narrower type might wrap around on the way.
  if (isa<arith::IndexCastOp>(inner) &&
      ConstantIntRanges::getStorageBitwidth(scalar.getType()) >= 32 &&
      ConstantIntRanges::getStorageBitwidth(inner->getOperand(0).getType()) >=
          32)
    return strides[0];
  return std::nullopt;
}

static std::optional<int64_t> findTensorStride(Value tensor, unsigned dim,
                                               int &budget) {
  GenericOp op = getElementwise(tensor);
  if (getShape(tensor)[dim] == 1 || getSplatValue(tensor))
    return 0;
  if (!op)
    return std::nullopt;
  return findScalarStride(op, op.getBody()->back().getOperand(0),
                          op.getIndexingMapsArray().back().getDimPosition(dim),
                          budget);
}

std::optional<int64_t> spmd::findStride(Value indices, unsigned dim) {
  int budget = kBudget;
  return findTensorStride(indices, dim, budget);
}
