//===- Partition.h - Make the per-device program ----------------*- C++ -*-===//

#ifndef SPMD_PARTITION_PARTITION_H
#define SPMD_PARTITION_PARTITION_H

#include "Spmd/Cost/Resharder.h"
#include "Spmd/Support/Policies.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Turns a planned function into the per-device one. Whatever shardings its
/// values have, the result is right: where they do not suit an op, reshards are
/// added. Each collective gets a reason. The old body moves to `keep`, if
/// given.
LogicalResult partition(func::FuncOp function, Resharder &resharder,
                        GatherPolicy gathers, Region *keep = nullptr);

/// Makes each exchange of a per-device function fetch from the sources of an
/// exchange that feeds it, where that costs no more. `partition` does so too.
void foldExchanges(func::FuncOp function, Resharder &resharder);

/// Makes a per-device function take and give all rows in the user's order. It
/// moves those that have a row order inside.
LogicalResult undoOrders(func::FuncOp function, Resharder &resharder);
/// The same, and makes it take and give only what JAX's arrays can hold: even
/// shards over whole axes. It reshards wherever the plan differs from that.
void evenOutBoundary(func::FuncOp function, Resharder &resharder);

} // namespace mlir::spmd

#endif // SPMD_PARTITION_PARTITION_H
