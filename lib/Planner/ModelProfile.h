//===- ModelProfile.h - What one layer of a model takes ---------*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_MODELPROFILE_H
#define SPMD_LIB_PLANNER_MODELPROFILE_H

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Transforms/Stages.h"

namespace mlir::spmd {

/// A step with the whole batch on one device, in the few figures that tell
/// layouts apart.
struct ModelProfile {
  /// `mesh` is any on which the annotations of `function` hold.
  static FailureOr<ModelProfile> get(func::FuncOp function,
                                     const LayerLoops &layers, int64_t batch,
                                     const Mesh &mesh, const Cluster &cluster);

  int64_t numLayers;
  bool isTraining;
  EndWork ends;
  /// Of all layers, of the rest of the step, and of the matmuls among both.
  double layerSeconds = 0, otherSeconds = 0, productSeconds = 0;
  /// Of one layer: its kernels, and its matmuls with them in both
  /// passes.
  int64_t numKernels = 0, numProducts = 0;
  /// What divides the widths of all those weights, and what an example can be
  /// split into besides.
  int64_t featureDivisor = 0, tokensPerExample = 1;
  /// The weights of all layers as they are read, and the same in f32.
  double weightBytes = 0, gradientBytes = 0;
  /// The share of those that belongs to experts, what divides their numbers,
  /// and the rows that one layer routes to them.
  double expertShare = 0;
  int64_t numExperts = 0;
  double routedBytes = 0;
  /// The weights that matmuls read outside the layers.
  double otherWeightBytes = 0;
  double argumentBytes = 0;
  /// What all layers keep for the backward pass, and what one stores while it
  /// runs.
  double activationBytes = 0, workingBytes = 0;
  /// What goes from layer to layer, one layer's keys and values, and the
  /// largest tensor outside the layers.
  double carriedBytes = 0, keyBytes = 0, largestBytes = 0;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_MODELPROFILE_H
