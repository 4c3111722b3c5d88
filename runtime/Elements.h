//===- Elements.h - Arithmetic and copies on the host -----------*- C++ -*-===//

#ifndef SPMD_RUNTIME_ELEMENTS_H
#define SPMD_RUNTIME_ELEMENTS_H

#include "spmd/Manifest.h"

#include <span>

namespace spmd_runtime {

/// Combines `count` elements of the `terms`, in order, and writes them to all
/// the `targets`, which may be among the terms.
void combine(ElementType type, Combiner combiner,
             std::span<const char *const> terms, std::span<char *const> targets,
             int64_t count);

/// Sets `count` elements to the value that `combiner` ignores. It must be a sum
/// or a product.
void fillNeutral(ElementType type, Combiner combiner, char *target,
                 int64_t count);

Ints getRowMajorStrides(const Ints &shape);

/// Elements of a box, counted in row-major order.
struct Range {
  int64_t first = 0, count = INT64_MAX;
};

/// How many of the last dimensions of a box are dense on both sides.
size_t countDenseDims(const Ints &sizes, const Placement &from,
                      const Placement &to);

/// Calls `use(from, to, length)` for each run of a box that is dense on both
/// sides, with offsets in elements.
template <typename Fn>
void forEachRun(const Ints &sizes, const Placement &from, const Placement &to,
                Fn use, Range range = {}) {
  int64_t left = std::min(range.count, getProduct(sizes) - range.first);
  if (left <= 0)
    return;
  size_t outer = sizes.size() - countDenseDims(sizes, from, to);
  int64_t length = 1;
  for (size_t dim = outer; dim < sizes.size(); ++dim)
    length *= sizes[dim];
  int64_t skipped = range.first % length;
  for (int64_t run = range.first / length; left > 0; ++run) {
    int64_t source = from.offset + skipped, target = to.offset + skipped;
    int64_t rest = run;
    for (size_t dim = outer; dim-- > 0; rest /= sizes[dim]) {
      source += rest % sizes[dim] * from.strides[dim];
      target += rest % sizes[dim] * to.strides[dim];
    }
    int64_t count = std::min(left, length - std::exchange(skipped, 0));
    use(source, target, count);
    left -= count;
  }
}

void copyBox(const Ints &sizes, int64_t width, const void *source,
             const Placement &from, void *target, const Placement &to,
             Range range = {});

/// Fills memory with all ones, which is a NaN in every float type.
void poison(char *memory, int64_t bytes);
int64_t hashBytes(const char *memory, int64_t bytes);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_ELEMENTS_H
