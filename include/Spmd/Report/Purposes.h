//===- Purposes.h - What the tensors of a step are for ----------*- C++ -*-===//
//
// Users think of memory as weights, gradients, optimizer state and activations.
// A program does not say which is which, but its dataflow does. In a training
// step, an argument that has a result like it is state: a weight if the forward
// pass reads it, and otherwise the optimizer's.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_REPORT_PURPOSES_H
#define SPMD_REPORT_PURPOSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

enum class Purpose { Weights, Gradients, OptimizerState, Activations };
constexpr Purpose kPurposes[] = {Purpose::Weights, Purpose::Gradients,
                                 Purpose::OptimizerState, Purpose::Activations};

/// As "optimizer state".
StringRef getName(Purpose purpose);

/// Works on a whole function and on a per-device one.
class Purposes {
public:
  explicit Purposes(func::FuncOp function);

  struct Entry {
    Purpose purpose = Purpose::Activations;
    /// The argument that it is a copy, the gradient or the next value of.
    BlockArgument argument;
  };
  Entry get(Value value) const { return entries.lookup(value); }

private:
  /// Marks what leads to `result` since the last product or reduction.
  void markGradient(Value result, BlockArgument weight);

  DenseMap<Value, Entry> entries;
  /// For what a loop or a branch carries, where it comes from.
  DenseMap<Value, SmallVector<OpOperand *, 2>> sources;
};

} // namespace mlir::spmd

#endif // SPMD_REPORT_PURPOSES_H
