//===- Elements.cpp - Arithmetic and copies on the host -------------------===//

#include "Elements.h"

#include <algorithm>
#include <cstring>

using namespace spmd_runtime;

template <typename T>
static T getGreater(T a, T b) {
  // As IEEE's maximum: NaN wins, and -0 is under +0.
  if constexpr (std::is_floating_point_v<T>)
    return a > b || std::isnan(a) || (a == b && std::signbit(b)) ? a : b;
  return std::max(a, b);
}

template <typename T>
static T getLesser(T a, T b) {
  if constexpr (std::is_floating_point_v<T>)
    return -getGreater(-a, -b);
  return std::min(a, b);
}

template <typename Stored, typename Wide, typename Op>
static void combineAs(std::span<const char *const> terms,
                      std::span<char *const> targets, int64_t count, Op op) {
  // A block stays in the first cache while every term passes over it.
  constexpr int64_t kBlock = 1024;
  Wide totals[kBlock];
  for (int64_t start = 0; start < count; start += kBlock) {
    int64_t size = std::min(kBlock, count - start);
    const Stored *first = reinterpret_cast<const Stored *>(terms[0]) + start;
    for (int64_t i = 0; i < size; ++i)
      totals[i] = Wide(first[i]);
    for (const char *bytes : terms.subspan(1)) {
      const Stored *term = reinterpret_cast<const Stored *>(bytes) + start;
      for (int64_t i = 0; i < size; ++i)
        totals[i] = op(totals[i], Wide(term[i]));
    }
    for (char *bytes : targets) {
      Stored *target = reinterpret_cast<Stored *>(bytes) + start;
      for (int64_t i = 0; i < size; ++i)
        target[i] = Stored(totals[i]);
    }
  }
}

void spmd_runtime::combine(ElementType type, Combiner combiner,
                           std::span<const char *const> terms,
                           std::span<char *const> targets, int64_t count) {
  if (type == ElementType::Bool && combiner == Combiner::Sum)
    combiner = Combiner::Max;
  withType(type, [&]<typename Stored, typename Wide>(Stored, Wide) {
    auto run = [&](auto op) {
      combineAs<Stored, Wide>(terms, targets, count, op);
    };
    switch (combiner) {
    case Combiner::Sum:
      return run([](Wide a, Wide b) -> Wide { return a + b; });
    case Combiner::Product:
      return run([](Wide a, Wide b) -> Wide { return a * b; });
    case Combiner::Max:
      return run([](Wide a, Wide b) { return getGreater(a, b); });
    case Combiner::Min:
      return run([](Wide a, Wide b) { return getLesser(a, b); });
    }
  });
}

void spmd_runtime::fillNeutral(ElementType type, Combiner combiner,
                               char *target, int64_t count) {
  withType(type, [&]<typename Stored, typename Wide>(Stored, Wide) {
    std::fill_n(reinterpret_cast<Stored *>(target), count,
                Stored(Wide(combiner == Combiner::Sum ? -0.0 : 1.0)));
  });
}

Ints spmd_runtime::getRowMajorStrides(const Ints &shape) {
  Ints strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;)
    strides[i - 1] = strides[i] * shape[i];
  return strides;
}

void spmd_runtime::copyBox(const Ints &sizes, int64_t width, const void *source,
                           const Placement &from, void *target,
                           const Placement &to) {
  forEachRun(sizes, from, to, [&](int64_t read, int64_t write, int64_t length) {
    std::memcpy(static_cast<char *>(target) + write * width,
                static_cast<const char *>(source) + read * width,
                length * width);
  });
}
