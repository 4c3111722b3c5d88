//===- Balance.h - Even out the lookups in a table --------------*- C++ -*-===//

#ifndef SPMD_BALANCE_BALANCE_H
#define SPMD_BALANCE_BALANCE_H

#include "Spmd/Cost/Cluster.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// An index operand of a gather or scatter.
struct IndexUse {
  Operation *op;
  unsigned index;
};

/// A sharded dimension of an argument, and the lookups in all the tensors that
/// share it.
struct ShardedTable {
  /// `function` is prepared, and not planned. Where there is nothing to
  /// balance, a remark says why, and the table has no lookups.
  static FailureOr<ShardedTable> find(func::FuncOp function, int64_t argument);

  int64_t getNumRows() const { return getShape(argument)[dim]; }

  BlockArgument argument;
  unsigned dim = 0;
  Axes axes;
  SmallVector<IndexUse> lookups;
};

/// Reorders `table` by `counts`, which has one for each row, so that the work
/// of the shards follows the speeds of their devices.
LogicalResult balance(const ShardedTable &table, ArrayRef<double> counts,
                      const Cluster &cluster);

} // namespace mlir::spmd

#endif // SPMD_BALANCE_BALANCE_H
