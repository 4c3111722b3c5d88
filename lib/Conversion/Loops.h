//===- Loops.h - Our tensor ops as upstream loops ---------------*- C++ -*-===//

#ifndef SPMD_LIB_CONVERSION_LOOPS_H
#define SPMD_LIB_CONVERSION_LOOPS_H

#include "Spmd/Utils/Structured.h"

namespace mlir::spmd {

using Values = SmallVector<Value>;

inline Value buildIndex(ImplicitLocOpBuilder &b, int64_t value) {
  return buildNumber(b, b.getIndexType(), value);
}
Values buildIndices(ImplicitLocOpBuilder &b, ArrayRef<int64_t> values);

/// Takes a position and the carried values, and gives the next ones.
using LoopBodyFn =
    function_ref<Values(ImplicitLocOpBuilder &, ValueRange, ValueRange)>;
/// Visits the positions below `sizes` in row-major order.
Values buildLoops(ImplicitLocOpBuilder &b, ValueRange sizes, ValueRange carried,
                  LoopBodyFn body);
/// What `body` gives if `condition` holds, and otherwise `unchanged`.
Values buildIf(ImplicitLocOpBuilder &b, Value condition, ValueRange unchanged,
               function_ref<Values(ImplicitLocOpBuilder &)> body);

/// The results of a gather, scatter, reduce, scan or sort, made of `linalg`,
/// `tensor` and `scf`. None for any other op.
Values expandTensorOp(ImplicitLocOpBuilder &b, Operation *op);

} // namespace mlir::spmd

#endif // SPMD_LIB_CONVERSION_LOOPS_H
