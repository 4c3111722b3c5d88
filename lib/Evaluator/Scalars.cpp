//===- Scalars.cpp - Interpret scalar ops ---------------------------------===//

#include "Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringMap.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace mlir::spmd;

/// Rounds to a float of that many significant bits and that greatest exponent.
template <int Bits, int MaxExponent>
static double roundTo(double value) {
  if (!std::isfinite(value) || value == 0)
    return value;
  int last = std::max(std::ilogb(value), 1 - MaxExponent) - Bits + 1;
  double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last)), last);
  return std::abs(rounded) >= std::ldexp(2.0, MaxExponent)
             ? std::copysign(INFINITY, value)
             : rounded;
}

/// The format spends its last exponent on numbers, but for one NaN.
static double roundToE4M3(double value) {
  constexpr double kLargest = 448;
  double rounded =
      std::abs(value) < 1 ? roundTo<4, 7>(value) : roundTo<4, 8>(value);
  return std::abs(rounded) > kLargest ? NAN : rounded;
}

static unsigned getWidth(Type type) {
  type = getElementTypeOrSelf(type);
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

Narrower::Narrower(Type type, bool rounds) {
  if (type.isIntOrIndex())
    shift = 64 - getWidth(type);
  else if (rounds && type.isF32())
    round = [](double value) -> double { return float(value); };
  else if (rounds && !type.isF64())
    round = type.isF16()                ? roundTo<11, 15>
            : type.isBF16()             ? roundTo<8, 127>
            : isa<Float8E5M2Type>(type) ? roundTo<3, 15>
                                        : roundToE4M3;
}

Scalar Narrower::operator()(Scalar value) const {
  if (round)
    return {.f = round(value.f)};
  return {.i = int64_t(uint64_t(value.i) << shift) >> shift};
}

Scalar spmd::getScalar(Attribute attr) {
  if (auto number = dyn_cast<FloatAttr>(attr))
    return {.f = number.getValueAsDouble()};
  return {.i = cast<IntegerAttr>(attr).getValue().getSExtValue()};
}

static double getMaximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b))
    return NAN;
  return a == b ? (std::signbit(a) ? b : a) : std::max(a, b);
}

static ScalarFn getFloatFn(StringRef name) {
  using Unary = double (*)(double);
  using Binary = double (*)(double, double);
  static const llvm::StringMap<Unary> unary = {
      {"absf", fabs},
      {"acos", acos},
      {"acosh", acosh},
      {"asin", asin},
      {"asinh", asinh},
      {"atan", atan},
      {"atanh", atanh},
      {"cbrt", cbrt},
      {"ceil", ceil},
      {"cos", cos},
      {"cosh", cosh},
      {"erf", erf},
      {"erfc", erfc},
      {"exp", exp},
      {"exp2", exp2},
      {"expm1", expm1},
      {"floor", floor},
      {"log", log},
      {"log10", log10},
      {"log1p", log1p},
      {"log2", log2},
      {"round", round},
      {"sin", sin},
      {"sinh", sinh},
      {"sqrt", sqrt},
      {"tan", tan},
      {"tanh", tanh},
      {"trunc", trunc},
      {"roundeven", nearbyint},
      {"extf", [](double x) { return x; }},
      {"truncf", [](double x) { return x; }},
      {"negf", [](double x) { return -x; }},
      {"rsqrt", [](double x) { return 1 / sqrt(x); }}};
  static const llvm::StringMap<Binary> binary = {
      {"addf", [](double x, double y) { return x + y; }},
      {"subf", [](double x, double y) { return x - y; }},
      {"mulf", [](double x, double y) { return x * y; }},
      {"divf", [](double x, double y) { return x / y; }},
      {"maximumf", getMaximum},
      {"minimumf", [](double x, double y) { return -getMaximum(-x, -y); }},
      {"maxnumf", fmax},
      {"minnumf", fmin},
      {"remf", fmod},
      {"atan2", atan2},
      {"powf", pow},
      {"copysign", copysign}};
  if (Unary fn = unary.lookup(name))
    return [fn](Scalar x, Scalar, Scalar) { return Scalar{.f = fn(x.f)}; };
  if (Binary fn = binary.lookup(name))
    return
        [fn](Scalar x, Scalar y, Scalar) { return Scalar{.f = fn(x.f, y.f)}; };
  if (name == "fma")
    return [](Scalar x, Scalar y, Scalar z) {
      return Scalar{.f = fma(x.f, y.f, z.f)};
    };
  if (name == "fpowi")
    return
        [](Scalar x, Scalar y, Scalar) { return Scalar{.f = pow(x.f, y.i)}; };
  if (name == "isnan")
    return
        [](Scalar x, Scalar, Scalar) { return Scalar{.i = std::isnan(x.f)}; };
  if (name == "isinf")
    return
        [](Scalar x, Scalar, Scalar) { return Scalar{.i = std::isinf(x.f)}; };
  if (name == "isfinite")
    return [](Scalar x, Scalar, Scalar) {
      return Scalar{.i = std::isfinite(x.f)};
    };
  return nullptr;
}

/// Integer ops that are rare enough to go through `APInt`.
static ScalarFn getWideIntegerFn(StringRef name, unsigned width) {
  using Int = const APInt &;
  using Fn = APInt (*)(Int, Int);
  static const llvm::StringMap<Fn> all = {
      {"divsi", [](Int x, Int y) { return x.sdiv(y); }},
      {"divui", [](Int x, Int y) { return x.udiv(y); }},
      {"remsi", [](Int x, Int y) { return x.srem(y); }},
      {"remui", [](Int x, Int y) { return x.urem(y); }},
      {"floordivsi",
       [](Int x, Int y) {
         return llvm::APIntOps::RoundingSDiv(x, y, APInt::Rounding::DOWN);
       }},
      {"ceildivsi",
       [](Int x, Int y) {
         return llvm::APIntOps::RoundingSDiv(x, y, APInt::Rounding::UP);
       }},
      {"ceildivui",
       [](Int x, Int y) {
         return llvm::APIntOps::RoundingUDiv(x, y, APInt::Rounding::UP);
       }},
      {"shli", [](Int x, Int y) { return x.shl(y); }},
      {"shrsi", [](Int x, Int y) { return x.ashr(y); }},
      {"shrui", [](Int x, Int y) { return x.lshr(y); }},
      {"maxui", [](Int x, Int y) { return x.ugt(y) ? x : y; }},
      {"minui", [](Int x, Int y) { return x.ult(y) ? x : y; }},
      {"absi", [](Int x, Int) { return x.abs(); }},
      {"ctlz",
       [](Int x, Int) { return APInt(x.getBitWidth(), x.countl_zero()); }},
      {"cttz",
       [](Int x, Int) { return APInt(x.getBitWidth(), x.countr_zero()); }},
      {"ctpop",
       [](Int x, Int) { return APInt(x.getBitWidth(), x.popcount()); }}};
  Fn fn = all.lookup(name);
  if (!fn)
    return nullptr;
  bool divides = name.contains("div") || name.contains("rem");
  return [=](Scalar x, Scalar y, Scalar) {
    // Dividing by zero is undefined; it must only not trap.
    APInt divisor = APInt(64, divides && y.i == 0 ? 1 : y.i).zextOrTrunc(width);
    return Scalar{
        .i = fn(APInt(64, x.i).zextOrTrunc(width), divisor).getSExtValue()};
  };
}

static ScalarFn getIntegerFn(StringRef name, unsigned width) {
  using Bits = uint64_t;
  using Fn = Bits (*)(Bits, Bits);
  static const llvm::StringMap<Fn> all = {
      {"addi", [](Bits x, Bits y) { return x + y; }},
      {"subi", [](Bits x, Bits y) { return x - y; }},
      {"muli", [](Bits x, Bits y) { return x * y; }},
      {"andi", [](Bits x, Bits y) { return x & y; }},
      {"ori", [](Bits x, Bits y) { return x | y; }},
      {"xori", [](Bits x, Bits y) { return x ^ y; }},
      {"maxsi", [](Bits x, Bits y) { return int64_t(x) > int64_t(y) ? x : y; }},
      {"minsi", [](Bits x, Bits y) { return int64_t(x) < int64_t(y) ? x : y; }},
      {"extsi", [](Bits x, Bits) { return x; }},
      {"trunci", [](Bits x, Bits) { return x; }},
      {"index_cast", [](Bits x, Bits) { return x; }}};
  if (Fn fn = all.lookup(name))
    return [fn](Scalar x, Scalar y, Scalar) {
      return Scalar{.i = int64_t(fn(x.i, y.i))};
    };
  return getWideIntegerFn(name, width);
}

static ScalarFn getBitcastFn(Type from, Type to) {
  return [=](Scalar x, Scalar, Scalar) {
    APInt bits = APInt(64, x.i).zextOrTrunc(getWidth(from));
    bool losesInfo;
    if (auto type = dyn_cast<FloatType>(from)) {
      APFloat value(x.f);
      value.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                    &losesInfo);
      bits = value.bitcastToAPInt();
    }
    if (auto type = dyn_cast<FloatType>(to))
      return Scalar{
          .f = APFloat(type.getFloatSemantics(), bits).convertToDouble()};
    return Scalar{.i = bits.getSExtValue()};
  };
}

ScalarFn spmd::getScalarFn(Operation *op) {
  using namespace arith;
  StringRef dialect = op->getName().getDialectNamespace();
  if ((dialect != "arith" && dialect != "math") || op->getNumResults() != 1 ||
      op->getNumOperands() == 0)
    return nullptr;
  Type from = getElementTypeOrSelf(op->getOperand(0));
  unsigned width = getWidth(from);
  uint64_t mask = llvm::maskTrailingOnes<uint64_t>(width);
  if (isa<SelectOp>(op))
    return [](Scalar test, Scalar yes, Scalar no) { return test.i ? yes : no; };
  if (auto compare = dyn_cast<CmpFOp>(op))
    return [predicate = compare.getPredicate()](Scalar x, Scalar y, Scalar) {
      return Scalar{
          .i = applyCmpPredicate(predicate, APFloat(x.f), APFloat(y.f))};
    };
  // Extending by the sign keeps both the signed and the unsigned order.
  if (auto compare = dyn_cast<CmpIOp>(op))
    return [predicate = compare.getPredicate()](Scalar x, Scalar y, Scalar) {
      return Scalar{
          .i = applyCmpPredicate(predicate, APInt(64, x.i), APInt(64, y.i))};
    };
  if (isa<ExtUIOp, IndexCastUIOp>(op))
    return [mask](Scalar x, Scalar, Scalar) {
      return Scalar{.i = int64_t(x.i & mask)};
    };
  if (isa<SIToFPOp>(op))
    return [](Scalar x, Scalar, Scalar) { return Scalar{.f = double(x.i)}; };
  if (isa<UIToFPOp>(op))
    return [mask](Scalar x, Scalar, Scalar) {
      return Scalar{.f = double(x.i & mask)};
    };
  if (isa<FPToSIOp, FPToUIOp>(op))
    return [](Scalar x, Scalar, Scalar) {
      return Scalar{.i = std::abs(x.f) < 0x1p65 ? int64_t(__int128(x.f)) : 0};
    };
  if (isa<BitcastOp>(op))
    return getBitcastFn(from, getElementTypeOrSelf(op->getResult(0)));
  StringRef name = op->getName().stripDialect();
  return isa<FloatType>(from) ? getFloatFn(name) : getIntegerFn(name, width);
}
