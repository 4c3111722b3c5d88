//===- WeightGradients.h - Put off the gradients of weights -----*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_STAGES_WEIGHTGRADIENTS_H
#define SPMD_LIB_TRANSFORMS_STAGES_WEIGHTGRADIENTS_H

#include "StepParts.h"

namespace mlir::spmd {

/// The part of a layer's backward pass that no other layer waits for.
struct WeightGradients {
  WeightGradients() = default;
  explicit WeightGradients(const StepParts &step);

  /// The results of the backward loop that are sums of such matmuls.
  SmallVector<unsigned> sums;
  /// What they need from the rest of the pass. Activations are read again
  /// instead.
  llvm::SetVector<Value> cotangents;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_STAGES_WEIGHTGRADIENTS_H
