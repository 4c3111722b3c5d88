//===- Vectorize.h - Loops for the processor at hand ------------*- C++ -*-===//
//
// The runtime is built for any x86-64, so each of these loops is compiled for
// wider vectors too. `target_clones` would do that, but takes no templates.
// A body should capture by value, or its stores might change what it captured.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_HOST_VECTORIZE_H
#define SPMD_RUNTIME_HOST_VECTORIZE_H

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace spmd_runtime {

/// bf16 converts only to float.
template <typename T, typename In>
[[gnu::always_inline]] inline T toWide(In element) {
  if constexpr (sizeof(In) < sizeof(float))
    return float(element);
  else
    return element;
}

/// Copies `Count` elements to a type that is at least as wide.
template <int Count, typename In, typename T>
[[gnu::always_inline]] inline void widen(const In *__restrict source,
                                         T *__restrict target) {
#pragma GCC unroll 32
  for (int i = 0; i < Count; ++i)
    target[i] = toWide<T>(source[i]);
}

/// A register of `Bytes`. It is passed by reference, since the calling
/// convention for its value depends on the processor.
template <typename T, int Bytes>
struct Vector {
  static constexpr int kLanes = Bytes / sizeof(T);

  void load(const void *memory) { std::memcpy(&lanes, memory, Bytes); }
  template <typename In>
  [[gnu::always_inline]] void loadWidened(const In *elements) {
    T wide[kLanes];
    widen<kLanes>(elements, wide);
    load(wide);
  }
  void store(void *memory) const { std::memcpy(memory, &lanes, Bytes); }

  T lanes __attribute__((vector_size(Bytes)));
};

/// The side of the squares that are transposed in registers.
constexpr int kSquare = 8;

/// Writes the row that `getRow(i)` points to as column i of `target`.
template <typename T, typename Fn>
[[gnu::always_inline]] inline void transposeSquare(Fn getRow, T *target,
                                                   int64_t pitch) {
  Vector<T, kSquare * sizeof(T)> rows[kSquare], mixed[kSquare];
  for (int i = 0; i < kSquare; ++i)
    rows[i].loadWidened(getRow(i));
  // Interleaving the two halves three times moves each index into the other.
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < kSquare / 2; ++i) {
      auto &a = rows[i].lanes, &b = rows[i + kSquare / 2].lanes;
      mixed[2 * i].lanes =
          __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[2 * i + 1].lanes =
          __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    }
    std::copy_n(mixed, kSquare, rows);
  }
  for (int i = 0; i < kSquare; ++i)
    rows[i].store(target + i * pitch);
}

namespace detail {

// Naming the level, as `arch=x86-64-v4`, would make loops use half the width.
template <typename Fn>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c"), gnu::flatten]]
auto runWithAvx512(Fn body) {
  return body.template operator()<64>();
}
template <typename Fn>
[[gnu::target("arch=x86-64-v3"), gnu::flatten]] auto runWithAvx2(Fn body) {
  return body.template operator()<32>();
}

template <typename T, int Bytes, typename Fn>
[[gnu::always_inline]] inline T reduceLanes(const Vector<T, Bytes> &vector,
                                            Fn update) {
  if constexpr (Bytes == sizeof(T)) {
    return vector.lanes[0];
  } else {
    Vector<T, Bytes / 2> halves[2];
    vector.store(halves);
    update(halves[0].lanes, halves[1].lanes);
    return reduceLanes(halves[0], update);
  }
}

} // namespace detail

/// Calls `body<Bytes>()`, compiled for this processor's vectors of that size.
/// Only the code that is inlined into `body` is compiled so.
template <typename Fn>
auto runVectorized(Fn body) {
  if (__builtin_cpu_supports("x86-64-v4"))
    return detail::runWithAvx512(body);
  if (__builtin_cpu_supports("x86-64-v3"))
    return detail::runWithAvx2(body);
  return body.template operator()<16>();
}

/// Calls `body(i)` for each i below `count`.
template <typename Fn>
void mapVectorized(int64_t count, Fn body) {
  runVectorized([count, &body]<int>() __attribute__((flatten)) {
    // No store can reach a local copy.
    Fn local = body;
    for (int64_t i = 0, end = count; i < end; ++i)
      local(i);
  });
}

/// Combines `count` terms. `update(total, term)` takes scalars or vectors.
template <typename T, typename Fn>
T reduceVectorized(const T *terms, int64_t count, T neutral, Fn update) {
  return runVectorized([=]<int Bytes>() __attribute__((flatten)) {
    // Two registers hide some of the latency.
    Vector<T, 2 * Bytes> totals, next;
    constexpr int kLanes = decltype(totals)::kLanes;
    T total = neutral;
    int64_t i = 0;
    if (count >= kLanes) {
      totals.load(terms);
      for (i = kLanes; i + kLanes <= count; i += kLanes) {
        next.load(terms + i);
        update(totals.lanes, next.lanes);
      }
      update(total, detail::reduceLanes(totals, update));
    }
    for (; i < count; ++i)
      update(total, terms[i]);
    return total;
  });
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_VECTORIZE_H
