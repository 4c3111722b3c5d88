//===- Elements.h - Arithmetic and copies on the host -----------*- C++ -*-===//

#ifndef SPMD_RUNTIME_ELEMENTS_H
#define SPMD_RUNTIME_ELEMENTS_H

#include "spmd/Manifest.h"

#include <bit>
#include <cmath>
#include <span>

namespace spmd_runtime {

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    uint32_t wide = std::bit_cast<uint32_t>(value);
    bits = std::isnan(value) ? wide >> 16 | 0x40
                             : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t(bits) << 16);
  }
};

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

/// Calls `use(from, to, length)` for each run of a box that is dense on both
/// sides, with offsets in elements.
template <typename Fn>
void forEachRun(const Ints &sizes, const Placement &from, const Placement &to,
                Fn use) {
  if (getProduct(sizes) == 0)
    return;
  size_t outer = sizes.size();
  int64_t length = 1;
  for (; outer > 0; length *= sizes[--outer])
    if (sizes[outer - 1] != 1 &&
        (from.strides[outer - 1] != length || to.strides[outer - 1] != length))
      break;
  auto walk = [&](auto &self, size_t dim, int64_t source,
                  int64_t target) -> void {
    if (dim == outer)
      return use(source, target, length);
    for (int64_t i = 0; i < sizes[dim]; ++i)
      self(self, dim + 1, source + i * from.strides[dim],
           target + i * to.strides[dim]);
  };
  walk(walk, 0, from.offset, to.offset);
}

void copyBox(const Ints &sizes, int64_t width, const void *source,
             const Placement &from, void *target, const Placement &to);

/// Runs a product with BLAS, or for integers with plain loops.
void multiplyOnHost(const Product &product, const void *lhs, const void *rhs,
                    void *result);
/// Loads BLAS, so that a missing one is reported before the first step.
void prepareHostProducts();

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_ELEMENTS_H
