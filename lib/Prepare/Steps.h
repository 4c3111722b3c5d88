//===- Steps.h - The steps of preparation -----------------------*- C++ -*-===//

#ifndef SPMD_LIB_PREPARE_STEPS_H
#define SPMD_LIB_PREPARE_STEPS_H

#include "Spmd/Dialect/Structured.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Leaves `module` with one mesh, and restates all shardings on that.
LogicalResult unifyMeshes(ModuleOp module, MeshAttr requested);

/// Checks that every iteration of `op` stays within its operands.
LogicalResult verifyBounds(linalg::GenericOp op);

/// Rewrites named linalg ops and the rarer tensor ops into those with rules.
LogicalResult normalizeOps(func::FuncOp function);

/// Replaces each `tensor.extract` in the body of `op` by a gather before it.
LogicalResult hoistTableReads(RewriterBase &rewriter, linalg::GenericOp op);

} // namespace mlir::spmd

#endif // SPMD_LIB_PREPARE_STEPS_H
