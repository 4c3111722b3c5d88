//===- Overlap.h - Rewrites of the per-device program -----------*- C++ -*-===//

#ifndef SPMD_OVERLAP_OVERLAP_H
#define SPMD_OVERLAP_OVERLAP_H

#include "Spmd/Cost/Cluster.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Lets nearby collectives of one kind and group share a call, which then holds
/// at most `limit` bytes.
void combineCollectives(Block &block, const Mesh &mesh, const Cluster &cluster,
                        int64_t limit);

/// Decides what is fused, unless the function says so already, and moves ops so
/// that buffers are freed early.
void orderForMemory(func::FuncOp function);

/// Orders the ops of a per-device function to keep its memory low. If its plan
/// was minimized, also combines collectives as far as the budget allows.
void arrange(func::FuncOp function, const Mesh &mesh, const Cluster &cluster);

/// Hides the communication of a per-device function behind its compute, as far
/// as that shortens its modelled step within its budget.
void overlap(func::FuncOp function, const Mesh &mesh, const Cluster &cluster);

/// The parts of that, each applied whether or not it pays in the end.
void formCollectiveMatmuls(func::FuncOp function, const Mesh &mesh,
                           const Cluster &cluster);
void formRings(func::FuncOp function, const Mesh &mesh, const Cluster &cluster);
void hideLatency(func::FuncOp function, const Mesh &mesh,
                 const Cluster &cluster);

} // namespace mlir::spmd

#endif // SPMD_OVERLAP_OVERLAP_H
