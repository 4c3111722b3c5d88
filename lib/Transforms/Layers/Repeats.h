//===- Repeats.h - Find layers that are written out -------------*- C++ -*-===//
//
// The forward pass is cut wherever all of it goes through one tensor, as it
// does between residual blocks. An op of the backward pass belongs to the
// earliest segment whose values it reads. Layers are then a period in the
// hashes of the segments.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TRANSFORMS_LAYERS_REPEATS_H
#define SPMD_LIB_TRANSFORMS_LAYERS_REPEATS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// The ops of consecutive layers. For each pass, each layer has as many, in
/// program order, and those at one position look alike.
struct Repeats {
  using Layers = SmallVector<SmallVector<Operation *, 0>, 0>;
  Layers forward, backward;
};

/// The few most promising, with the most work first.
SmallVector<Repeats, 0> findRepeats(func::FuncOp function);

/// Whether the two do the same to their inputs.
bool areAlike(Operation *a, Operation *b);

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_LAYERS_REPEATS_H
