//===- Reorder.h - Rewrite a function for an order --------------*- C++ -*-===//

#ifndef SPMD_LIB_BALANCE_REORDER_H
#define SPMD_LIB_BALANCE_REORDER_H

#include "Followers.h"
#include "Remapper.h"

namespace mlir::spmd {

/// Gives the order of `remapper` to all that follows it. Every tensor then has,
/// at each place, what it had at that place's row.
LogicalResult reorder(const Followers &followers, Remapper &remapper,
                      LoadAttr load);

} // namespace mlir::spmd

#endif // SPMD_LIB_BALANCE_REORDER_H
