//===- Orders.h - Host tensors in a stored order ----------------*- C++ -*-===//
//
// The runtime does the same to shards. This shares no code with it, so that a
// check can judge it.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_EXECUTION_ORDERS_H
#define SPMD_LIB_EXECUTION_ORDERS_H

#include "Spmd/Evaluator/Evaluator.h"

namespace mlir::spmd {

/// The type that an argument or result with `attrs` has for the user.
Type getUserType(Type type, DictionaryAttr attrs);
bool hasOrders(func::FuncOp function);

/// As `evaluate`, but with the arguments and results in the user's order.
FailureOr<std::vector<HostTensor>>
evaluateForUser(func::FuncOp function, ArrayRef<HostTensor> arguments,
                const EvaluatorOptions &options = {});

} // namespace mlir::spmd

#endif // SPMD_LIB_EXECUTION_ORDERS_H
