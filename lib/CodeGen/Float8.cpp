//===- Float8.cpp - Convert floats of 8 bits ------------------------------===//

#include "Float8.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::arith;

namespace {
/// A format, and arithmetic on its codes in i32.
struct Format {
  Format(ImplicitLocOpBuilder &b, FloatType type)
      : b(b), semantics(type.getFloatSemantics()),
        fractionBits(type.getFPMantissaWidth() - 1), dropped(23 - fractionBits),
        leastExponent(APFloat::semanticsMinExponent(semantics)),
        biasGap((126 + leastExponent) << fractionBits),
        overflow(
            APFloat::getLargest(semantics).bitcastToAPInt().getZExtValue() +
            1) {}

  Value number(int64_t value) { return buildNumber(b, b.getI32Type(), value); }
  Value powerOfTwo(int exponent) {
    return ConstantOp::create(b, b.getF32FloatAttr(std::ldexp(1.0f, exponent)));
  }
  template <typename OpT>
  Value apply(Value x, int64_t y) {
    return OpT::create(b, x, number(y));
  }
  Value ifUnder(Value x, int64_t bound, Value yes, Value no) {
    return SelectOp::create(
        b, CmpIOp::create(b, CmpIPredicate::ult, x, number(bound)), yes, no);
  }
  Value toBits(Value real) {
    return BitcastOp::create(b, b.getI32Type(), real);
  }
  Value toFloat(Value bits) {
    return BitcastOp::create(b, b.getF32Type(), bits);
  }

  ImplicitLocOpBuilder &b;
  const llvm::fltSemantics &semantics;
  int fractionBits, dropped, leastExponent, biasGap, overflow;
};
} // namespace

static constexpr int64_t kSign = 0x80, kNaN = 0x7f, kWideInfinity = 0x7f800000,
                         kWideNaN = 0x7fc00000;

Value spmd::emitFromFloat8(ImplicitLocOpBuilder &b, Value value) {
  Format f(b, cast<FloatType>(value.getType()));
  Value bits = ExtUIOp::create(b, b.getI32Type(),
                               BitcastOp::create(b, b.getI8Type(), value));
  Value code = f.apply<AndIOp>(bits, kSign - 1);
  Value steps = SIToFPOp::create(b, b.getF32Type(), code);
  Value subnormal = f.toBits(
      MulFOp::create(b, steps, f.powerOfTwo(f.leastExponent - f.fractionBits)));
  Value normal = f.apply<ShLIOp>(f.apply<AddIOp>(code, f.biasGap), f.dropped);
  Value special = f.number(kWideNaN);
  if (APFloat::semanticsHasInf(f.semantics))
    special = f.ifUnder(code, f.overflow + 1, f.number(kWideInfinity), special);
  Value size = f.ifUnder(code, 1 << f.fractionBits, subnormal,
                         f.ifUnder(code, f.overflow, normal, special));
  return f.toFloat(OrIOp::create(
      b, size, f.apply<ShLIOp>(f.apply<AndIOp>(bits, kSign), 24)));
}

Value spmd::emitToFloat8(ImplicitLocOpBuilder &b, Value value, FloatType type) {
  Format f(b, type);
  Value bits = f.toBits(value), size = f.apply<AndIOp>(bits, INT32_MAX);
  // In this sum the last place is one subnormal step, so the addition rounds.
  Value shift = f.powerOfTwo(f.leastExponent + f.dropped);
  Value subnormal = f.apply<AndIOp>(
      f.toBits(AddFOp::create(b, f.toFloat(size), shift)), kSign - 1);
  Value isOdd = f.apply<AndIOp>(f.apply<ShRUIOp>(size, f.dropped), 1);
  Value normal = f.apply<AddIOp>(AddIOp::create(b, size, isOdd),
                                 (1 << (f.dropped - 1)) - 1);
  normal = f.apply<SubIOp>(f.apply<ShRUIOp>(normal, f.dropped), f.biasGap);
  normal = f.apply<MinUIOp>(normal, f.overflow);
  Value code =
      f.ifUnder(size, (127 + f.leastExponent) << 23, subnormal,
                f.ifUnder(size, kWideInfinity + 1, normal, f.number(kNaN)));
  code = OrIOp::create(b, code,
                       f.apply<AndIOp>(f.apply<ShRUIOp>(bits, 24), kSign));
  return BitcastOp::create(b, type, TruncIOp::create(b, b.getI8Type(), code));
}
