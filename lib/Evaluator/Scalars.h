//===- Scalars.h - Interpret scalar ops -------------------------*- C++ -*-===//

#ifndef SPMD_LIB_EVALUATOR_SCALARS_H
#define SPMD_LIB_EVALUATOR_SCALARS_H

#include "mlir/IR/Operation.h"

namespace mlir::spmd {

/// An integer is extended by its sign, so a true boolean is -1.
union Scalar {
  int64_t i;
  double f;
};

/// Makes a value one of its type: wraps an integer, and rounds a float.
class Narrower {
public:
  Narrower(Type type, bool rounds);
  Scalar operator()(Scalar value) const;

private:
  unsigned shift = 0;
  /// Null if no rounding is needed.
  double (*round)(double) = nullptr;
};

Scalar getScalar(Attribute attr);

/// A function of up to three operands.
using ScalarFn = std::function<Scalar(Scalar, Scalar, Scalar)>;

/// What an op of arith or math does to elements, before narrowing. Null if the
/// op is unknown.
ScalarFn getScalarFn(Operation *op);

} // namespace mlir::spmd

#endif // SPMD_LIB_EVALUATOR_SCALARS_H
