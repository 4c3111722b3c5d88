//===- Normalizations.h - The parts of prepare ------------------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_PREPARE_NORMALIZATIONS_H
#define SPMD_LIB_TRANSFORMS_PREPARE_NORMALIZATIONS_H

#include "Spmd/Utils/Structured.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Leaves `module` with one mesh, and restates all shardings on that.
LogicalResult unifyMeshes(ModuleOp module, MeshAttr requested);

/// Turns every way of annotating the results of `op` into a used constraint.
/// It may erase `op`.
void normalizeAnnotations(Operation *op);

/// Turns the grids and annotations of upstream's `shard` dialect into ours.
LogicalResult convertShardAnnotations(ModuleOp module);

/// Converts the ops of upstream's other dialects, and makes scalar arguments
/// and results tensors. What it does not know, it leaves.
LogicalResult convertUpstreamOps(func::FuncOp function);

bool hasDynamicShape(TypeRange types);

/// Refines the dynamic types that only casts have made so.
void resolveShapes(func::FuncOp function);

/// If `op` reduces by an order that collectives lack, as `maxnumf` does,
/// returns the same reduction on integer keys.
Value reduceByKeys(ImplicitLocOpBuilder &b, linalg::GenericOp op);

/// Checks that every iteration of `op` stays within its operands.
LogicalResult verifyBounds(linalg::GenericOp op);

/// Where a loop slices a stack by its induction variable, makes it carry a
/// counter as a tensor, and read or write the row of that.
void carryRowCounters(func::FuncOp function);

/// Rewrites named linalg ops and the rarer tensor ops into those with rules.
LogicalResult normalizeOps(func::FuncOp function);

/// Replaces each `tensor.extract` in the body of `op` by a gather before it.
LogicalResult hoistTableReads(RewriterBase &rewriter, linalg::GenericOp op);

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_PREPARE_NORMALIZATIONS_H
