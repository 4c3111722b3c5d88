//===- Alignment.h - Sizes in whole units -----------------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_ALIGNMENT_H
#define SPMD_RUNTIME_ALIGNMENT_H

#include <cstdint>

namespace spmd_runtime {

// These are `llvm::divideCeil` and `alignTo`. The runtime does not use LLVM.

constexpr int64_t divideUp(int64_t size, int64_t unit) {
  return (size + unit - 1) / unit;
}

constexpr int64_t roundUp(int64_t size, int64_t unit) {
  return divideUp(size, unit) * unit;
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_ALIGNMENT_H
