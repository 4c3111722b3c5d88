//===- Arithmetic.h - Arithmetic on one element -----------------*- C++ -*-===//
//
// The host and the GPU both compile this, so they give the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_ARITHMETIC_H
#define SPMD_RUNTIME_ARITHMETIC_H

#include "spmd/ElementType.h"

namespace spmd_runtime {

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    uint32_t wide = __builtin_bit_cast(uint32_t, value);
    bits = __builtin_isnan(value) ? wide >> 16 | 0x40
                                  : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const {
    return __builtin_bit_cast(float, uint32_t(bits) << 16);
  }
};

/// Without infinities, it has only the last code for NaN, and overflows to
/// that.
template <int FractionBits, bool HasInfinity>
struct Float8 {
  static constexpr uint32_t kBias = (1 << (6 - FractionBits)) - 1,
                            kDropped = 23 - FractionBits,
                            kBiasGap = (127 - kBias) << FractionBits,
                            kNaN = 0x7f,
                            kOverflow =
                                HasInfinity ? 0x80 - (1 << FractionBits) : kNaN;
  static constexpr float kLeast = 2.0f / (1 << (kBias + FractionBits));
  uint8_t bits;

  Float8() = default;
  explicit Float8(float value) {
    float size = __builtin_fabsf(value);
    uint32_t code = __builtin_bit_cast(uint32_t, size);
    if (size < kLeast * (1 << FractionBits))
      // In this sum the last place is one subnormal step, so the addition
      // rounds.
      code = __builtin_bit_cast(uint32_t, size + kLeast * (1 << 23)) & kNaN;
    else
      code = ((code + (1 << (kDropped - 1)) - 1 + (code >> kDropped & 1)) >>
              kDropped) -
             kBiasGap;
    code = __builtin_isnan(value) ? kNaN : code < kOverflow ? code : kOverflow;
    bits = code | (__builtin_signbit(value) ? 0x80 : 0);
  }
  explicit operator float() const {
    uint32_t code = bits & kNaN;
    float size = code < 1 << FractionBits ? code * kLeast
                 : code < kOverflow
                     ? __builtin_bit_cast(float, (code + kBiasGap) << kDropped)
                 : HasInfinity && code == kOverflow ? __builtin_inff()
                                                    : __builtin_nanf("");
    return bits & 0x80 ? -size : size;
  }
};

struct Int4 {
  uint8_t bits;

  Int4() = default;
  explicit Int4(int8_t value) : bits(value & 15) {}
  explicit operator int8_t() const { return int8_t(bits << 4) >> 4; }
};

template <typename T>
constexpr bool kIsFloat = T(0.5) != T(0);

/// Calls `use` with a value of the type that stores `type`, and one of the type
/// in which it accumulates.
template <typename Fn>
void withType(ElementType type, Fn use) {
  switch (type) {
  case ElementType::Bool:
  case ElementType::I8:
    return use(int8_t(), int8_t());
  case ElementType::I16:
    return use(int16_t(), int16_t());
  case ElementType::I32:
    return use(int32_t(), int32_t());
  case ElementType::I64:
    return use(int64_t(), int64_t());
  case ElementType::F16:
    return use(_Float16(), float());
  case ElementType::BF16:
    return use(BFloat16(), float());
  case ElementType::F32:
    return use(float(), float());
  case ElementType::F64:
    return use(double(), double());
  default:
    __builtin_trap();
  }
}

/// As `withType`, for the types that no product or tile has too.
template <typename Fn>
void withAnyType(ElementType type, Fn use) {
  switch (type) {
  case ElementType::F8E4M3FN:
    return use(Float8<3, false>(), float());
  case ElementType::F8E5M2:
    return use(Float8<2, true>(), float());
  case ElementType::I4:
    return use(Int4(), int8_t());
  default:
    return withType(type, use);
  }
}

/// As IEEE's maximum: NaN wins, and -0 is under +0.
template <typename T>
T getGreater(T a, T b) {
  if constexpr (kIsFloat<T>)
    if (__builtin_isnan(a) || (a == b && __builtin_signbit(b)))
      return a;
  return a > b ? a : b;
}

template <typename T>
T getLesser(T a, T b) {
  if constexpr (kIsFloat<T>)
    return -getGreater(-a, -b);
  return a < b ? a : b;
}

/// As `withAnyType`, and adds a function that combines two accumulators.
template <typename Fn>
void withCombiner(ElementType type, Combiner combiner, Fn use) {
  if (type == ElementType::Bool && combiner == Combiner::Sum)
    combiner = Combiner::Max;
  withAnyType(type, [&]<typename Wide>(auto stored, Wide wide) {
    switch (combiner) {
    case Combiner::Sum:
      return use(stored, wide, [](Wide a, Wide b) -> Wide { return a + b; });
    case Combiner::Product:
      return use(stored, wide, [](Wide a, Wide b) -> Wide { return a * b; });
    case Combiner::Max:
      return use(stored, wide, [](Wide a, Wide b) { return getGreater(a, b); });
    case Combiner::Min:
      return use(stored, wide, [](Wide a, Wide b) { return getLesser(a, b); });
    }
  });
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_ARITHMETIC_H
