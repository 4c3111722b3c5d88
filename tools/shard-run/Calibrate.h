//===- Calibrate.h - Measure a back end, for the cost model -----*- C++ -*-===//

#ifndef SPMD_TOOLS_SHARD_RUN_CALIBRATE_H
#define SPMD_TOOLS_SHARD_RUN_CALIBRATE_H

#include "mlir/IR/MLIRContext.h"

namespace mlir::spmd {

/// Runs small programs on `numRanks` ranks of the back end that the flags name,
/// and writes what they took to `path`, as a cluster file.
void calibrate(MLIRContext &context, int64_t numRanks, StringRef path);

} // namespace mlir::spmd

#endif // SPMD_TOOLS_SHARD_RUN_CALIBRATE_H
