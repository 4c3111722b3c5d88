//===- FloatInstructions.cpp - Arithmetic on floats -----------------------===//
//
// Sixteen-bit floats are computed as doubles and then rounded. Approximate
// instructions give the host library's answer, which is within their bounds.
//
//===----------------------------------------------------------------------===//

#include "core/Floats.h"
#include "ptx/Emitter.h"

#include <cfenv>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

using Values = ArrayRef<Value *>;
using Formula = function_ref<Value *(Values)>;

static Value *getConstant(Value *like, double value) {
  return ConstantFP::get(like->getType(), value);
}

/// Turns a subnormal value of `type` to a zero of the same sign.
static Value *flush(Emitter &e, Value *value, DataType type) {
  double least = type.bits == 64 ? 0x1p-1022
                 : type.kind == DataType::Float && type.isNarrowFloat()
                     ? 0x1p-14
                     : 0x1p-126;
  Value *isTiny =
      e.CreateFCmpOLT(e.CreateUnaryIntrinsic(Intrinsic::fabs, value),
                      getConstant(value, least));
  return e.CreateSelect(isTiny, e.CreateFMul(value, getConstant(value, 0)),
                        value);
}

/// Reads one lane of an operand.
static Value *readFloat(Emitter &e, unsigned index, unsigned lane,
                        bool flushes) {
  Value *value = e.in(index);
  if (e.type.isNarrowFloat())
    value =
        e.callHost(e.type.kind == DataType::Float ? Half::widen : BFloat::widen,
                   lane ? e.CreateLShr(value, 16) : value);
  return flushes ? flush(e, value, e.type) : value;
}

/// Writes a result of `type`, whose lanes `getLane` computes.
static void writeFloat(Emitter &e, DataType type, bool flushes,
                       function_ref<Value *(unsigned)> getLane) {
  bool saturates = e.take("sat");
  Value *result = nullptr;
  for (unsigned lane = 0; lane < type.lanes; ++lane) {
    Value *value = getLane(lane);
    if (flushes)
      value = flush(e, value, type);
    if (saturates) {
      Value *zero = getConstant(value, 0), *one = getConstant(value, 1);
      value = e.CreateSelect(e.CreateFCmpOGT(value, zero), value, zero);
      value = e.CreateSelect(e.CreateFCmpOLT(value, one), value, one);
    }
    if (type.isNarrowFloat())
      value = e.callHost(
          type.kind == DataType::Float ? Half::narrow : BFloat::narrow, value);
    result = lane ? e.CreateOr(result, e.CreateShl(value, 16)) : value;
  }
  e.write(e.getOperand(0), result);
}

static int takeRounding(Emitter &e, DataType result) {
  StringRef mode = e.takeOneOf({"rn", "rz", "rm", "rp", "approx", "full"});
  int rounding = mode == "rz"   ? FE_TOWARDZERO
                 : mode == "rm" ? FE_DOWNWARD
                 : mode == "rp" ? FE_UPWARD
                                : FE_TONEAREST;
  if (rounding != FE_TONEAREST && result.isNarrowFloat())
    e.fail("16-bit floats can only be rounded to nearest");
  return rounding;
}

static Value *computeRounded(Emitter &e, int rounding, Values operands,
                             Formula formula) {
  if (rounding == FE_TONEAREST)
    return formula(operands);
  // Passing through volatile memory keeps the arithmetic between the calls.
  Value *slot = e.getFrameSlot(e.translator.allocate(Region::Frame, 8, 8));
  auto pin = [&](Value *value) -> Value * {
    e.CreateStore(value, slot, /*isVolatile=*/true);
    return e.CreateLoad(value->getType(), slot, /*isVolatile=*/true);
  };
  e.callHost(std::fesetround, e.getInt32(rounding));
  Value *result = pin(formula(to_vector(map_range(operands, pin))));
  e.callHost(std::fesetround, e.getInt32(FE_TONEAREST));
  return result;
}

/// Applies `formula` to each lane of the operands, as the modifiers ask.
static void emitLanes(Emitter &e, unsigned numOperands, Formula formula) {
  if (e.statement->operands.size() > numOperands + 1)
    e.fail("too many operands");
  bool flushes = e.take("ftz");
  int rounding = takeRounding(e, e.type);
  writeFloat(e, e.type, flushes, [&](unsigned lane) {
    SmallVector<Value *> operands;
    for (unsigned index = 1; index <= numOperands; ++index)
      operands.push_back(readFloat(e, index, lane, flushes));
    return computeRounded(e, rounding, operands, formula);
  });
}

template <Instruction::BinaryOps Op>
static void emitBinary(Emitter &e) {
  emitLanes(e, 2, [&](Values x) { return e.CreateBinOp(Op, x[0], x[1]); });
}

template <Intrinsic::ID Id, unsigned NumOperands>
static void emitIntrinsic(Emitter &e) {
  emitLanes(e, NumOperands, [&](Values x) {
    return e.CreateIntrinsic(Id, {x[0]->getType()}, x);
  });
}

static Value *callInDouble(Emitter &e, Value *value, double (*host)(double)) {
  return e.CreateFPCast(
      e.callHost(host, e.CreateFPCast(value, e.getDoubleTy())),
      value->getType());
}

static void emitApproximation(Emitter &e, double (*host)(double)) {
  emitLanes(e, 1, [&](Values x) { return callInDouble(e, x[0], host); });
}

/// Puts -0 below +0. A NaN wins if `keepsNan`, and otherwise loses.
template <typename T>
static T pickExtremum(T a, T b, uint32_t isMax, uint32_t keepsNan) {
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) == bool(keepsNan) ? a : b;
  bool isLess = a == b ? std::signbit(a) : a < b;
  return isLess == bool(isMax) ? b : a;
}

template <bool IsMax>
static void emitExtremum(Emitter &e) {
  Value *keepsNan = e.getInt32(e.take("NaN"));
  emitLanes(e, 2, [&](Values x) {
    Value *operands[] = {x[0], x[1], e.getInt32(IsMax), keepsNan};
    return x[0]->getType()->isFloatTy()
               ? e.callHost(pickExtremum<float>, operands)
               : e.callHost(pickExtremum<double>, operands);
  });
}

static void emitCompare(Emitter &e) {
  // In the order of LLVM's predicates.
  constexpr StringRef names[] = {"eq",  "gt",  "ge",  "lt",  "le",
                                 "ne",  "num", "nan", "equ", "gtu",
                                 "geu", "ltu", "leu", "neu"};
  const StringRef *name = find(names, e.takeOneOf(names));
  ArrayRef<Operand> results = e.getOperand(0);
  if (e.getOperand(0).kind == Operand::List)
    results = e.getOperand(0).elements;
  if (name == std::end(names) || results.size() != e.type.lanes)
    return e.fail("expected a comparison, and a predicate for each lane");
  auto predicate = CmpInst::Predicate(CmpInst::FCMP_OEQ + (name - names));
  bool flushes = e.take("ftz");
  for (auto [lane, result] : enumerate(results))
    e.write(result, e.CreateFCmp(predicate, readFloat(e, 1, lane, flushes),
                                 readFloat(e, 2, lane, flushes)));
}

static void emitTest(Emitter &e) {
  constexpr std::pair<StringRef, FPClassTest> classes[] = {
      {"finite", fcFinite},          {"infinite", fcInf},
      {"notanumber", fcNan},         {"number", fcFinite | fcInf},
      {"normal", fcNormal | fcZero}, {"subnormal", fcSubnormal}};
  for (auto [name, test] : classes)
    if (e.take(name))
      return e.out(e.createIsFPClass(e.in(1), test));
  e.fail("unknown test");
}

static Value *roundToInteger(Emitter &e, Value *value) {
  constexpr std::pair<StringRef, Intrinsic::ID> modes[] = {
      {"rni", Intrinsic::roundeven},
      {"rzi", Intrinsic::trunc},
      {"rmi", Intrinsic::floor},
      {"rpi", Intrinsic::ceil}};
  for (auto [name, id] : modes)
    if (e.take(name))
      return e.CreateUnaryIntrinsic(id, value);
  return value;
}

static void emitConvertToInteger(Emitter &e, DataType to) {
  // The conversion saturates whether or not it says so.
  e.take("sat");
  Value *value = roundToInteger(e, readFloat(e, 1, 0, e.take("ftz")));
  Value *result = e.CreateIntrinsic(to.isSigned() ? Intrinsic::fptosi_sat
                                                  : Intrinsic::fptoui_sat,
                                    {e.getType(to), value->getType()}, value);
  // NaN gives 0, unless either side has 64 bits.
  if (to.bits == 64 || e.type.bits == 64)
    result = e.CreateSelect(e.CreateFCmpUNO(value, value),
                            e.getInt(APInt::getSignMask(to.bits)), result);
  e.write(e.getOperand(0), result, to.isSigned());
}

static void emitConvert(Emitter &e) {
  if (e.types.size() != 2)
    return e.fail("expected two types");
  DataType from = e.type, to = e.types.front();
  if (!to.isFloat())
    return emitConvertToInteger(e, to);

  bool flushes = e.take("ftz");
  int rounding = takeRounding(e, to);
  Type *result = to.isNarrowFloat() ? e.getDoubleTy() : e.getType(to);
  // Here `.ftz` touches only f32.
  auto isF32 = [](DataType type) { return type.bits == 32 && type.lanes == 1; };
  writeFloat(e, to, flushes && isF32(to), [&](unsigned lane) {
    // The first source goes to the upper lane.
    unsigned index = to.lanes - lane;
    Value *value =
        from.isFloat()
            ? roundToInteger(e, readFloat(e, index, 0, flushes && isF32(from)))
            : e.in(index);
    return computeRounded(e, rounding, value, [&](Values x) {
      return from.isFloat()    ? e.CreateFPCast(x[0], result)
             : from.isSigned() ? e.CreateSIToFP(x[0], result)
                               : e.CreateUIToFP(x[0], result);
    });
  });
}

Handlers ptx::getFloatHandlers() {
  static constexpr Handlers::value_type handlers[] = {
      {"abs", emitIntrinsic<Intrinsic::fabs, 1>},
      {"add", emitBinary<Instruction::FAdd>},
      {"copysign",
       [](Emitter &e) { e.out(e.CreateCopySign(e.in(2), e.in(1))); }},
      {"cos", [](Emitter &e) { emitApproximation(e, std::cos); }},
      {"cvt", emitConvert},
      {"div", emitBinary<Instruction::FDiv>},
      {"ex2", [](Emitter &e) { emitApproximation(e, std::exp2); }},
      {"fma", emitIntrinsic<Intrinsic::fma, 3>},
      {"lg2", [](Emitter &e) { emitApproximation(e, std::log2); }},
      {"mad", emitIntrinsic<Intrinsic::fma, 3>},
      {"max", emitExtremum<true>},
      {"min", emitExtremum<false>},
      {"mul", emitBinary<Instruction::FMul>},
      {"neg",
       [](Emitter &e) {
         emitLanes(e, 1, [&](Values x) { return e.CreateFNeg(x[0]); });
       }},
      {"rcp",
       [](Emitter &e) {
         emitLanes(e, 1, [&](Values x) {
           return e.CreateFDiv(getConstant(x[0], 1), x[0]);
         });
       }},
      {"rsqrt",
       [](Emitter &e) {
         emitApproximation(e, [](double x) { return 1 / std::sqrt(x); });
       }},
      {"setp", emitCompare},
      {"sin", [](Emitter &e) { emitApproximation(e, std::sin); }},
      {"sqrt", emitIntrinsic<Intrinsic::sqrt, 1>},
      {"sub", emitBinary<Instruction::FSub>},
      {"tanh", [](Emitter &e) { emitApproximation(e, std::tanh); }},
      {"testp", emitTest},
  };
  return handlers;
}
