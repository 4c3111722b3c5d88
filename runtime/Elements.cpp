//===- Elements.cpp - Arithmetic and copies on the host -------------------===//

#include "Elements.h"
#include "Arithmetic.h"

#include <algorithm>
#include <cstring>
#include <string_view>

using namespace spmd_runtime;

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
  withCombiner(type, combiner,
               [&]<typename Stored, typename Wide>(Stored, Wide, auto op) {
                 combineAs<Stored, Wide>(terms, targets, count, op);
               });
}

void spmd_runtime::fillNeutral(ElementType type, Combiner combiner,
                               char *target, int64_t count) {
  withAnyType(type, [&]<typename Stored, typename Wide>(Stored, Wide) {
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

size_t spmd_runtime::countDenseDims(const Ints &sizes, const Placement &from,
                                    const Placement &to) {
  size_t outer = sizes.size();
  for (int64_t length = 1; outer > 0; length *= sizes[--outer])
    if (sizes[outer - 1] != 1 &&
        (from.strides[outer - 1] != length || to.strides[outer - 1] != length))
      break;
  return sizes.size() - outer;
}

void spmd_runtime::copyBox(const Ints &sizes, int64_t width, const void *source,
                           const Placement &from, void *target,
                           const Placement &to, Range range) {
  auto copyRun = [&](int64_t read, int64_t write, int64_t length) {
    std::memcpy(static_cast<char *>(target) + write * width,
                static_cast<const char *>(source) + read * width,
                length * width);
  };
  forEachRun(sizes, from, to, copyRun, range);
}

void spmd_runtime::poison(char *memory, int64_t bytes) {
  std::memset(memory, 0xff, bytes);
}

int64_t spmd_runtime::hashBytes(const char *memory, int64_t bytes) {
  return std::hash<std::string_view>()({memory, size_t(bytes)});
}
