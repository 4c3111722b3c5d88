//===- Formulas.h - Code compiled for both the host and the GPU -*- C++ -*-===//

#ifndef FAKE_GPU_TESTS_FORMULAS_H
#define FAKE_GPU_TESTS_FORMULAS_H

namespace fakegpu {

constexpr int kNumResults = 24;

template <typename T>
struct Results {
  T values[kNumResults];
};

/// `U` is the unsigned twin of `T`.
template <typename T, typename U>
Results<T> mixIntegers(T a, T b) {
  constexpr unsigned bits = 8 * sizeof(T);
  unsigned long x = U(a), y = U(b), amount = y % bits;
  T divisor = b == 0 || b == T(-1) ? 3 : b;
  return {{T(x + y),
           T(x - y),
           T(x * y + 5),
           T(a / divisor),
           T(a % divisor),
           T(x / U(divisor)),
           T(x % U(divisor)),
           T(a / 7),
           T(x % 10),
           T(x << amount),
           T(a >> amount),
           T(x >> amount),
           T(x << amount | x >> (-amount % bits)),
           T(~x & (y | 0x55)),
           T(x >> 3 & 15),
           a < b ? a : b,
           T(x > y ? x : y),
           T(a < 0 ? -x : x),
           T(__builtin_popcountl(x)),
           T(__builtin_clzl(x | 1)),
           T(__builtin_bswap64(x) >> (64 - bits)),
           T(__int128(a) * b >> bits),
           T((__int128(x) + y - 9) >> bits),
           T(a <= b)}};
}

template <typename T>
Results<T> mixFloats(T a, T b) {
  bool isSmall = a > -1e9 && a < 1e9;
  return {{a + b,
           a - b,
           a * b,
           a / b,
           -a,
           1 / a,
           T(__builtin_sqrt(a)),
           T(__builtin_fabs(a)),
           T(__builtin_floor(a)),
           T(__builtin_ceil(a)),
           T(__builtin_trunc(a)),
           T(__builtin_rint(a)),
           T(__builtin_round(a)),
           T(__builtin_copysign(a, b)),
           T(__builtin_fma(a, b, 1)),
           T(a < b),
           T(!(a >= b)),
           T(a != b),
           T(__builtin_isinf(a) != 0),
           T(float(a)),
           isSmall ? T(int(a)) : b,
           isSmall ? T(long(a * 64)) : b,
           isSmall && a > 0 ? T(unsigned(a)) : b,
           a > b ? a : b}};
}

/// Passed by value, with padding.
struct Request {
  char choice;
  long terms[4];
  short scale;
};

[[gnu::noinline]] inline Request shuffle(Request request, int &count) {
  request.terms[count++ % 4] *= request.scale;
  return request;
}

/// Has a switch table, a call, a local array and a table of pointers.
inline long serve(Request request, int index) {
  static const char *const words[] = {"zero", "one", "two"};
  long squares[9];
  for (int i = 0; i < 9; ++i)
    squares[i] = i * request.terms[i % 4];
  switch ((request.choice + index) % 7) {
  case 0:
    return squares[index % 9];
  case 1:
    return words[index % 3][index % 2];
  case 2: {
    Request result = shuffle(request, index);
    return result.terms[index % 3] + index;
  }
  case 3:
    return request.terms[index % 4] / request.scale;
  case 4:
    return request.scale << index % 5;
  case 5:
    return index * index;
  default:
    return -1;
  }
}

// clang-format off
#define FAKE_GPU_UNARY_MATH(X)                                                 \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cbrt) X(cos) X(cosh)    \
  X(erf) X(erfc) X(exp) X(exp2) X(expm1) X(lgamma) X(log) X(log10) X(log1p)    \
  X(log2) X(sin) X(sinh) X(tan) X(tanh) X(tgamma)
#define FAKE_GPU_BINARY_MATH(X) X(atan2) X(fmod) X(hypot) X(pow) X(remainder)
// clang-format on

} // namespace fakegpu

#endif // FAKE_GPU_TESTS_FORMULAS_H
