//===- Evaluator.h - Run a whole program, plainly ---------------*- C++ -*-===//
//
// The evaluator interprets the program that the user wrote, an element at a
// time. It ignores shardings and shares no code with lowering, so it can judge
// it.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_EVALUATOR_EVALUATOR_H
#define SPMD_EVALUATOR_EVALUATOR_H

#include "Spmd/Tensors/HostTensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

struct EvaluatorOptions {
  /// Whether floats are rounded to their type after each op. If not, they stay
  /// f64, and the difference shows how much rounding matters to a result.
  bool rounds = true;
  /// Told each tensor result of the ops directly in the function.
  std::function<void(OpResult, const HostTensor &)> observe;
  /// If there are any, it is told of just these, at any depth.
  DenseSet<Operation *> probes;
};

/// `function` must have no calls, and have passed `verifySupported`.
FailureOr<std::vector<HostTensor>>
evaluate(func::FuncOp function, ArrayRef<HostTensor> arguments,
         const EvaluatorOptions &options = {});

/// How a tensor of `type` is stored on the host.
TensorSpec getTensorSpec(Type type, bool isUnsigned = false);

} // namespace mlir::spmd

#endif // SPMD_EVALUATOR_EVALUATOR_H
