//===- SpmdExpertOps.cpp - Checks of the ops of experts -------------------===//

#include "Spmd/Dialect/Sharding.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::spmd;

static LogicalResult verifyShape(Operation *op, StringRef role, Value tensor,
                                 ArrayRef<int64_t> outer,
                                 ArrayRef<int64_t> inner) {
  Shape expected(outer);
  llvm::append_range(expected, inner);
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getShape() != ArrayRef(expected))
    return op->emitOpError("has ")
           << role << " of " << type << "; expected " << type.clone(expected);
  return success();
}

/// Checks the operands and the result of a product whose left side has `rows`.
template <typename OpT>
static LogicalResult verifyProduct(OpT op, bool sumsRows,
                                   ArrayRef<int64_t> batch,
                                   ArrayRef<int64_t> rows, int64_t groups) {
  Type input = getElementTypeOrSelf(op.getLhs()),
       output = op.getType().getElementType();
  if (input != getElementTypeOrSelf(op.getRhs()) || input.isIndex() ||
      input.isInteger(1) || isa<FloatType>(input) != isa<FloatType>(output) ||
      (input != output && getByteWidth(input) >= getByteWidth(output)) ||
      output.isInteger(4) ||
      (isa<FloatType>(output) && getByteWidth(output) == 1))
    return op.emitOpError(
        "expected operands of one type of number, and a "
        "result of that type or of a wider one, but no f8 or i4");
  if (sumsRows && op.getTransposed())
    return op.emitOpError("sums over its rows, so it cannot be transposed");
  if (llvm::product_of(rows, 1.0) > INT32_MAX)
    return op.emitOpError("passes the limit of 2^31 - 1 rows");
  int64_t k = getShape(op.getLhs()).back(), n = getShape(op).back();
  Shape matrices{groups, k, n};
  if (op.getTransposed())
    std::swap(matrices[1], matrices[2]);
  return success(
      succeeded(verifyShape(op, "rows", op.getLhs(), rows, k)) &&
      succeeded(verifyShape(op, "rows", sumsRows ? op.getRhs() : op.getResult(),
                            rows, n)) &&
      succeeded(verifyShape(op, "matrices",
                            sumsRows ? op.getResult() : op.getRhs(), batch,
                            matrices)));
}

LogicalResult GroupedMatmulOp::verify() {
  if (getRank(getSizes()) == 0 ||
      getRank(getLhs()) != getRank(getSizes()) + 1 || getType().getRank() == 0)
    return emitOpError("expected a matrix of rows for each list of sizes");
  ArrayRef<int64_t> batch = getShape(getSizes()).drop_back();
  if (getStart() &&
      failed(verifyShape(*this, "a start", getStart(), batch, {})))
    return failure();
  Shape rows(batch);
  rows.push_back(getNumRows());
  return verifyProduct(*this, sumsRows(), batch, rows, getNumGroups());
}

/// The shape of `ids`, with the number of slots that `slots` has for the last.
static FailureOr<Shape> getSlots(Operation *op, Value slots, Value ids) {
  Shape shape(getShape(ids));
  if (shape.empty() || getRank(slots) < std::ssize(shape) ||
      getShape(slots)[shape.size() - 1] < shape.back())
    return op->emitOpError(
        "expected ids of rank 1 or more, and a slot for each");
  shape.back() = getShape(slots)[shape.size() - 1];
  return shape;
}

LogicalResult RoutedMatmulOp::verify() {
  if (getRank(getMatrices()) != 3 || getRank(getLhs()) == 0 ||
      getType().getRank() == 0 || getNumGroups() == 0)
    return emitOpError(
        "expected rows, and a matrix for each of 1 or more groups");
  FailureOr<Shape> slots = getSlots(*this, getLhs(), getIds());
  if (failed(slots))
    return failure();
  return verifyProduct(*this, getSummed(), {},
                       getDispatched() ? ArrayRef(*slots) : getShape(getIds()),
                       getNumGroups());
}

static LogicalResult verifySlots(Operation *op, Value rows, Value slots,
                                 Value ids) {
  FailureOr<Shape> shape = getSlots(op, slots, ids);
  if (failed(shape))
    return failure();
  if (getElementTypeOrSelf(rows) != getElementTypeOrSelf(slots))
    return op->emitOpError("cannot change the element type");
  ArrayRef<int64_t> row = getShape(slots).drop_front(shape->size());
  return success(succeeded(verifyShape(op, "slots", slots, *shape, row)) &&
                 succeeded(verifyShape(op, "rows", rows, getShape(ids), row)));
}

LogicalResult DispatchOp::verify() {
  return verifySlots(*this, getInput(), getResult(), getIds());
}

LogicalResult CombineOp::verify() {
  return verifySlots(*this, getResult(), getInput(), getIds());
}
