//===- Lowerable.cpp - Which ops can be lowered ---------------------------===//

#include "Spmd/Rules/Storage.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// Whether `op` stands in the program, and not in the body of a tensor op.
static bool isInProgram(Operation *op) {
  return isa<func::FuncOp>(op->getParentOp()) ||
         isControlFlow(op->getParentOp());
}

static bool isScalarOp(Operation *op) {
  return (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
          isa<CoordinateOp, linalg::IndexOp>(op)) &&
         llvm::none_of(op->getOperands(), isTensor) &&
         llvm::none_of(op->getResults(), isTensor);
}

/// Whether `op` is in the form that preparing and partitioning leave.
static bool canLower(Operation *op) {
  if (!op->getDialect())
    return false;
  if (isa<CombineOp, DispatchOp, RoutedMatmulOp>(op))
    return false;
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op))
    return isa<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op) &&
           slice.getOffsets().empty() && slice.getStrides().empty() &&
           getRank(op->getOperand(0)) == getRank(op->getResult(0));
  if (auto generic = dyn_cast<GenericOp>(op))
    return llvm::all_of(op->getOperands(), isTensor) &&
           generic.getIndexingMapsArray().back().isProjectedPermutation(true);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<IntegerAttr, FloatAttr, DenseIntOrFPElementsAttr,
               DenseResourceElementsAttr>(constant.getValue());
  if (isa<tensor::ExtractOp>(op))
    return op->getNumOperands() == 1 && isInProgram(op);
  return isScalarOp(op) || (isControlFlow(op) && isInProgram(op)) ||
         op->hasTrait<OpTrait::IsTerminator>() ||
         isa<ActionOp, CollectiveOpInterface, func::FuncOp>(op) ||
         (isa<StorageOpInterface>(op) && getStorage(op) != Storage::Alias);
}

LogicalResult
spmd::verifyLowerable(func::FuncOp function,
                      function_ref<bool(Operation *)> isLeftToHost) {
  WalkResult walk =
      function.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        if (isLeftToHost(op))
          return WalkResult::skip();
        if (auto opaque = dyn_cast<OpaqueOp>(op))
          return emitError(op->getLoc(), opaque.describeRefusal());
        if (canLower(op))
          return success();
        return emitError(op->getLoc())
               << "'" << op->getName()
               << "' cannot be lowered here; express it with "
               << "the ops in the table of supported ops";
      });
  return failure(walk.wasInterrupted());
}
