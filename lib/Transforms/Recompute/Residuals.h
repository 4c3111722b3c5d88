//===- Residuals.h - Choose which residuals to keep -------------*- C++ -*-===//
//
// A residual is a forward value that the backward pass reads. Each value that
// leads to one is dropped, kept, or computed again from others that are not
// dropped. That is a problem for the solver, with three choices a value.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TRANSFORMS_RECOMPUTE_RESIDUALS_H
#define SPMD_LIB_TRANSFORMS_RECOMPUTE_RESIDUALS_H

#include "Spmd/Transforms/Recompute.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::spmd {

/// The values of one block that a backward pass reads.
struct Residuals {
  llvm::SetVector<Value> values;
  /// Whether the backward pass can read a value at no cost.
  function_ref<bool(Value)> isAvailable;
  /// These may be kept, but not computed again.
  DenseSet<Value> checkpoints;
};

/// A way to provide residuals.
class Rematerialization {
public:
  Rematerialization(const Residuals &residuals, const Cluster &cluster,
                    RecomputeOptions options);

  /// Returns what stands for `value` before `user`. That is a copy of its ops
  /// if it is computed again, and otherwise what `load` gives. Users must come
  /// in program order.
  Value provide(Value value, Operation *user,
                function_ref<Value(Value, ImplicitLocOpBuilder &)> load);

  /// Those that are not available, and that `provide` will load.
  llvm::SetVector<Value> kept;
  DenseSet<Value> recomputed;

private:
  /// Of the ops that may be copied.
  DenseMap<Operation *, unsigned> positions;
  IRMapping provided;
};

/// Both return whether they changed anything. The first is for a `scan`, whose
/// residuals are stacked, and the second for layers that are unrolled.
bool recomputeStacked(Operation *forwardLoop, const Cluster &cluster,
                      RecomputeOptions options);
bool recomputeUnrolled(Block &block, const Cluster &cluster,
                       RecomputeOptions options);

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_RECOMPUTE_RESIDUALS_H
