//===- Counts.h - Whether sizes count the keys of a sort --------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_LOCALIZE_COUNTS_H
#define SPMD_LIB_TRANSFORMS_LOCALIZE_COUNTS_H

#include "IndexValues.h"

namespace mlir::spmd {

/// Whether `indices` has the elements of `source`, in row-major order. They may
/// be wrapped and clamped in ways that change nothing from `low` to `high`.
bool copiesElements(Value indices, Value source, int64_t low, int64_t high);

/// Whether element g of `sizes` is the number of `keys` that equal g, where a
/// negative key counts as 0.
bool countsKeys(Value sizes, Value keys);

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_LOCALIZE_COUNTS_H
