//===- Exponential.h - exp and tanh without branches ------------*- C++ -*-===//
//
// A loop that calls the C library's functions does not vectorize, and the
// runtime's GPU kernels have no C library.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_EXPONENTIAL_H
#define SPMD_RUNTIME_EXPONENTIAL_H

#include <stdint.h>

namespace spmd_runtime {
namespace detail {

/// Taylor's series of 2^x, from term `Power` to term `Degree`, over x^`Power`.
template <typename T, int Degree, int Power = 1>
[[gnu::always_inline]] inline T sumSeries(T x, double previous = 1) {
  double coefficient = previous * 0.6931471805599453 / Power;
  if constexpr (Power == Degree)
    return T(coefficient);
  else
    return T(coefficient) + x * sumSeries<T, Degree, Power + 1>(x, coefficient);
}

/// exp(x) - `offset`, without cancellation where that is near 0.
template <typename T, typename Bits, int FractionBits, int Degree>
[[gnu::always_inline]] inline T getExpMinus(T x, T offset) {
  constexpr int kBias = (1 << (8 * sizeof(T) - FractionBits - 2)) - 1;
  // Adding this rounds to an integer, and leaves it biased in the lowest bits.
  constexpr T kRounder = T(Bits(3) << (FractionBits - 1)) + kBias;
  T exponent = x * T(1.4426950408889634);
  T rounded = exponent + kRounder;
  T rest = exponent - (rounded - kRounder);
  T power =
      __builtin_bit_cast(T, __builtin_bit_cast(Bits, rounded) << FractionBits);
  T fraction = rest * sumSeries<T, Degree>(rest);
  T result = power * fraction + (power - offset);
  // Stopping short of underflow keeps slow subnormals out of later products.
  return exponent < T(-0.75 * kBias) ? 0 - offset : result;
}

[[gnu::always_inline]] inline float getExpMinus(float x, float offset) {
  return getExpMinus<float, uint32_t, 23, 6>(x, offset);
}
[[gnu::always_inline]] inline double getExpMinus(double x, double offset) {
  return getExpMinus<double, uint64_t, 52, 12>(x, offset);
}

} // namespace detail

/// The result must not overflow. It is 0 below -66, or -532 for a double.
template <typename T>
[[gnu::always_inline]] inline T getExp(T x) {
  return detail::getExpMinus(x, T(0));
}

template <typename T>
[[gnu::always_inline]] inline T getTanh(T x) {
  T less = detail::getExpMinus(x < 0 ? 2 * x : -2 * x, T(1));
  return (x < 0 ? less : -less) / (less + 2);
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_EXPONENTIAL_H
