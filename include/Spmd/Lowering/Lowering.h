//===- Lowering.h - From the per-device program to LLVM ---------*- C++ -*-===//

#ifndef SPMD_LOWERING_LOWERING_H
#define SPMD_LOWERING_LOWERING_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

/// The entry `f` of a lowered module is the step function `spmd.step.f` and the
/// array `spmd.manifest.f`, as the runtime's `SpmdProgram` describes them.
constexpr StringLiteral kStepPrefix = "spmd.step.";
constexpr StringLiteral kManifestPrefix = "spmd.manifest.";

enum class Target { Cpu };
FailureOr<Target> parseTarget(StringRef name, Location loc);

/// Adds the dialects that lowering makes.
void registerLoweringDialects(DialectRegistry &registry);

/// Replaces the per-device functions of `module` by the LLVM dialect.
LogicalResult lowerModule(ModuleOp module, Target target);

} // namespace mlir::spmd

#endif // SPMD_LOWERING_LOWERING_H
