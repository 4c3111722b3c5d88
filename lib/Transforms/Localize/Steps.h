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

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_LOCALIZE_STEPS_H
