//===- Gemm.h - A product in the terms of row-major BLAS --------*- C++ -*-===//

#ifndef SPMD_RUNTIME_GEMM_H
#define SPMD_RUNTIME_GEMM_H

#include "Contraction.h"

namespace spmd_runtime {

/// result[rows, columns] = first * second. A pitch is 0 if BLAS cannot read
/// that matrix.
struct Gemm {
  struct Operand {
    bool isTransposed;
    int64_t pitch;
  };

  Gemm(Loop m, Loop n, Loop k) : isSwapped(!getPitch(m, n, &Loop::result)) {
    auto left = &Loop::lhs, right = &Loop::rhs;
    if (isSwapped) {
      std::swap(m, n);
      std::swap(left, right);
    }
    rows = m.size;
    columns = n.size;
    first = describe(m, k, left);
    second = describe(k, n, right);
    resultPitch = getPitch(m, n, &Loop::result);
  }

  /// Whether the right-hand side comes first, to give a transposed result.
  bool isSwapped;
  int64_t rows, columns;
  Operand first, second;
  int64_t resultPitch;

private:
  static int64_t getPitch(Loop rows, Loop columns, Stride stride) {
    if (columns.size > 1 && columns.*stride != 1)
      return 0;
    if (rows.size == 1)
      return columns.size;
    return rows.*stride >= columns.size ? rows.*stride : 0;
  }
  static Operand describe(Loop rows, Loop columns, Stride stride) {
    int64_t pitch = getPitch(rows, columns, stride);
    return {pitch == 0, pitch ? pitch : getPitch(columns, rows, stride)};
  }
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_GEMM_H
