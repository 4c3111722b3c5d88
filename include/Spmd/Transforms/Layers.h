//===- Layers.h - The repeated layers of a model ----------------*- C++ -*-===//

#ifndef SPMD_TRANSFORMS_LAYERS_H
#define SPMD_TRANSFORMS_LAYERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::spmd {

/// The loops that `scan` leaves for a model's layers. Each iteration of the
/// first reads a row of stacked weights, and the second goes through the layers
/// in reverse.
struct LayerLoops {
  /// The pair with the most work among the ops of `block`.
  static std::optional<LayerLoops> find(Block &block);

  scf::ForOp forward;
  /// Null in inference.
  scf::ForOp backward;
  int64_t count;
};

/// The FLOPs and other instructions of `op`, with all the iterations of its
/// loops.
double getTotalWork(Operation *op);
/// Whether `unit` is or holds an op with FLOPs.
bool hasMatmul(Operation *unit);

/// Turns the longest run of layers that are written out, and alike, into such
/// loops. Returns whether there was one.
bool rollLayers(func::FuncOp function);

/// Rolls the layers of `function`, unless most of its work is in loops over
/// layers already. Returns those, if it now has any.
std::optional<LayerLoops> findOrRollLayers(func::FuncOp function);

} // namespace mlir::spmd

#endif // SPMD_TRANSFORMS_LAYERS_H
