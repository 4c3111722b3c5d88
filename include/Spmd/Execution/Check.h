//===- Check.h - Hold a run against the evaluator ---------------*- C++ -*-===//

#ifndef SPMD_EXECUTION_CHECK_H
#define SPMD_EXECUTION_CHECK_H

#include "Spmd/Execution/Executable.h"

namespace mlir::spmd {

/// Seeded inputs of a scale that keeps a model's values moderate. Integers fit
/// the tables that `module` looks up, where it still shows them.
std::vector<HostTensor> drawInputs(ArrayRef<TensorSpec> specs, ModuleOp module,
                                   uint64_t seed);

/// Compares `results`, which `module` gave for `inputs`, with what the
/// evaluator makes of the whole program `reference`. Returns the greatest
/// relative error. On a mismatch, runs `module` again to name the first op that
/// differs.
FailureOr<double> checkResults(ModuleOp module, ModuleOp reference,
                               StringRef entry, ArrayRef<HostTensor> inputs,
                               ArrayRef<Executable::Result> results,
                               const SpmdOptions &options);

} // namespace mlir::spmd

#endif // SPMD_EXECUTION_CHECK_H
