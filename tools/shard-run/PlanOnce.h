//===- PlanOnce.h - Plan once for all runs and processes --------*- C++ -*-===//

#ifndef SPMD_TOOLS_SHARD_RUN_PLANONCE_H
#define SPMD_TOOLS_SHARD_RUN_PLANONCE_H

#include "Spmd/Support/Cache.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::spmd {

/// The per-device program of `module`, or null after an error. It comes from
/// `cache` if it is there. If it `isShared`, it comes from the first of MPI's
/// processes, which must all call this.
OwningOpRef<ModuleOp> planOnce(ModuleOp module, StringRef entry,
                               const Cache &cache, bool isShared);

} // namespace mlir::spmd

#endif // SPMD_TOOLS_SHARD_RUN_PLANONCE_H
