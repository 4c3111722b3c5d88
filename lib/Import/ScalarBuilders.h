//===- ScalarBuilders.h - Short names for scalar ops ------------*- C++ -*-===//

#ifndef SPMD_LIB_IMPORT_SCALARBUILDERS_H
#define SPMD_LIB_IMPORT_SCALARBUILDERS_H

#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::spmd::scalar {

using FloatIs = arith::CmpFPredicate;
using IntIs = arith::CmpIPredicate;

inline bool isFloat(Value value) { return isa<FloatType>(value.getType()); }
inline unsigned getWidth(Value value) {
  return value.getType().getIntOrFloatBitWidth();
}
inline Value real(ImplicitLocOpBuilder &b, Value like, double value) {
  return arith::ConstantOp::create(b, b.getFloatAttr(like.getType(), value));
}
inline Value number(ImplicitLocOpBuilder &b, Value like, int64_t value) {
  return buildNumber(b, like.getType(), value);
}
inline Value integer(ImplicitLocOpBuilder &b, const APInt &value) {
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(b.getIntegerType(value.getBitWidth()), value));
}
inline Value is(ImplicitLocOpBuilder &b, IntIs predicate, Value x, int64_t y) {
  return arith::CmpIOp::create(b, predicate, x, number(b, x, y));
}
inline Value is(ImplicitLocOpBuilder &b, FloatIs predicate, Value x, double y) {
  // Such a float may have no infinity to compare with.
  if (getWidth(x) == 8)
    x = arith::ExtFOp::create(b, b.getF32Type(), x);
  return arith::CmpFOp::create(b, predicate, x, real(b, x, y));
}
inline Value isNaN(ImplicitLocOpBuilder &b, Value x) {
  return arith::CmpFOp::create(b, FloatIs::UNO, x, x);
}
inline Value choose(ImplicitLocOpBuilder &b, Value test, Value yes, Value no) {
  return arith::SelectOp::create(b, test, yes, no);
}
inline Value getBits(ImplicitLocOpBuilder &b, Value x) {
  return arith::BitcastOp::create(b, b.getIntegerType(getWidth(x)), x);
}

} // namespace mlir::spmd::scalar

#endif // SPMD_LIB_IMPORT_SCALARBUILDERS_H
