//===- MathFunctions.cpp - Math that a CPU can vectorize ------------------===//

#include "MathFunctions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;

static Value buildReal(ImplicitLocOpBuilder &b, Type type, double value) {
  return ConstantOp::create(b, b.getFloatAttr(type, value));
}

/// Upstream's expansion takes a denormal for the least normal number.
static void scaleDenormals(math::LogOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value x = op.getOperand();
  auto real = [&](double value) { return buildReal(b, op.getType(), value); };
  Value isTiny = CmpFOp::create(b, CmpFPredicate::OLT, x, real(0x1p-126));
  op.setOperand(
      SelectOp::create(b, isTiny, MulFOp::create(b, x, real(0x1p24)), x));
  Value excess =
      SelectOp::create(b, isTiny, real(24 * llvm::numbers::ln2), real(0));
  b.setInsertionPointAfter(op);
  auto result = SubFOp::create(b, op, excess);
  op.getResult().replaceAllUsesExcept(result, result);
}

/// Upstream's expansion takes -0 to +0.
static void keepSign(math::ErfOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  b.setInsertionPointAfter(op);
  auto result = math::CopySignOp::create(b, op, op.getOperand());
  op.getResult().replaceAllUsesExcept(result, result);
}

/// Upstream's expansion is off by up to 40 units in the last place. This takes
/// off a multiple of pi/4, which leaves an angle whose series is short.
static void expandAtan(math::AtanOp op) {
  using llvm::numbers::pi, llvm::numbers::sqrt2;
  constexpr int kLastPower = 17;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto real = [&](double value) { return buildReal(b, op.getType(), value); };
  Value x = math::AbsFOp::create(b, op.getOperand()), one = real(1);
  Value isLow = CmpFOp::create(b, CmpFPredicate::OLT, x, real(sqrt2 - 1)),
        isHigh = CmpFOp::create(b, CmpFPredicate::OGT, x, real(sqrt2 + 1));
  auto choose = [&](Value low, Value middle, Value high) -> Value {
    return SelectOp::create(b, isLow, low,
                            SelectOp::create(b, isHigh, high, middle));
  };
  Value rise = choose(x, SubFOp::create(b, x, one), real(-1));
  Value slope =
      DivFOp::create(b, rise, choose(one, AddFOp::create(b, x, one), x));
  Value square = MulFOp::create(b, slope, slope), series = real(0);
  for (int power = kLastPower; power > 0; power -= 2)
    series =
        SubFOp::create(b, real(1.0 / power), MulFOp::create(b, square, series));
  Value base = choose(real(0), real(pi / 4), real(pi / 2));
  Value angle = AddFOp::create(b, base, MulFOp::create(b, slope, series));
  op.replaceAllUsesWith(
      math::CopySignOp::create(b, angle, op.getOperand()).getResult());
  op.erase();
}

/// In f64, the binary logarithm of an f32 that is not negative.
static Value buildWideLog2(ImplicitLocOpBuilder &b, Value x) {
  constexpr int kLastPower = 13, kFractionBits = 23;
  Type f32 = b.getF32Type(), f64 = b.getF64Type();
  auto real = [&](double value) { return buildReal(b, f64, value); };
  auto integer = [&](int32_t value) -> Value {
    return ConstantIntOp::create(b, value, 32);
  };
  Value isTiny =
      CmpFOp::create(b, CmpFPredicate::OLT, x, buildReal(b, f32, 0x1p-126));
  Value scaled = MulFOp::create(b, x, buildReal(b, f32, 0x1p24));
  Value bits = BitcastOp::create(b, b.getI32Type(),
                                 SelectOp::create(b, isTiny, scaled, x));

  // A fraction within a factor of sqrt(2) of 1 has a short series in atanh.
  Value least = integer(llvm::bit_cast<int32_t>(llvm::numbers::inv_sqrt2f)),
        shift = integer(kFractionBits);
  Value exponent = ShRSIOp::create(b, SubIOp::create(b, bits, least), shift);
  bits = SubIOp::create(b, bits, ShLIOp::create(b, exponent, shift));
  Value fraction =
      ExtFOp::create(b, f64, BitcastOp::create(b, f32, bits).getResult());
  Value one = real(1), below = SubFOp::create(b, fraction, one);
  Value ratio = DivFOp::create(b, below, AddFOp::create(b, fraction, one));
  Value square = MulFOp::create(b, ratio, ratio);
  auto getFactor = [&](int power) {
    return real(2 * llvm::numbers::log2e / power);
  };
  Value series = getFactor(kLastPower);
  for (int power = kLastPower - 2; power > 0; power -= 2)
    series =
        AddFOp::create(b, MulFOp::create(b, square, series), getFactor(power));
  exponent = SubIOp::create(
      b, exponent, SelectOp::create(b, isTiny, integer(24), integer(0)));
  Value whole = SIToFPOp::create(b, f64, exponent);
  Value log = AddFOp::create(b, whole, MulFOp::create(b, ratio, series));

  Value wide = ExtFOp::create(b, f64, x);
  Value isFinite = CmpFOp::create(b, CmpFPredicate::OLT, wide, real(INFINITY)),
        isZero = CmpFOp::create(b, CmpFPredicate::OEQ, wide, real(0));
  log = SelectOp::create(b, isFinite, log, wide);
  return SelectOp::create(b, isZero, real(-INFINITY), log);
}

/// In f32, 2 to the power of an f64.
static Value buildNarrowExp2(ImplicitLocOpBuilder &b, Value x) {
  constexpr int kLastPower = 9, kFractionBits = 52, kBias = 1023;
  constexpr double kBeyondF32 = 200;
  Type f64 = b.getF64Type();
  auto real = [&](double value) { return buildReal(b, f64, value); };
  for (auto [isPast, limit] : {std::pair(CmpFPredicate::OGT, real(kBeyondF32)),
                               {CmpFPredicate::OLT, real(-kBeyondF32)}})
    x = SelectOp::create(b, CmpFOp::create(b, isPast, x, limit), limit, x);

  // The sum rounds to an integer, and leaves an exponent in its lowest bits.
  Value offset = real(0x1p52 + kBias), sum = AddFOp::create(b, x, offset);
  Value rest = SubFOp::create(b, x, SubFOp::create(b, sum, offset));
  Value bits = BitcastOp::create(b, b.getI64Type(), sum);
  bits = ShLIOp::create(b, bits, ConstantIntOp::create(b, kFractionBits, 64));
  auto getFactor = [&](int power) {
    return real(std::pow(llvm::numbers::ln2, power) / std::tgamma(power + 1));
  };
  Value series = getFactor(kLastPower);
  for (int power = kLastPower - 1; power >= 0; --power)
    series =
        AddFOp::create(b, MulFOp::create(b, rest, series), getFactor(power));
  Value result = MulFOp::create(b, series, BitcastOp::create(b, f64, bits));
  return TruncFOp::create(b, b.getF32Type(), result);
}

/// The exponent magnifies the error of the logarithm, so both are held in f64.
static void expandPower(math::PowFOp op) {
  Value x = op.getLhs(), y = op.getRhs();
  // LLVM turns these into one instruction or none.
  if (APFloat known(0.0F);
      matchPattern(y, m_ConstantFloat(&known)) &&
      llvm::is_contained({-1.0, 0.0, 0.5, 1.0, 2.0}, known.convertToDouble()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto real = [&](double value) { return buildReal(b, op.getType(), value); };
  auto isEqual = [&](Value lhs, Value rhs) -> Value {
    return CmpFOp::create(b, CmpFPredicate::OEQ, lhs, rhs);
  };
  auto isInteger = [&](Value value) {
    return isEqual(value, math::FloorOp::create(b, value));
  };
  Value magnitude = math::AbsFOp::create(b, x), one = real(1);
  Value log = buildWideLog2(b, magnitude);
  Value result = buildNarrowExp2(
      b, MulFOp::create(b, log, ExtFOp::create(b, b.getF64Type(), y)));
  result = SelectOp::create(b, isEqual(magnitude, one), one, result);
  result = SelectOp::create(b, isEqual(y, real(0)), one, result);

  Value ofOdd = math::CopySignOp::create(b, result, x);
  Value ofInteger = SelectOp::create(
      b, isInteger(MulFOp::create(b, y, real(0.5))), result, ofOdd);
  Value isNegative = CmpFOp::create(b, CmpFPredicate::OLT, x, real(0));
  Value isComplex = AndIOp::create(
      b, isNegative, CmpFOp::create(b, CmpFPredicate::OGT, x, real(-INFINITY)));
  Value ofFraction = SelectOp::create(b, isComplex, real(NAN), result);
  op.replaceAllUsesWith(
      SelectOp::create(b, isInteger(y), ofInteger, ofFraction).getResult());
  op.erase();
}

void spmd::prepareCpuMath(ModuleOp module) {
  module.walk([](Operation *op) {
    if (auto log = dyn_cast<math::LogOp>(op); log && log.getType().isF32())
      scaleDenormals(log);
    else if (auto erf = dyn_cast<math::ErfOp>(op))
      keepSign(erf);
    else if (auto atan = dyn_cast<math::AtanOp>(op);
             atan && atan.getType().isF32())
      expandAtan(atan);
    else if (auto power = dyn_cast<math::PowFOp>(op);
             power && power.getType().isF32())
      expandPower(power);
  });
}
