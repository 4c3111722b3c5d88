//===- Experts.h - How many slots routed rows get ---------------*- C++ -*-===//

#ifndef SPMD_RULES_EXPERTS_H
#define SPMD_RULES_EXPERTS_H

#include "mlir/IR/Operation.h"

namespace mlir::spmd {

/// How many slots the function of `op` gives to `rows` routed rows.
int64_t countSlots(Operation *op, int64_t rows);

} // namespace mlir::spmd

#endif // SPMD_RULES_EXPERTS_H
