//===- RolledLoop.h - A loop that grows as it is built ----------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_LAYERS_ROLLEDLOOP_H
#define SPMD_LIB_TRANSFORMS_LAYERS_ROLLEDLOOP_H

#include "Spmd/Utils/Structured.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::spmd {

/// One pass over layers. It can be given more values to carry, and their
/// results can be used, until `finish`.
class RolledLoop {
public:
  /// The loop stands before `next`.
  RolledLoop(Operation *next, Location loc, int64_t count, bool isReversed);

  /// A builder at the end of the body, or before the loop.
  ImplicitLocOpBuilder inside(Location loc) {
    return ImplicitLocOpBuilder::atBlockEnd(loc, loop.getBody());
  }
  ImplicitLocOpBuilder outside(Location loc) { return {loc, loop}; }

  /// Adds a carried value, and returns its number.
  unsigned carry(Value init);
  Value getArgument(unsigned number) {
    return loop.getBody()->getArgument(number + 1);
  }
  void yield(unsigned number, Value next) { yielded[number] = next; }
  /// What `value` of the body is in the last iteration, or in each layer.
  Value getLast(Value value);
  Value getStack(Value value);
  void finish();

  /// The number of the layer, as a tensor.
  Value layer;

private:
  scf::ForOp loop;
  int64_t count;
  /// The results are placeholders, since an op cannot gain any.
  SmallVector<Value> yielded, results;
  DenseMap<Value, Value> stacks;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_LAYERS_ROLLEDLOOP_H
