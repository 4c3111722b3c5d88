//===- ShortFloat.h - Floats of 8 and 16 bits -------------------*- C++ -*-===//
//
// APFloat is too slow to use per element. So is _Float16, which costs a library
// call unless the build targets a processor that converts in hardware.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TENSORS_SHORTFLOAT_H
#define SPMD_LIB_TENSORS_SHORTFLOAT_H

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace mlir::spmd {

/// An IEEE 754 binary float. Without infinities, it has only the last code for
/// NaN, and overflows to that.
template <typename Bits, int FractionBits, bool HasInfinity = true>
class ShortFloat {
public:
  ShortFloat() = default;
  /// Rounds once, to nearest with ties to even.
  explicit ShortFloat(double value)
      : bits((std::signbit(value) ? signBit : 0) | encode(std::fabs(value))) {}

  explicit operator double() const {
    uint64_t sign = uint64_t(bits & signBit) << (64 - width);
    return std::bit_cast<double>(
        sign | std::bit_cast<uint64_t>(decode(bits & ~signBit)));
  }

private:
  static constexpr double powerOfTwo(int exponent) {
    return std::bit_cast<double>(uint64_t(1023 + exponent) << 52);
  }

  static constexpr int width = 8 * sizeof(Bits);
  static constexpr uint16_t signBit = 1 << (width - 1);
  static constexpr uint16_t firstNormal = 1 << FractionBits;
  static constexpr uint16_t overflow =
      signBit - (HasInfinity ? firstNormal : 1);
  static constexpr int bias = (1 << (width - 2 - FractionBits)) - 1;
  static constexpr int droppedBits = 52 - FractionBits;
  static constexpr uint64_t biasGap = uint64_t(1023 - bias) << FractionBits;
  static constexpr int subnormalExponent = 1 - bias - FractionBits;

  static uint16_t encode(double magnitude) {
    if (std::isnan(magnitude))
      return overflow | firstNormal >> 1;
    // In this sum the last place is one subnormal step, so the addition rounds.
    if (magnitude < powerOfTwo(1 - bias))
      return std::bit_cast<uint64_t>(magnitude +
                                     powerOfTwo(52 + subnormalExponent));
    auto wide = std::bit_cast<uint64_t>(magnitude);
    uint64_t isOdd = (wide >> droppedBits) & 1;
    wide += (uint64_t(1) << (droppedBits - 1)) - 1 + isOdd;
    return std::min<uint64_t>((wide >> droppedBits) - biasGap, overflow);
  }

  static double decode(uint16_t magnitude) {
    if (magnitude < firstNormal)
      return magnitude * powerOfTwo(subnormalExponent);
    if (magnitude < overflow)
      return std::bit_cast<double>((magnitude + biasGap) << droppedBits);
    return HasInfinity && magnitude == overflow
               ? std::numeric_limits<double>::infinity()
               : std::numeric_limits<double>::quiet_NaN();
  }

  Bits bits = 0;
};

using Float16 = ShortFloat<uint16_t, 10>;
using BFloat16 = ShortFloat<uint16_t, 7>;
using Float8E4M3FN = ShortFloat<uint8_t, 3, /*HasInfinity=*/false>;
using Float8E5M2 = ShortFloat<uint8_t, 2>;

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_SHORTFLOAT_H
