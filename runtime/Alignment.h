//===- Alignment.h - Sizes in whole units -----------------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_ALIGNMENT_H
#define SPMD_RUNTIME_ALIGNMENT_H

#include <cstdint>

namespace spmd_runtime {

/// As `llvm::alignTo`, since the runtime does not use LLVM.
constexpr int64_t roundUp(int64_t size, int64_t unit) {
  return (size + unit - 1) / unit * unit;
}

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_ALIGNMENT_H
