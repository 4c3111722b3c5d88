//===- Check.h - Hold a run against the evaluator ---------------*- C++ -*-===//

#ifndef SPMD_EXECUTION_CHECK_H
#define SPMD_EXECUTION_CHECK_H

#include "Spmd/Execution/Executable.h"

namespace mlir::spmd {

/// The shortest dimension that `module` looks up by an index from its data, if
/// it still shows one. Random integers should be below it.
std::optional<int64_t> findIndexBound(ModuleOp module);

/// Compares `results`, which `module` gave for `inputs`, with what the
/// evaluator makes of the whole program `reference`. Returns the greatest
/// relative error. On a mismatch, runs `module` again to name the first op that
/// differs. It is null for a library.
FailureOr<double> checkResults(ModuleOp module, ModuleOp reference,
                               StringRef entry, ArrayRef<HostTensor> inputs,
                               ArrayRef<Executable::Result> results,
                               const SpmdOptions &options);

} // namespace mlir::spmd

#endif // SPMD_EXECUTION_CHECK_H
