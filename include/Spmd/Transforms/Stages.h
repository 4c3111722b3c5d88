//===- Stages.h - Pipeline parallelism --------------------------*- C++ -*-===//
//
// All stages run one program. It is a loop over the ticks of a schedule, whose
// body has a loop for each kind of work, with a trip count from the schedule:
//
//   for tick:
//     start the transfers of what the last tick made
//     for 0 or 1:  the embedding
//     for layers:  forward, saving activations in a ring buffer
//     for 0 or 1:  the loss and its gradient
//     for layers:  backward, adding to the stage's gradients
//     for 0 or 1:  the embedding's gradient
//
// Unlike the cases of a branch, such loops hand the buffers on from one to the
// next, so each is updated in place.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TRANSFORMS_STAGES_H
#define SPMD_TRANSFORMS_STAGES_H

#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Transforms/Layers.h"
#include "llvm/Support/Error.h"

namespace mlir::spmd {

/// The work before a model's layers and after them, with its gradient, counted
/// in layers.
struct EndWork {
  EndWork() = default;
  explicit EndWork(const LayerLoops &layers);
  double embedding = 0, loss = 0;
};

/// Consecutive layers for each chunk of each stage, in the order of the model.
struct LayerSplit {
  /// The first and the last chunk get fewer, where that pays.
  LayerSplit(int64_t numLayers, int64_t numStages, int64_t interleave,
             EndWork ends, bool sharesLoss);
  SmallVector<int64_t> layers;
  /// The work that sets the pace, for one micro-batch: in each round of chunks,
  /// that of the largest, and a stage's part of a shared loss.
  double criticalWork;
};

struct StageOptions {
  /// Of the mesh.
  StringAttr axis;
  int64_t interleave = 1;
  SchedulePolicy schedule = SchedulePolicy::Auto;
};

/// Replaces the loop over micro-batches of `function` by a pipeline. On an
/// error, which says why it cannot, it changes nothing.
llvm::Error splitIntoStages(func::FuncOp function, const Mesh &mesh,
                            StageOptions options);

/// Does all that a prepared function needs for that, and reports any error: it
/// rolls the layers, and splits the batch unless that has been done.
LogicalResult formPipeline(func::FuncOp function, const Mesh &mesh,
                           int64_t microbatches, StageOptions options);

} // namespace mlir::spmd

#endif // SPMD_TRANSFORMS_STAGES_H
