//===- Check.h - Hold a run against the evaluator ---------------*- C++ -*-===//

#ifndef SPMD_EXECUTION_CHECK_H
#define SPMD_EXECUTION_CHECK_H

#include "Spmd/Execution/Executable.h"

namespace mlir::spmd {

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
