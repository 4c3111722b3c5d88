//===- Upgrade.h - Read the attributes of earlier releases ------*- C++ -*-===//

#ifndef SPMD_DIALECT_UPGRADE_H
#define SPMD_DIALECT_UPGRADE_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

/// Whether `attr` is the dictionary that `spmd.cost` was in release 0.1.
bool isFormerCost(Attribute attr);

/// Replaces such a dictionary by `spmd.cost` and `spmd.memory_budget`.
void upgradeAttributes(Operation *function);

} // namespace mlir::spmd

#endif // SPMD_DIALECT_UPGRADE_H
