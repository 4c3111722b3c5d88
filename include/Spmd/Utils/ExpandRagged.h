//===- ExpandRagged.h - Ragged ops in dense ones ----------------*- C++ -*-===//

#ifndef SPMD_UTILS_EXPANDRAGGED_H
#define SPMD_UTILS_EXPANDRAGGED_H

#include "Spmd/Dialect/Sharding.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Rewrites a per-device program for an engine that has no ragged ops. A
/// grouped product multiplies every row for every group, and a ragged
/// all-to-all sends each member as many rows as it could.
void expandRaggedOps(func::FuncOp function, const Mesh &mesh);

} // namespace mlir::spmd

#endif // SPMD_UTILS_EXPANDRAGGED_H
