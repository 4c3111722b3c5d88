//===- Localize.h - Show which elements depend on which ---------*- C++ -*-===//
//
// A sharding rule sees one op. A program can hide from every rule that its
// elements stay where they are: behind a sort, a computed index, a reshape or a
// loop. These rewrites give the same values in a spelling that shows it.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TRANSFORMS_LOCALIZE_H
#define SPMD_TRANSFORMS_LOCALIZE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Does what `--spmd-localize` describes.
void localize(func::FuncOp function);

/// Turns a loop that only maps the rows of split tensors into one in which each
/// device takes its own rows. `countWays` says how many devices split the first
/// dimension of a tensor. It is asked before anything changes, and only if
/// there is such a loop.
void spreadMapLoops(func::FuncOp function,
                    function_ref<int64_t(Value)> countWays);

/// These do what their passes describe, and return whether they changed
/// anything. With one device, rows need no spare slots.
bool dispatchRows(func::FuncOp function, bool hasSpareSlots = true);
bool stackMatrices(func::FuncOp function);

} // namespace mlir::spmd

#endif // SPMD_TRANSFORMS_LOCALIZE_H
