//===- Placement.h - Which shard gets which row -----------------*- C++ -*-===//

#ifndef SPMD_BALANCE_PLACEMENT_H
#define SPMD_BALANCE_PLACEMENT_H

#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::spmd {

/// An order, as `#spmd.order` has it, and the load that it gives.
struct Placement {
  /// The shards get work in proportion to their `speeds`, as far as `counts`
  /// allows with shards of equal size. Some count is above zero.
  Placement(llvm::ArrayRef<double> counts, llvm::ArrayRef<double> speeds);

  std::vector<int32_t> places;
  int64_t numHot = 0;
  /// For each shard, the fraction of the hot rows' lookups that it serves.
  std::vector<double> hotShares;
  /// For each shard, its fraction of all lookups.
  std::vector<double> before, after;
};

} // namespace mlir::spmd

#endif // SPMD_BALANCE_PLACEMENT_H
