//===- Vectorize.h - Loops for the processor at hand ------------*- C++ -*-===//
//
// The runtime is built for any x86-64, so each of these loops is compiled for
// wider vectors too. `target_clones` would do that, but takes no templates.
// A body should capture by value, or its stores might change what it captured.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_HOST_VECTORIZE_H
#define SPMD_RUNTIME_HOST_VECTORIZE_H

#include <cstdint>

namespace spmd_runtime {
namespace detail {

template <typename Fn>
[[gnu::target("arch=x86-64-v4"), gnu::flatten]] auto runWithAvx512(Fn body) {
  return body();
}
template <typename Fn>
[[gnu::target("arch=x86-64-v3"), gnu::flatten]] auto runWithAvx2(Fn body) {
  return body();
}

template <typename Fn>
auto runVectorized(Fn body) {
  if (__builtin_cpu_supports("x86-64-v4"))
    return runWithAvx512(body);
  if (__builtin_cpu_supports("x86-64-v3"))
    return runWithAvx2(body);
  return body();
}

} // namespace detail

/// Calls `body(i)` for each i below `count`.
template <typename Fn>
void mapVectorized(int64_t count, Fn body) {
  detail::runVectorized([count, &body]() __attribute__((flatten)) {
    // No store can reach a local copy.
    Fn local = body;
    for (int64_t i = 0, end = count; i < end; ++i)
      local(i);
  });
}

/// Combines `count` terms, in an order that is the same on every processor.
template <typename T, typename Fn>
T reduceVectorized(const T *terms, int64_t count, T neutral, Fn combine) {
  return detail::runVectorized([=]() __attribute__((flatten)) {
    constexpr int kLanes = 128 / sizeof(T);
    T lanes[kLanes], total = neutral;
    for (T &lane : lanes)
      lane = neutral;
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes)
      for (int lane = 0; lane < kLanes; ++lane)
        lanes[lane] = combine(lanes[lane], terms[i + lane]);
    for (int width = kLanes / 2; width > 0; width /= 2)
      for (int lane = 0; lane < width; ++lane)
        lanes[lane] = combine(lanes[lane], lanes[lane + width]);
    for (; i < count; ++i)
      total = combine(total, terms[i]);
    return combine(total, lanes[0]);
  });
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_VECTORIZE_H
