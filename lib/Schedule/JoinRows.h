//===- JoinRows.h - Fuse kernels across reductions --------------*- C++ -*-===//
//
// A softmax reduces each row, and then reads the row again. So do a
// normalization and the gradients of both. Where neighbouring tasks need only
// the same row of each other's results, one kernel runs them all on a row
// before it goes on to the next, and the row stays in cache.
//
// Row r of a tensor is the r-th of its equal parts, in row-major order.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SCHEDULE_JOINROWS_H
#define SPMD_LIB_SCHEDULE_JOINROWS_H

#include "Memory.h"

namespace mlir::spmd {

/// Marks the tasks that share a kernel, and adds to `sharing` what that asks of
/// their buffers.
void joinRows(Schedule &schedule, Sharing &sharing);

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_JOINROWS_H
