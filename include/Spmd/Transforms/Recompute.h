//===- Recompute.h - Compute activations again ------------------*- C++ -*-===//

#ifndef SPMD_TRANSFORMS_RECOMPUTE_H
#define SPMD_TRANSFORMS_RECOMPUTE_H

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Utils/Program.h"

namespace mlir::spmd {

struct RecomputeOptions {
  /// Of the bytes that are quicker to keep than to compute again, the share to
  /// keep. With 0, only a checkpoint is kept now and then.
  double keptShare = 1;
  /// If not, a matmul is computed again only where its result is larger than
  /// its operands, as attention scores are.
  bool allowsMatmuls = true;
};

/// Has the backward pass compute forward values again, and not keep them. It
/// chooses those that take the least time for the memory that they save.
/// Returns whether it changed anything.
bool recomputeActivations(func::FuncOp function, const Cluster &cluster,
                          RecomputeOptions options);

} // namespace mlir::spmd

#endif // SPMD_TRANSFORMS_RECOMPUTE_H
