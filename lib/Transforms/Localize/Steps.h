//===- Steps.h - The parts of localize --------------------------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_LOCALIZE_STEPS_H
#define SPMD_LIB_TRANSFORMS_LOCALIZE_STEPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

// Each returns whether it changed anything.

/// Turns products with a masked copy of the rows for each group into grouped
/// ones.
bool findGroupedProducts(func::FuncOp function);

/// Turns grouped products of sorted rows into routed ones, on the rows as they
/// were before the sort.
bool unsortRows(func::FuncOp function);

/// Turns lookups at indices that are known before the run into slices,
/// broadcasts and batch dimensions.
bool resolveIndices(func::FuncOp function);

/// Makes a sort of which only an end is read a top-k.
bool shortenSorts(func::FuncOp function);

/// Keeps apart the dimensions that a reshape merges, through the ops that use
/// the merged one.
bool unflatten(func::FuncOp function);

/// Where a row is sliced from a concatenation of rows, also through the stacks
/// of a scan, uses the row itself.
bool unstackResiduals(func::FuncOp function);

/// Turns a sum of slices that are padded with zeros into a concatenation.
bool joinPaddedSlices(func::FuncOp function);

/// Where a backward loop reads indices that the forward loop has saved, and
/// those only count, computes them again.
bool recountSavedIndices(func::FuncOp function);

/// Where a loop adds another row to zeros in each iteration, has it write that
/// row.
bool writeAddedRows(func::FuncOp function);

/// Where a loop stacks a number that is a nonlinear function of reductions, has
/// it stack those, and applies the function afterwards.
bool finishMetricsLate(func::FuncOp function);

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_LOCALIZE_STEPS_H
