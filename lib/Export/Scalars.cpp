//===- Scalars.cpp - Ops of arith and math, on whole tensors --------------===//

#include "Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::arith;

static unsigned getWidth(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

/// The StableHLO op that has the operands and the meaning of `op`, if any.
static StringRef getCounterpart(Operation *op) {
  static const llvm::StringMap<StringRef> names = {
      {"absf", "abs"},
      {"absi", "abs"},
      {"acos", "chlo.acos"},
      {"acosh", "chlo.acosh"},
      {"addf", "add"},
      {"addi", "add"},
      {"andi", "and"},
      {"asin", "chlo.asin"},
      {"asinh", "chlo.asinh"},
      {"atan", "chlo.atan"},
      {"atan2", "atan2"},
      {"atanh", "chlo.atanh"},
      {"cbrt", "cbrt"},
      {"ceil", "ceil"},
      {"cos", "cosine"},
      {"cosh", "chlo.cosh"},
      {"ctlz", "count_leading_zeros"},
      {"ctpop", "popcnt"},
      {"divf", "divide"},
      {"divsi", "divide"},
      {"divui", "divide"},
      {"erf", "chlo.erf"},
      {"erfc", "chlo.erfc"},
      {"exp", "exponential"},
      {"expm1", "exponential_minus_one"},
      {"floor", "floor"},
      {"ipowi", "power"},
      {"log", "log"},
      {"log1p", "log_plus_one"},
      {"maximumf", "maximum"},
      {"maxsi", "maximum"},
      {"maxui", "maximum"},
      {"minimumf", "minimum"},
      {"minsi", "minimum"},
      {"minui", "minimum"},
      {"mulf", "multiply"},
      {"muli", "multiply"},
      {"negf", "negate"},
      {"ori", "or"},
      {"powf", "power"},
      {"remf", "remainder"},
      {"remsi", "remainder"},
      {"remui", "remainder"},
      {"round", "round_nearest_afz"},
      {"roundeven", "round_nearest_even"},
      {"rsqrt", "rsqrt"},
      {"select", "select"},
      {"shli", "shift_left"},
      {"shrsi", "shift_right_arithmetic"},
      {"shrui", "shift_right_logical"},
      {"sin", "sine"},
      {"sinh", "chlo.sinh"},
      {"sqrt", "sqrt"},
      {"subf", "subtract"},
      {"subi", "subtract"},
      {"tan", "tan"},
      {"tanh", "tanh"},
      {"xori", "xor"}};
  return names.lookup(op->getName().stripDialect());
}

static bool takesUnsigned(Operation *op) {
  if (auto compare = dyn_cast<CmpIOp>(op))
    return compare.getPredicate() >= CmpIPredicate::ult;
  return isa<CeilDivUIOp, DivUIOp, ExtUIOp, IndexCastUIOp, MaxUIOp, MinUIOp,
             RemUIOp, UIToFPOp>(op);
}

/// An integer in the type that gives it the meaning that `op` does. StableHLO
/// has the sign in the type, and its booleans are no numbers.
static Value interpret(HloBuilder &b, Operation *op, Value value) {
  if (isa<FloatType>(getElementTypeOrSelf(value)) ||
      isa<AndIOp, BitcastOp, OrIOp, SelectOp, XOrIOp>(op))
    return value;
  unsigned width = getWidth(value);
  if (takesUnsigned(op))
    return width == 1 && op->getNumOperands() == 1
               ? value
               : b.convert(value, b.getIntegerType(std::max(width, 8u), false));
  return width == 1 ? b.apply("negate", b.convert(value, b.getI8Type()))
                    : value;
}

static Value isNaN(HloBuilder &b, Value x) { return b.compare("NE", x, x); }

static Value compareFloats(HloBuilder &b, CmpFPredicate predicate, Value x,
                           Value y) {
  using enum CmpFPredicate;
  auto negate = [&](CmpFPredicate opposite) {
    return b.apply("not", compareFloats(b, opposite, x, y));
  };
  switch (predicate) {
  case AlwaysFalse:
  case AlwaysTrue:
    return b.integer(b.getI1Type(), predicate == AlwaysTrue);
  case ONE:
    return b.apply("or", {b.compare("LT", x, y), b.compare("GT", x, y)});
  case UNO:
    return x == y ? isNaN(b, x) : b.apply("or", {isNaN(b, x), isNaN(b, y)});
  case ORD:
    return negate(UNO);
  case UEQ:
    return negate(ONE);
  case UGT:
    return negate(OLE);
  case UGE:
    return negate(OLT);
  case ULT:
    return negate(OGE);
  case ULE:
    return negate(OGT);
  default:
    return b.compare(stringifyEnum(predicate).drop_front().upper(), x, y);
  }
}

/// A quotient that is rounded up if `direction` is 1, and down if it is -1.
static Value divideRounding(HloBuilder &b, ValueRange x, int direction) {
  Value quotient = b.apply("divide", x), rest = b.apply("remainder", x);
  Value isTruncatedAgainst =
      b.compare(direction > 0 ? "EQ" : "NE", b.compare("LT", rest, 0),
                b.compare("LT", x[1], 0));
  return b.select(
      b.apply("and", {b.compare("NE", rest, 0), isTruncatedAgainst}),
      b.apply("add", quotient, direction), quotient);
}

static Value copySign(HloBuilder &b, Value size, Value sign) {
  Value bits = b.bitcast(sign, b.getIntegerType(getWidth(sign)));
  size = b.apply("abs", size);
  return b.select(b.compare("LT", bits, 0), b.apply("negate", size), size);
}

/// The ops that take more than one of StableHLO's, or an attribute.
static Value expand(HloBuilder &b, Operation *op, ValueRange x, Type type) {
  auto logarithm = [&](double base) {
    return b.apply("divide", {b.apply("log", x), b.real(type, std::log(base))});
  };
  auto skipNaN = [&](StringRef name) {
    return b.select(isNaN(b, x[0]), x[1],
                    b.select(isNaN(b, x[1]), x[0], b.apply(name, x)));
  };
  auto isInfinite = [&](StringRef direction) {
    return b.compare(direction, b.apply("abs", x),
                     b.real(x[0].getType(), INFINITY));
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<ExtFOp, ExtSIOp, ExtUIOp, FPToSIOp, IndexCastOp, IndexCastUIOp,
            SIToFPOp, TruncFOp, TruncIOp, UIToFPOp>([&](auto) { return x[0]; })
      .Case([&](FPToUIOp) {
        unsigned width = std::max(type.getIntOrFloatBitWidth(), 8u);
        return b.convert(x[0], b.getIntegerType(width, /*isSigned=*/false));
      })
      .Case([&](BitcastOp) { return b.bitcast(x[0], type); })
      .Case([&](CmpFOp op) {
        return compareFloats(b, op.getPredicate(), x[0], x[1]);
      })
      .Case([&](CmpIOp op) {
        return b.compare(stringifyEnum(op.getPredicate()).take_back(2).upper(),
                         x[0], x[1]);
      })
      .Case<CeilDivSIOp, CeilDivUIOp>(
          [&](auto) { return divideRounding(b, x, 1); })
      .Case([&](FloorDivSIOp) { return divideRounding(b, x, -1); })
      .Case([&](MaxNumFOp) { return skipNaN("maximum"); })
      .Case([&](MinNumFOp) { return skipNaN("minimum"); })
      .Case([&](math::CopySignOp) { return copySign(b, x[0], x[1]); })
      .Case([&](math::CountTrailingZerosOp) {
        return b.apply("popcnt", b.apply("and", {b.apply("not", x),
                                                 b.apply("add", x[0], -1)}));
      })
      .Case([&](math::Exp2Op) {
        return b.apply("power", {b.real(type, 2), x[0]});
      })
      .Case([&](math::FmaOp) {
        return b.apply("add", {b.apply("multiply", x.drop_back()), x[2]});
      })
      .Case([&](math::FPowIOp) {
        return b.apply("power", {x[0], b.convert(x[1], type)});
      })
      .Case([&](math::IsFiniteOp) { return isInfinite("LT"); })
      .Case([&](math::IsInfOp) { return isInfinite("EQ"); })
      .Case([&](math::IsNaNOp) { return isNaN(b, x[0]); })
      .Case([&](math::Log2Op) { return logarithm(2); })
      .Case([&](math::Log10Op) { return logarithm(10); })
      .Case([&](math::TruncOp) {
        return b.select(b.compare("LT", x[0], 0), b.apply("ceil", x),
                        b.apply("floor", x));
      })
      .Default(Value());
}

Value spmd::exportScalarOp(HloBuilder &b, Operation *op, ValueRange operands) {
  if (!isa_and_nonnull<ArithDialect, math::MathDialect>(op->getDialect()) ||
      op->getNumResults() != 1)
    return {};
  Type type = getElementTypeOrSelf(b.convertType(op->getResult(0).getType()));
  Values x = llvm::map_to_vector(
      operands, [&](Value operand) { return interpret(b, op, operand); });
  StringRef name = getCounterpart(op);
  Value result = name.empty() ? expand(b, op, x, type) : b.apply(name, x);
  if (!result)
    return {};
  // A number is true in StableHLO unless it is zero, and in arith if it is odd.
  if (type.isInteger(1) && getWidth(result) != 1) {
    if (isa<FloatType>(getElementTypeOrSelf(result)))
      result = b.convert(result, b.getI8Type());
    result = b.apply("and", result, 1);
  }
  return b.convert(result, type);
}
