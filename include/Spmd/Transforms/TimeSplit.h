//===- TimeSplit.h - Split a program in time --------------------*- C++ -*-===//
//
// A factor can be split over the iterations of a loop as it can over devices,
// by the same rules. A partial sum over such an axis is an accumulator, a
// gather is a write into a whole buffer, and an op that needs the factor whole
// ends the loop. With x split in two,
//
//   dw = x^T @ (x @ w)   becomes   for t in 0, 1: dw += x_t^T @ (x_t @ w)
//
// Time is the minor digit of a dimension: x_t has rows t, t + 2 and so on. So
// where devices split that dimension too, each works only on its own rows.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TRANSFORMS_TIMESPLIT_H
#define SPMD_TRANSFORMS_TIMESPLIT_H

#include "Spmd/Utils/Program.h"

namespace mlir::spmd {

/// A dimension of an argument.
struct Batch {
  unsigned argument, dim;
  int64_t size;
};

/// The dimension along which one loop could cover most of the work of
/// `function`, or absent if there is none.
std::optional<Batch> findBatch(func::FuncOp function);

/// The ops that such a loop would hold, in program order.
SmallVector<Operation *> findBatchOps(func::FuncOp function, Batch batch);

/// Says what would keep a part of the work out of such a loop, or nothing.
std::string describeObstacle(func::FuncOp function);

/// Runs `function` in `count` micro-batches, with gradient accumulation. It
/// records that in `spmd.microbatches`, and says in `spmd.reason` what kept a
/// part of the work out of the loop. `count` must divide the batch. Returns
/// false, and changes nothing, if no op can be split that many ways.
bool splitBatch(func::FuncOp function, Batch batch, int64_t count);

/// The same for the batch that it finds, or else it says why it cannot. One
/// micro-batch gets a loop only if the caller `needsLoop`.
LogicalResult splitIntoMicrobatches(func::FuncOp function, int64_t count,
                                    bool needsLoop = false);

/// Computes in chunks the temporaries of over `maxBytes`, such as the logits of
/// a large vocabulary or attention scores, so that they never exist whole.
/// Returns whether it changed anything.
bool chunkTemporaries(func::FuncOp function, int64_t maxBytes);

} // namespace mlir::spmd

#endif // SPMD_TRANSFORMS_TIMESPLIT_H
