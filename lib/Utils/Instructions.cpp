//===- Instructions.cpp - What a scalar body costs ------------------------===//

#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::spmd;

/// In additions. A vector division has a quarter of their throughput, the
/// common functions are polynomials of about six terms, and a call takes one
/// lane at a time.
static constexpr int64_t kDivisionCost = 4, kPolynomialCost = 12,
                         kCallCost = 100;

static int64_t getScalarCost(Operation &op) {
  using namespace math;
  if (isa<arith::ConstantOp, linalg::IndexOp, linalg::YieldOp, YieldOp>(op))
    return 0;
  if (isa<arith::DivFOp, SqrtOp, RsqrtOp>(op))
    return kDivisionCost;
  if (isa<ExpOp, TanhOp, LogOp, ErfOp, ErfcOp, Log1pOp, ExpM1Op, AtanOp>(op) &&
      !op.getResult(0).getType().isF64())
    return kPolynomialCost;
  // These are calls or slow instructions, which also stop vectorization.
  if ((isa_and_nonnull<MathDialect>(op.getDialect()) &&
       !isa<AbsFOp, AbsIOp, FloorOp, CeilOp>(op)) ||
      isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::RemFOp>(op))
    return kCallCost;
  return 1;
}

int64_t spmd::countInstructions(Region &body) {
  return llvm::sum_of(llvm::map_range(body.getOps(), getScalarCost));
}
