//===- ElementwiseOps.cpp - Convert elementwise ops -----------------------===//

#include "Importer.h"
#include "ScalarBuilders.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::arith;
using namespace mlir::spmd::scalar;

template <typename OpT>
static Value unary(Scalars x) {
  return OpT::create(x.b, x[0]);
}

/// Picks the op for floats, signed integers, unsigned ones or booleans.
template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp,
          typename BoolOp = UnsignedOp>
static Value binary(Scalars x) {
  if (isFloat(x[0]))
    return FloatOp::create(x.b, x[0], x[1]);
  if (getWidth(x[0]) == 1)
    return BoolOp::create(x.b, x[0], x[1]);
  if (x.isUnsigned)
    return UnsignedOp::create(x.b, x[0], x[1]);
  return SignedOp::create(x.b, x[0], x[1]);
}

static constexpr auto maximum = binary<MaximumFOp, MaxSIOp, MaxUIOp, OrIOp>;
static constexpr auto minimum = binary<MinimumFOp, MinSIOp, MinUIOp, AndIOp>;
static constexpr auto multiply = binary<MulFOp, MulIOp, MulIOp, AndIOp>;

static Value apply(Value (*op)(Scalars), Scalars x, Value lhs, Value rhs) {
  Value operands[] = {lhs, rhs};
  x.values = operands;
  return op(x);
}

/// As XLA has it: x / 0 is -1, x % 0 is x, and the least integer / -1 is
/// itself.
template <bool IsRemainder>
static Value divide(Scalars x) {
  auto op = IsRemainder ? binary<RemFOp, RemSIOp, RemUIOp>
                        : binary<DivFOp, DivSIOp, DivUIOp>;
  if (isFloat(x[0]))
    return op(x);
  ImplicitLocOpBuilder &b = x.b;
  Value byZero = is(b, IntIs::eq, x[1], 0), undefined = byZero;
  if (!x.isUnsigned) {
    Value least = integer(b, APInt::getSignedMinValue(getWidth(x[0])));
    undefined = OrIOp::create(
        b, byZero,
        AndIOp::create(b, CmpIOp::create(b, IntIs::eq, x[0], least),
                       is(b, IntIs::eq, x[1], -1)));
  }
  Value result =
      apply(op, x, x[0], choose(b, undefined, number(b, x[1], 1), x[1]));
  return choose(b, byZero, IsRemainder ? x[0] : number(b, x[0], -1), result);
}

static Value power(Scalars x) {
  ImplicitLocOpBuilder &b = x.b;
  if (isFloat(x[0]))
    return math::PowFOp::create(b, x[0], x[1]);
  Value one = number(b, x[0], 1), result = one, square = x[0];
  for (unsigned bit : llvm::seq(getWidth(x[0]))) {
    Value mask = integer(b, APInt::getOneBitSet(getWidth(x[0]), bit));
    Value isSet = is(b, IntIs::ne, AndIOp::create(b, x[1], mask), 0);
    result = choose(b, isSet, MulIOp::create(b, result, square), result);
    square = MulIOp::create(b, square, square);
  }
  if (x.isUnsigned)
    return result;
  // A negative power of anything but 1 and -1 rounds to zero.
  Value vanishes =
      AndIOp::create(b, is(b, IntIs::slt, x[1], 0),
                     is(b, IntIs::ne, math::AbsIOp::create(b, x[0]), 1));
  return choose(b, vanishes, number(b, x[0], 0), result);
}

/// The high half of a product, from half-words since no type is wider than i64.
static Value multiplyHigh(Scalars x) {
  ImplicitLocOpBuilder &b = x.b;
  unsigned width = getWidth(x[0]);
  Value half = number(b, x[0], width / 2);
  Value mask = integer(b, APInt::getLowBitsSet(width, width / 2));
  auto low = [&](Value word) -> Value { return AndIOp::create(b, word, mask); };
  auto high = [&](Value word) -> Value {
    if (x.isUnsigned)
      return ShRUIOp::create(b, word, half);
    return ShRSIOp::create(b, word, half);
  };
  auto addProduct = [&](Value sum, Value p, Value q) -> Value {
    return AddIOp::create(b, sum, MulIOp::create(b, p, q));
  };
  Value low0 = low(x[0]), low1 = low(x[1]);
  Value high0 = high(x[0]), high1 = high(x[1]);
  Value carry = ShRUIOp::create(b, MulIOp::create(b, low0, low1), half);
  Value first = addProduct(carry, high0, low1);
  Value second = high(addProduct(low(first), low0, high1));
  return addProduct(AddIOp::create(b, high(first), second), high0, high1);
}

/// A shift by the width or more moves every bit out.
template <typename OpT>
static Value shift(Scalars x) {
  ImplicitLocOpBuilder &b = x.b;
  unsigned width = getWidth(x[0]);
  Value shifted = OpT::create(
      b, x[0], MinUIOp::create(b, x[1], number(b, x[1], width - 1)));
  if (std::is_same_v<OpT, ShRSIOp>)
    return shifted;
  return choose(b, is(b, IntIs::ult, x[1], width), shifted, number(b, x[0], 0));
}

static Value sign(Scalars x) {
  ImplicitLocOpBuilder &b = x.b;
  Value one = number(b, x[0], 1);
  if (isFloat(x[0]))
    return choose(b, is(b, FloatIs::UEQ, x[0], 0), x[0],
                  math::CopySignOp::create(b, one, x[0]));
  Value atMostOne = apply(minimum, x, x[0], one);
  return x.isUnsigned ? atMostOne
                      : apply(maximum, x, atMostOne, number(b, x[0], -1));
}

static Value compare(Scalars x) {
  auto getWord = [&](StringRef name) {
    auto word = dyn_cast_or_null<StringAttr>(x.source.getAttr(name));
    return word ? word.getValue() : "";
  };
  struct Direction {
    StringRef name;
    FloatIs onFloats;
    IntIs onSigned, onUnsigned;
  };
  static constexpr Direction directions[] = {
      {"EQ", FloatIs::OEQ, IntIs::eq, IntIs::eq},
      {"NE", FloatIs::UNE, IntIs::ne, IntIs::ne},
      {"LT", FloatIs::OLT, IntIs::slt, IntIs::ult},
      {"LE", FloatIs::OLE, IntIs::sle, IntIs::ule},
      {"GT", FloatIs::OGT, IntIs::sgt, IntIs::ugt},
      {"GE", FloatIs::OGE, IntIs::sge, IntIs::uge}};
  for (const Direction &direction : directions) {
    if (direction.name != getWord("comparison_direction"))
      continue;
    if (!isFloat(x[0]))
      return CmpIOp::create(
          x.b, x.isUnsigned ? direction.onUnsigned : direction.onSigned, x[0],
          x[1]);
    if (getWord("compare_type") != "TOTALORDER")
      return CmpFOp::create(x.b, direction.onFloats, x[0], x[1]);
    Value lhs = buildTotalOrderKey(x.b, x[0]);
    return CmpIOp::create(x.b, direction.onSigned, lhs,
                          buildTotalOrderKey(x.b, x[1]));
  }
  x.source.expect(false, "a direction: EQ, NE, LT, LE, GT or GE");
  return {};
}

static Value bitcast(Scalars x) {
  if (!x.source.expect(getWidth(x[0]) == x.type.getIntOrFloatBitWidth(),
                       "types of the same width"))
    return {};
  return x.b.createOrFold<BitcastOp>(x.type, x[0]);
}

static Value convertReducePrecision(Scalars x) {
  int64_t exponent = x.source.getInt("exponent_bits", 1, INT32_MAX);
  return reducePrecision(x.b, x[0], exponent,
                         x.source.getInt("mantissa_bits", 0, INT32_MAX));
}

static Value nextAfter(Scalars x) {
  ImplicitLocOpBuilder &b = x.b;
  Value bits = getBits(b, x[0]);
  Value grows =
      CmpIOp::create(b, IntIs::eq, CmpFOp::create(b, FloatIs::OLT, x[0], x[1]),
                     is(b, FloatIs::OGT, x[0], 0));
  bits = AddIOp::create(
      b, bits, choose(b, grows, number(b, bits, 1), number(b, bits, -1)));
  Value least = BitcastOp::create(b, x[0].getType(), number(b, bits, 1));
  Value next = choose(b, is(b, FloatIs::OEQ, x[0], 0),
                      math::CopySignOp::create(b, least, x[1]),
                      BitcastOp::create(b, x[0].getType(), bits));
  next = choose(b, CmpFOp::create(b, FloatIs::OEQ, x[0], x[1]), x[1], next);
  return choose(b, CmpFOp::create(b, FloatIs::UNO, x[0], x[1]),
                real(b, next, NAN), next);
}

static Value logistic(Scalars x) {
  ImplicitLocOpBuilder &b = x.b;
  Value one = real(b, x[0], 1);
  Value decay = math::ExpOp::create(b, NegFOp::create(b, x[0]));
  return DivFOp::create(b, one, AddFOp::create(b, one, decay));
}

static Value negate(Scalars x) {
  if (isFloat(x[0]))
    return NegFOp::create(x.b, x[0]);
  return SubIOp::create(x.b, number(x.b, x[0], 0), x[0]);
}

static Value absolute(Scalars x) {
  if (isFloat(x[0]))
    return unary<math::AbsFOp>(x);
  return x.isUnsigned ? x[0] : unary<math::AbsIOp>(x);
}

static Value convert(Scalars x) {
  return convertScalar(x.b, x[0], x.isUnsigned, x.type,
                       isUnsigned(x.source.op->getResult(0)));
}

static Value clamp(Scalars x) {
  return apply(minimum, x, apply(maximum, x, x[1], x[0]), x[2]);
}

static Value invert(Scalars x) {
  return XOrIOp::create(x.b, x[0], number(x.b, x[0], -1));
}

static Value isFinite(Scalars x) {
  return is(x.b, FloatIs::OLT, absolute(x), INFINITY);
}

static Value isInfinite(Scalars x) {
  return is(x.b, FloatIs::OEQ, absolute(x), INFINITY);
}
template <int Sign>
static Value isInfinity(Scalars x) {
  return is(x.b, FloatIs::OEQ, x[0], Sign * INFINITY);
}
static Value multiplyAdd(Scalars x) {
  return math::FmaOp::create(x.b, x[0], x[1], x[2]);
}
static Value select(Scalars x) { return choose(x.b, x[0], x[1], x[2]); }
static Value square(Scalars x) { return apply(multiply, x, x[0], x[0]); }

const llvm::StringMap<ScalarConverter> &spmd::getScalarConverters() {
  using enum ScalarConverter::Kinds;
  static const llvm::StringMap<ScalarConverter> converters = {
      {"stablehlo.abs", {1, Number, absolute}},
      {"stablehlo.add", {2, Any, binary<AddFOp, AddIOp, AddIOp, OrIOp>}},
      {"stablehlo.and", {2, Bool | Integer, binary<AndIOp, AndIOp>}},
      {"stablehlo.atan2", {2, Float, binary<math::Atan2Op, math::Atan2Op>}},
      {"stablehlo.bitcast_convert", {1, Any, bitcast}},
      {"stablehlo.cbrt", {1, Float, unary<math::CbrtOp>}},
      {"stablehlo.ceil", {1, Float, unary<math::CeilOp>}},
      {"stablehlo.clamp", {3, Any, ::clamp}},
      {"stablehlo.compare", {2, Any, compare}},
      {"stablehlo.convert", {1, Any, convert}},
      {"stablehlo.cosine", {1, Float, unary<math::CosOp>}},
      {"stablehlo.count_leading_zeros",
       {1, Integer, unary<math::CountLeadingZerosOp>}},
      {"stablehlo.divide", {2, Number, divide<false>}},
      {"stablehlo.exp2", {1, Float, unary<math::Exp2Op>}},
      {"stablehlo.exponential", {1, Float, unary<math::ExpOp>}},
      {"stablehlo.exponential_minus_one", {1, Float, unary<math::ExpM1Op>}},
      {"stablehlo.floor", {1, Float, unary<math::FloorOp>}},
      {"stablehlo.fma", {3, Float, multiplyAdd}},
      {"stablehlo.is_finite", {1, Float, isFinite}},
      {"stablehlo.log", {1, Float, unary<math::LogOp>}},
      {"stablehlo.log2", {1, Float, unary<math::Log2Op>}},
      {"stablehlo.log_plus_one", {1, Float, unary<math::Log1pOp>}},
      {"stablehlo.logistic", {1, Float, logistic}},
      {"stablehlo.maximum", {2, Any, ::maximum}},
      {"stablehlo.minimum", {2, Any, ::minimum}},
      {"stablehlo.multiply", {2, Any, multiply}},
      {"stablehlo.negate", {1, Number, negate}},
      {"stablehlo.not", {1, Bool | Integer, invert}},
      {"stablehlo.or", {2, Bool | Integer, binary<OrIOp, OrIOp>}},
      {"stablehlo.popcnt", {1, Integer, unary<math::CtPopOp>}},
      {"stablehlo.power", {2, Number, power}},
      {"stablehlo.reduce_precision", {1, Float, convertReducePrecision}},
      {"stablehlo.remainder", {2, Number, divide<true>}},
      {"stablehlo.round_nearest_afz", {1, Float, unary<math::RoundOp>}},
      {"stablehlo.round_nearest_even", {1, Float, unary<math::RoundEvenOp>}},
      {"stablehlo.rsqrt", {1, Float, unary<math::RsqrtOp>}},
      {"stablehlo.select", {3, Any, static_cast<Value (*)(Scalars)>(select)}},
      {"stablehlo.shift_left", {2, Integer, shift<ShLIOp>}},
      {"stablehlo.shift_right_arithmetic", {2, Integer, shift<ShRSIOp>}},
      {"stablehlo.shift_right_logical", {2, Integer, shift<ShRUIOp>}},
      {"stablehlo.sign", {1, Number, sign}},
      {"stablehlo.sine", {1, Float, unary<math::SinOp>}},
      {"stablehlo.sqrt", {1, Float, unary<math::SqrtOp>}},
      {"stablehlo.subtract", {2, Number, binary<SubFOp, SubIOp>}},
      {"stablehlo.tan", {1, Float, unary<math::TanOp>}},
      {"stablehlo.tanh", {1, Float, unary<math::TanhOp>}},
      {"stablehlo.xor", {2, Bool | Integer, binary<XOrIOp, XOrIOp>}},
      {"chlo.acos", {1, Float, unary<math::AcosOp>}},
      {"chlo.acosh", {1, Float, unary<math::AcoshOp>}},
      {"chlo.asin", {1, Float, unary<math::AsinOp>}},
      {"chlo.asinh", {1, Float, unary<math::AsinhOp>}},
      {"chlo.atan", {1, Float, unary<math::AtanOp>}},
      {"chlo.atanh", {1, Float, unary<math::AtanhOp>}},
      {"chlo.cosh", {1, Float, unary<math::CoshOp>}},
      {"chlo.digamma", {1, Float, convertDigamma}},
      {"chlo.erf", {1, Float, unary<math::ErfOp>}},
      {"chlo.erf_inv", {1, Float, convertInverseErf}},
      {"chlo.erfc", {1, Float, unary<math::ErfcOp>}},
      {"chlo.is_inf", {1, Float, isInfinite}},
      {"chlo.is_neg_inf", {1, Float, isInfinity<-1>}},
      {"chlo.is_pos_inf", {1, Float, isInfinity<1>}},
      {"chlo.lgamma", {1, Float, convertLogGamma}},
      {"chlo.mulhi", {2, Integer, multiplyHigh}},
      {"chlo.next_after", {2, Float, nextAfter}},
      {"chlo.sinh", {1, Float, unary<math::SinhOp>}},
      {"chlo.square", {1, Number, square}},
      {"chlo.tan", {1, Float, unary<math::TanOp>}},
  };
  return converters;
}
