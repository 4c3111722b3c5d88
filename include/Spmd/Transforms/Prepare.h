//===- Prepare.h - Normalize a program for planning -------------*- C++ -*-===//

#ifndef SPMD_TRANSFORMS_PREPARE_H
#define SPMD_TRANSFORMS_PREPARE_H

#include "Spmd/Dialect/Spmd.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Does what `--spmd-prepare` describes, to the functions that are neither
/// planned nor partitioned. `mesh` is for a module that has none.
LogicalResult prepare(ModuleOp module, MeshAttr mesh = {});

/// Registers the dialects of upstream's that `prepare` converts.
void registerUpstreamDialects(DialectRegistry &registry);

/// Whether `op` is of one of those dialects.
bool isFromUpstreamDialect(Operation *op);

/// For a module that will be run and has no host. Inlines calls, converts
/// upstream's ops, and drops the symbols that are then of no use.
LogicalResult isolateProgram(ModuleOp module);

/// Makes the sums that may be split accumulate in f32, and round afterwards, so
/// that their terms travel in f32. It takes those in f16, whose terms could
/// overflow; those in bf16 that are widened next; and with `includesBF16`, all.
void widenAccumulators(func::FuncOp function, bool includesBF16 = false);

/// Undoes that for each product of a per-device program that is rounded at
/// once.
void narrowAccumulators(Block &body);

/// Checks that a function can be compiled or evaluated: its types, its nesting
/// and its aliases.
LogicalResult verifySupported(Operation *function);

/// Checks that no sum of its tensors' sizes can overflow. The scores of long
/// sequences may not pass this until attention is fused.
LogicalResult verifyTotalBytes(func::FuncOp function);

/// Reads a mesh from items like "dp:2".
FailureOr<MeshAttr> parseMesh(ArrayRef<std::string> axes, Location loc);

/// Writes one so: "dp:2,tp:4".
std::string spellMesh(MeshAttr mesh);

/// Folds what only repeats or rearranges elements into its users, and merges
/// equal ops.
void simplify(func::FuncOp function);

/// Erases the ops in `block`, at any depth, whose results are not needed.
void eraseDeadOps(Block &block);

} // namespace mlir::spmd

#endif // SPMD_TRANSFORMS_PREPARE_H
