//===- StepParts.h - Cut a micro-batch into its parts -----------*- C++ -*-===//
//
// The first stage runs what comes before the layers, and the last one what lies
// between the two loops. A value that another part needs is computed again
// there if it is cheap, as a mask is, and otherwise travels with the
// activations.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TRANSFORMS_STAGES_STEPPARTS_H
#define SPMD_LIB_TRANSFORMS_STAGES_STEPPARTS_H

#include "Spmd/Rules/Progressions.h"
#include "Spmd/Transforms/Layers.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/Error.h"

namespace mlir::spmd {

/// What a loop over layers carries, by the numbers of its results.
struct LayerCarries {
  scf::ForOp loop;
  /// Integers that only count the iterations.
  llvm::MapVector<unsigned, Progression> counters;
  /// Stacks of activations for the backward loop.
  SmallVector<unsigned> residuals;
  /// Stacks whose rows add up over the micro-batches, as gradients do. Each has
  /// the number of its sum.
  llvm::MapVector<unsigned, unsigned> sums;
  /// All others go from stage to stage.
  SmallVector<unsigned> travelling;
  /// With them go these, which the loop does not carry but a later part needs.
  llvm::SetVector<Value> passengers;
};

class StepParts {
public:
  /// What an op of the micro-batch depends on: neither loop, only the forward
  /// one, or the backward one.
  enum Part { Embedding, Loss, EmbeddingGradient };

  /// Finds the loop over micro-batches, or says why it cannot run in stages.
  static llvm::Expected<StepParts> get(func::FuncOp function);

  bool isInside(Value value) const {
    return scf::ForOp(loop).getRegion().isAncestor(value.getParentRegion());
  }
  /// Whether any stage can compute `op` from the step's inputs, with no matmul.
  bool isCheap(Operation *op) const { return cheapOps.contains(op); }

  /// Over the micro-batches.
  scf::ForOp loop;
  LayerLoops layers;
  LayerCarries forward, backward;
  /// For each `Part`, the numbers of the results of `loop` that it updates.
  std::array<SmallVector<unsigned>, 3> sums;

private:
  void classifyOps();
  Part getPart(Value value) const {
    return parts.lookup_or(value.getDefiningOp(), Embedding);
  }
  LayerCarries describe(scf::ForOp layerLoop) const;
  /// Adds to `passengers` what `roots` need that is not cheap, nor made by the
  /// ops of `own` parts. Returns whether they read no sums but `allowed`.
  bool collect(ValueRange roots, ArrayRef<Part> own, ArrayRef<unsigned> allowed,
               llvm::SetVector<Value> &passengers) const;
  llvm::Error findPassengers();

  DenseMap<Operation *, Part> parts;
  DenseSet<Operation *> cheapOps;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_STAGES_STEPPARTS_H
