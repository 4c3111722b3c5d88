//===- Conversions.cpp - Convert numbers as StableHLO does ----------------===//

#include "Importer.h"
#include "ScalarBuilders.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::arith;
using namespace mlir::spmd::scalar;

/// Values out of range saturate and NaN becomes 0, as in XLA.
static Value floatToInteger(ImplicitLocOpBuilder &b, Value value, Type type,
                            bool toUnsigned) {
  if (getWidth(value) < 32)
    value = ExtFOp::create(b, b.getF32Type(), value);
  unsigned width = type.getIntOrFloatBitWidth();
  double end = std::ldexp(1.0, toUnsigned ? width : width - 1);
  Value tooHigh = is(b, FloatIs::OGE, value, end);
  Value safe = choose(b, OrIOp::create(b, tooHigh, isNaN(b, value)),
                      real(b, value, 0), value);
  safe = MaximumFOp::create(b, safe, real(b, value, toUnsigned ? 0 : -end));
  if (toUnsigned)
    return choose(b, tooHigh, integer(b, APInt::getMaxValue(width)),
                  FPToUIOp::create(b, type, safe));
  return choose(b, tooHigh, integer(b, APInt::getSignedMaxValue(width)),
                FPToSIOp::create(b, type, safe));
}

Value spmd::convertScalar(ImplicitLocOpBuilder &b, Value value,
                          bool fromUnsigned, Type type, bool toUnsigned) {
  if (value.getType() == type)
    return value;
  if (type.isInteger(1))
    return isFloat(value) ? is(b, FloatIs::UNE, value, 0)
                          : is(b, IntIs::ne, value, 0);
  if (isFloat(value) && isa<IntegerType>(type))
    return floatToInteger(b, value, type, toUnsigned);
  if (isFloat(value) && getWidth(value) == type.getIntOrFloatBitWidth())
    value = ExtFOp::create(b, b.getF32Type(), value);
  return convertScalarToDtype(b, b.getLoc(), value, type, fromUnsigned);
}

Value spmd::convertTensor(ImplicitLocOpBuilder &b, Value tensor,
                          bool fromUnsigned, Type type, bool toUnsigned) {
  if (getElementTypeOrSelf(tensor) == type)
    return tensor;
  return buildElementwise(b, getShape(tensor), type, {tensor},
                          [&](ImplicitLocOpBuilder &at, ValueRange x) {
                            return convertScalar(at, x[0], fromUnsigned, type,
                                                 toUnsigned);
                          });
}

Value spmd::reducePrecision(ImplicitLocOpBuilder &b, Value value,
                            int64_t exponent, int64_t mantissa) {
  int64_t ownMantissa =
      cast<FloatType>(value.getType()).getFPMantissaWidth() - 1;
  Value result = value;
  if (int64_t dropped = ownMantissa - mantissa; dropped > 0) {
    Value bits = getBits(b, result);
    Value odd =
        AndIOp::create(b, ShRUIOp::create(b, bits, number(b, bits, dropped)),
                       number(b, bits, 1));
    Value half = number(b, bits, (int64_t(1) << (dropped - 1)) - 1);
    bits = AddIOp::create(b, bits, AddIOp::create(b, half, odd));
    bits = AndIOp::create(b, bits, number(b, bits, -(int64_t(1) << dropped)));
    result = BitcastOp::create(b, result.getType(), bits);
  }
  if (exponent < getWidth(result) - ownMantissa - 1) {
    int bias = (1 << (exponent - 1)) - 1;
    Value size = math::AbsFOp::create(b, result);
    size = choose(b, is(b, FloatIs::OGE, size, std::ldexp(1.0, bias + 1)),
                  real(b, size, INFINITY), size);
    size = choose(b, is(b, FloatIs::OLT, size, std::ldexp(1.0, 1 - bias)),
                  real(b, size, 0), size);
    result = math::CopySignOp::create(b, size, result);
  }
  return choose(b, isNaN(b, value), value, result);
}
