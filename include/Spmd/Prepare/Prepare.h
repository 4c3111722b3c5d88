//===- Prepare.h - Normalize a program for planning -------------*- C++ -*-===//

#ifndef SPMD_PREPARE_PREPARE_H
#define SPMD_PREPARE_PREPARE_H

#include "Spmd/Dialect/Spmd.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Does what `--spmd-prepare` describes, to the functions that are neither
/// planned nor partitioned. `mesh` is for a module that has none.
LogicalResult prepare(ModuleOp module, MeshAttr mesh = {});

/// Removes casts to dynamic types from the inputs of concatenations.
void resolveShapes(Operation *function);

/// Checks that a function can be compiled or evaluated: its types, its nesting
/// and its aliases.
LogicalResult verifySupported(Operation *function);

/// Reads a mesh from items like "dp:2".
FailureOr<MeshAttr> parseMesh(ArrayRef<std::string> axes, Location loc);

/// Folds what only repeats or rearranges elements into its users, and merges
/// equal ops.
void simplify(func::FuncOp function);

/// Erases the ops in `block`, at any depth, whose results are not needed.
void eraseDeadOps(Block &block);

} // namespace mlir::spmd

#endif // SPMD_PREPARE_PREPARE_H
