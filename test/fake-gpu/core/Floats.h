//===- Floats.h - The 16-bit float formats ----------------------*- C++ -*-===//

#ifndef FAKE_GPU_CORE_FLOATS_H
#define FAKE_GPU_CORE_FLOATS_H

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace fakegpu {

/// Memory that nothing has written holds this byte: a NaN in every format.
constexpr uint8_t kPoison = 0xff;

template <int FractionBits>
struct Float16 {
  static constexpr int kBias = (1 << (14 - FractionBits)) - 1;
  static constexpr int kOne = 1 << FractionBits;
  static constexpr int kInfinity = 0x8000 - kOne;

  /// Rounds to nearest, ties to even.
  static uint32_t narrow(double value) {
    if (std::isnan(value))
      return 0x7fff;
    uint32_t sign = std::signbit(value) ? 0x8000 : 0;
    int exponent = std::max(std::ilogb(value), 1 - kBias);
    if (exponent > kBias)
      return sign | kInfinity;
    // Adding the significand lets a carry out of it raise the exponent.
    double significand =
        std::nearbyint(std::ldexp(std::abs(value), FractionBits - exponent));
    return sign | ((exponent + kBias - 1) * kOne + int(significand));
  }

  static double widen(uint32_t bits) {
    int magnitude = bits & 0x7fff;
    int exponent = std::max(magnitude / kOne, 1);
    double value = std::ldexp(magnitude - (exponent - 1) * kOne,
                              exponent - kBias - FractionBits);
    if (magnitude >= kInfinity)
      value = magnitude == kInfinity ? INFINITY : NAN;
    return bits & 0x8000 ? -value : value;
  }

  Float16() = default;
  Float16(double value) : bits(narrow(value)) {}
  operator double() const { return widen(bits); }

  uint16_t bits;
};

using Half = Float16<10>;
using BFloat = Float16<7>;

} // namespace fakegpu

#endif // FAKE_GPU_CORE_FLOATS_H
