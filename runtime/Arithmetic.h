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

/// As `withType`, and adds a function that combines two accumulators.
template <typename Fn>
void withCombiner(ElementType type, Combiner combiner, Fn use) {
  if (type == ElementType::Bool && combiner == Combiner::Sum)
    combiner = Combiner::Max;
  withType(type, [&]<typename Wide>(auto stored, Wide wide) {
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
