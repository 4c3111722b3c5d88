//===- Summary.h - A plan in the words of the field -------------*- C++ -*-===//

#ifndef SPMD_REPORT_SUMMARY_H
#define SPMD_REPORT_SUMMARY_H

#include "Spmd/Dialect/Sharding.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Writes on a planned function what its per-device program no longer shows.
/// `spmd.summary` reads like "FSDP over 64, tensor parallel over 8, 4
/// micro-batches". `spmd.model_flops` counts each FLOP of the whole step once.
void recordSummary(func::FuncOp planned, const Mesh &mesh);

} // namespace mlir::spmd

#endif // SPMD_REPORT_SUMMARY_H
