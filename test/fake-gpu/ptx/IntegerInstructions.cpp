//===- IntegerInstructions.cpp - Arithmetic on integers and bits ----------===//

#include "ptx/Emitter.h"

#include <bit>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

/// Adds or subtracts, with the carry flag going in if `hasCarryIn` and coming
/// out if the instruction says `.cc`.
static Value *add(Emitter &e, Instruction::BinaryOps op, Value *a, Value *b,
                  bool hasCarryIn) {
  bool hasCarryOut = e.take("cc");
  if (!hasCarryIn && !hasCarryOut)
    return e.CreateBinOp(op, a, b);

  Value *flag = e.getFrameSlot(offsetof(Thread, carry));
  Value *carry = hasCarryIn ? e.CreateLoad(e.getInt32Ty(), flag)
                            : static_cast<Value *>(e.getInt32(0));
  Value *partial = e.CreateBinOp(op, a, b);
  Value *total =
      e.CreateBinOp(op, partial, e.CreateZExtOrTrunc(carry, a->getType()));
  auto wrapped = op == Instruction::Add ? CmpInst::ICMP_ULT : CmpInst::ICMP_UGT;
  if (hasCarryOut)
    e.CreateStore(
        e.CreateZExt(e.CreateOr(e.CreateICmp(wrapped, partial, a),
                                e.CreateICmp(wrapped, total, partial)),
                     e.getInt32Ty()),
        flag);
  return total;
}

template <Instruction::BinaryOps Op, bool HasCarryIn>
static void emitAdd(Emitter &e) {
  e.out(add(e, Op, e.in(1), e.in(2), HasCarryIn));
}

static Value *multiply(Emitter &e) {
  Value *a = e.in(1), *b = e.in(2);
  StringRef part = e.takeOneOf({"lo", "hi", "wide"});
  if (part == "lo")
    return e.CreateMul(a, b);
  Type *wide = e.getIntNTy(2 * e.type.bits);
  Value *product = e.CreateMul(e.CreateIntCast(a, wide, e.type.isSigned()),
                               e.CreateIntCast(b, wide, e.type.isSigned()));
  if (part == "wide")
    return product;
  return e.CreateTrunc(e.CreateLShr(product, e.type.bits), a->getType());
}

template <bool HasCarryIn>
static void emitMultiplyAdd(Emitter &e) {
  Value *product = multiply(e);
  DataType sum{e.type.kind, product->getType()->getIntegerBitWidth()};
  e.out(add(e, Instruction::Add, product, e.in(3, sum), HasCarryIn));
}

/// A GPU gives some value where the host would trap.
template <typename T, bool IsRemainder>
static T divide(T a, T b) {
  if (b == 0)
    return -1;
  if (std::is_signed_v<T> && b == T(-1))
    return IsRemainder ? 0 : -uint64_t(a);
  return IsRemainder ? a % b : a / b;
}

template <bool IsRemainder>
static void emitDivide(Emitter &e) {
  Value *operands[] = {e.in(1), e.in(2)};
  e.out(e.type.isSigned()
            ? e.callHost(divide<int64_t, IsRemainder>, operands)
            : e.callHost(divide<uint64_t, IsRemainder>, operands));
}

/// Amounts past the width shift everything out.
template <bool IsLeft>
static void emitShift(Emitter &e) {
  Value *value = e.in(1), *amount = e.in(2, kU32);
  Value *last = e.getInt32(e.type.bits - 1);
  Value *isTooFar = e.CreateICmpUGT(amount, last);
  amount = e.CreateZExtOrTrunc(e.CreateSelect(isTooFar, last, amount),
                               value->getType());
  if (!IsLeft && e.type.isSigned())
    return e.out(e.CreateAShr(value, amount));
  value = IsLeft ? e.CreateShl(value, amount) : e.CreateLShr(value, amount);
  bool isNeverTooFar = isTooFar == e.getFalse();
  e.out(isNeverTooFar
            ? value
            : e.CreateSelect(isTooFar, e.getIntN(e.type.bits, 0), value));
}

static uint32_t funnelShift(uint64_t low, uint64_t high, uint32_t amount,
                            uint32_t isLeft, uint32_t clamps) {
  amount = clamps ? std::min(amount, 32u) : amount % 32;
  return (high << 32 | low) >> (isLeft ? 32 - amount : amount);
}

static void emitFunnelShift(Emitter &e) {
  bool isLeft = e.takeOneOf({"l", "r"}) == "l";
  bool clamps = e.takeOneOf({"clamp", "wrap"}) == "clamp";
  e.out(e.callHost(funnelShift, {e.in(1), e.in(2), e.in(3), e.getInt32(isLeft),
                                 e.getInt32(clamps)}));
}

static uint32_t permute(uint64_t low, uint64_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    int8_t byte = (high << 32 | low) >> 8 * (selectors & 7);
    result |= uint32_t(uint8_t(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

/// The value comes extended to 64 bits, as its type says.
template <typename T>
static T extractField(T value, uint32_t start, uint32_t length) {
  start &= 0xff;
  length &= 0xff;
  if (length == 0 || (start > 63 && std::is_unsigned_v<T>))
    return 0;
  unsigned spare = 64 - std::min(length, 64u);
  return T(uint64_t(value >> std::min(start, 63u)) << spare) >> spare;
}

static void emitExtractField(Emitter &e) {
  Value *operands[] = {e.in(1), e.in(2, kU32), e.in(3, kU32)};
  e.out(e.type.isSigned() ? e.callHost(extractField<int64_t>, operands)
                          : e.callHost(extractField<uint64_t>, operands));
}

static uint64_t insertField(uint64_t field, uint64_t base, uint32_t start,
                            uint32_t length) {
  start &= 0xff;
  if (start > 63)
    return base;
  uint64_t mask = maskTrailingOnes<uint64_t>(std::min(length & 0xff, 64u));
  return (base & ~(mask << start)) | (field & mask) << start;
}

static Value *countLeadingZeros(Emitter &e, Value *value) {
  return e.CreateBinaryIntrinsic(Intrinsic::ctlz, value, e.getFalse());
}

/// Finds the highest bit that differs from the sign; -1 if there is none.
static void emitFindBit(Emitter &e) {
  Value *value = e.in(1);
  if (e.type.isSigned())
    value = e.CreateXor(value, e.CreateAShr(value, e.type.bits - 1));
  Value *zeros =
      e.CreateZExtOrTrunc(countLeadingZeros(e, value), e.getInt32Ty());
  Value *place = e.take("shiftamt")
                     ? zeros
                     : e.CreateSub(e.getInt32(e.type.bits - 1), zeros);
  e.out(e.CreateSelect(e.CreateIsNull(value), e.getInt32(~0u), place));
}

template <CmpInst::Predicate Signed>
static void emitExtremum(Emitter &e) {
  Value *a = e.in(1), *b = e.in(2);
  auto predicate =
      e.type.isSigned() ? Signed : ICmpInst::getUnsignedPredicate(Signed);
  e.out(e.CreateSelect(e.CreateICmp(predicate, a, b), a, b));
}

static void emitCompare(Emitter &e) {
  constexpr std::pair<StringRef, CmpInst::Predicate> comparisons[] = {
      {"eq", CmpInst::ICMP_EQ},  {"ne", CmpInst::ICMP_NE},
      {"lt", CmpInst::ICMP_SLT}, {"le", CmpInst::ICMP_SLE},
      {"gt", CmpInst::ICMP_SGT}, {"ge", CmpInst::ICMP_SGE},
      {"lo", CmpInst::ICMP_ULT}, {"ls", CmpInst::ICMP_ULE},
      {"hi", CmpInst::ICMP_UGT}, {"hs", CmpInst::ICMP_UGE}};
  for (auto [name, predicate] : comparisons)
    if (e.take(name))
      return e.out(e.CreateICmp(e.type.isSigned()
                                    ? predicate
                                    : ICmpInst::getUnsignedPredicate(predicate),
                                e.in(1), e.in(2)));
  e.fail("unknown comparison");
}

static void emitConvert(Emitter &e) {
  if (e.types.size() != 2)
    return e.fail("expected two types");
  DataType to = e.types.front();
  if (to.isFloat())
    return findHandler("cvt", /*isFloat=*/true)(e);
  e.write(e.getOperand(0),
          e.CreateIntCast(e.in(1), e.getType(to), e.type.isSigned()),
          to.isSigned());
}

Handlers ptx::getIntegerHandlers() {
  static constexpr Handlers::value_type handlers[] = {
      {"abs",
       [](Emitter &e) {
         e.out(e.CreateBinaryIntrinsic(Intrinsic::abs, e.in(1), e.getFalse()));
       }},
      {"add", emitAdd<Instruction::Add, false>},
      {"addc", emitAdd<Instruction::Add, true>},
      {"and", [](Emitter &e) { e.out(e.CreateAnd(e.in(1), e.in(2))); }},
      {"bfe", emitExtractField},
      {"bfi",
       [](Emitter &e) {
         e.out(e.callHost(insertField,
                          {e.in(1), e.in(2), e.in(3, kU32), e.in(4, kU32)}));
       }},
      {"bfind", emitFindBit},
      {"brev",
       [](Emitter &e) {
         e.out(e.CreateUnaryIntrinsic(Intrinsic::bitreverse, e.in(1)));
       }},
      {"clz", [](Emitter &e) { e.out(countLeadingZeros(e, e.in(1))); }},
      {"cvt", emitConvert},
      {"div", emitDivide<false>},
      {"mad", emitMultiplyAdd<false>},
      {"madc", emitMultiplyAdd<true>},
      {"max", emitExtremum<CmpInst::ICMP_SGT>},
      {"min", emitExtremum<CmpInst::ICMP_SLT>},
      {"mul", [](Emitter &e) { e.out(multiply(e)); }},
      {"neg", [](Emitter &e) { e.out(e.CreateNeg(e.in(1))); }},
      {"not", [](Emitter &e) { e.out(e.CreateNot(e.in(1))); }},
      {"or", [](Emitter &e) { e.out(e.CreateOr(e.in(1), e.in(2))); }},
      {"popc",
       [](Emitter &e) {
         e.out(e.CreateUnaryIntrinsic(Intrinsic::ctpop, e.in(1)));
       }},
      {"prmt",
       [](Emitter &e) {
         e.out(e.callHost(permute, {e.in(1), e.in(2), e.in(3)}));
       }},
      {"rem", emitDivide<true>},
      {"setp", emitCompare},
      {"shf", emitFunnelShift},
      {"shl", emitShift<true>},
      {"shr", emitShift<false>},
      {"sub", emitAdd<Instruction::Sub, false>},
      {"subc", emitAdd<Instruction::Sub, true>},
      {"xor", [](Emitter &e) { e.out(e.CreateXor(e.in(1), e.in(2))); }},
  };
  return handlers;
}
