//===- SpmdStageOps.cpp - The ops of a pipeline ---------------------------===//

#include "Spmd/Dialect/Pipeline.h"
#include "Verifiers.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::spmd;

LogicalResult spmd::verifyPipeline(Operation *function, PipelineAttr attr) {
  auto emitError = [&] {
    return mlir::emitError(function->getLoc()) << kPipelineAttr << ": ";
  };
  FailureOr<PipelineSchedule> schedule =
      PipelineSchedule::read(attr, emitError);
  if (failed(schedule))
    return failure();
  auto module = function->getParentOfType<ModuleOp>();
  if (!module || !llvm::hasSingleElement(module.getOps<MeshOp>()) ||
      Mesh::of(module).find(attr.getAxis()).getSize() !=
          schedule->getNumStages())
    return emitError() << "expected one mesh, with an axis " << attr.getAxis()
                       << " of size " << schedule->getNumStages();
  return success();
}

static LogicalResult verifyInPipeline(Operation *op) {
  if (!getPipelineAttr(op))
    return op->emitOpError("needs a function that has '")
           << kPipelineAttr << "'";
  return success();
}

/// Checks that `stacked` has a row like `row` for each stage.
static LogicalResult verifyBoundary(Operation *op, RankedTensorType stacked,
                                    RankedTensorType row) {
  if (failed(verifyInPipeline(op)))
    return failure();
  Shape shape(row.getShape());
  shape.insert(shape.begin(), getPipelineAttr(op).getActions().size());
  if (stacked != row.clone(shape))
    return op->emitOpError("has ")
           << stacked << " for all stages; expected " << row.clone(shape);
  return success();
}

/// Checks that every stage comes to `op` once in each tick, and that `tick`
/// counts them.
static LogicalResult verifyTick(Operation *op, Value tick) {
  if (failed(verifyInPipeline(op)))
    return failure();
  int64_t numTicks = PipelineSchedule::of(op).getNumTicks();
  auto loop = dyn_cast<LoopLikeOpInterface>(op->getParentOp());
  auto is = [](std::optional<OpFoldResult> bound, int64_t number) {
    return bound && isConstantIntValue(*bound, number);
  };
  if (!loop || !isa<FunctionOpInterface>(loop->getParentOp()) ||
      loop.getSingleInductionVar() != tick ||
      !is(loop.getSingleLowerBound(), 0) ||
      !is(loop.getSingleUpperBound(), numTicks) || !is(loop.getSingleStep(), 1))
    return op->emitOpError("must stand directly in the function's loop over ")
           << numTicks << " ticks, and take its counter";
  return success();
}

LogicalResult ToStageOp::verify() {
  return verifyBoundary(*this, getInput().getType(), getType());
}

LogicalResult FromStagesOp::verify() {
  return verifyBoundary(*this, getType(), getInput().getType());
}

LogicalResult ActionOp::verify() { return verifyTick(*this, getTick()); }

LogicalResult TransferOp::verify() { return verifyTick(*this, getTick()); }

Axes TransferOp::getGroup(const Mesh &mesh) {
  return getStageAxes(*this, mesh);
}
