//===- VaryingAxes.cpp - Where values differ between devices --------------===//

#include "VaryingAxes.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::spmd;

Value spmd::getSelector(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return loop.getConditionOp().getCondition();
  return op->getOperand(0);
}

AxisSet VaryingAxes::getOfResults(Operation *op) const {
  AxisSet set = 0;
  for (Value input : getInputs(op))
    set |= varying.lookup(input);
  if (isNamed(op, kEnterOp))
    for (unsigned dim : llvm::seq(getRank(op->getOperand(0))))
      set |= ManualMesh::getSet(mesh.getSplit(op, dim));
  if (isNamed(op, kExitOp))
    set &= ~mesh.getAxes(op);
  if (isNamed(op, kCoordinateOp)) {
    int64_t stride = op->getAttrOfType<IntegerAttr>("stride").getInt(),
            end = stride * op->getAttrOfType<IntegerAttr>("size").getInt();
    for (Label axis : mesh.getLabels(~0u))
      if (int64_t own = mesh.strides[axis.name];
          own % end != 0 && stride % (own * axis.size) != 0)
        set |= ManualMesh::getSet(axis);
  }
  return isManualCollective(op) ? peersOf.at(op).getVarying(op, set) : set;
}

bool VaryingAxes::sweep(Block &block) {
  bool hasChanged = false;
  auto add = [&](ValueRange values, AxisSet set) {
    for (Value value : values) {
      AxisSet &known = varying[value];
      hasChanged |= (set & ~known) != 0;
      known |= set;
    }
  };
  walkProgram(block, [&](Operation *op) {
    if (!isControlFlow(op))
      return add(op->getResults(), getOfResults(op));
    for (const Carried &carried : getCarried(op)) {
      AxisSet set = varying.lookup(getSelector(op));
      for (OpOperand *source : carried.sources)
        set |= varying.lookup(source->get());
      add(carried.targets, set);
    }
  });
  return hasChanged;
}

LogicalResult VaryingAxes::analyze(Block &region) {
  WalkResult walk = region.walk([&](Operation *op) -> WalkResult {
    if (!isManualCollective(op))
      return success();
    FailureOr<Peers> joined = Peers::read(op, mesh);
    peersOf[op] = joined.value_or(Peers());
    return LogicalResult(joined);
  });
  if (walk.wasInterrupted())
    return failure();
  while (sweep(region))
    continue;
  return success();
}
