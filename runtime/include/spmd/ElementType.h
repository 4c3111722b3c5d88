//===- ElementType.h - Elements, and how they combine -----------*- C++ -*-===//
//
// GPU code includes this, so it uses no library.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_ELEMENTTYPE_H
#define SPMD_ELEMENTTYPE_H

#include <stdint.h>

namespace spmd_runtime {

/// An `I4` is the low half of a byte.
enum class ElementType {
  Bool,
  I8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64,
  F8E4M3FN,
  F8E5M2,
  I4
};
enum class Combiner { Sum, Max, Min, Product };

inline int64_t getByteWidth(ElementType type) {
  constexpr int64_t widths[] = {1, 1, 2, 4, 8, 2, 2, 4, 8, 1, 1, 1};
  return widths[int(type)];
}

} // namespace spmd_runtime

#endif // SPMD_ELEMENTTYPE_H
