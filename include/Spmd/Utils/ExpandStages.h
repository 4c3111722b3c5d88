//===- ExpandStages.h - Pipelines in plain collectives ----------*- C++ -*-===//

#ifndef SPMD_UTILS_EXPANDSTAGES_H
#define SPMD_UTILS_EXPANDSTAGES_H

#include "Spmd/Dialect/Sharding.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Rewrites a per-device pipeline for an engine in which all devices take part
/// in every permute. An action becomes a lookup in a constant table, and a
/// transfer a shift round all the stages. A permute that only some stages come
/// to becomes an all-to-all, which stays within its group.
void expandStages(func::FuncOp function, const Mesh &mesh);

} // namespace mlir::spmd

#endif // SPMD_UTILS_EXPANDSTAGES_H
