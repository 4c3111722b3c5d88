//===- Divisors.h - The divisors of a size ----------------------*- C++ -*-===//

#ifndef SPMD_SUPPORT_DIVISORS_H
#define SPMD_SUPPORT_DIVISORS_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::spmd {

/// In ascending order. To bound the time, it leaves out a pair of divisors that
/// are both above 2^20.
inline llvm::SmallVector<int64_t> getDivisors(int64_t size) {
  constexpr int64_t kMaxTried = 1 << 20;
  llvm::SmallVector<int64_t> divisors;
  for (int64_t small = 1; small <= kMaxTried && small * small <= size; ++small)
    if (size % small == 0)
      divisors.append({small, size / small});
  llvm::sort(divisors);
  divisors.erase(llvm::unique(divisors), divisors.end());
  return divisors;
}

/// `size` must be above 1.
inline int64_t getLeastFactor(int64_t size) { return getDivisors(size)[1]; }

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_DIVISORS_H
