//===- Passes.h - The passes, and the pipeline ------------------*- C++ -*-===//

#ifndef SPMD_PASSES_H
#define SPMD_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::spmd {

enum class GatherPolicy { Ignore, Remark, Error };
enum class PlanKind { Propagate, Minimize };
enum class Switch { Off, On };
enum class ReportFormat { Text, Json, Html };
enum class AdvicePolicy { Auto, Full, Off };

#define GEN_PASS_DECL
#include "Spmd/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "Spmd/Passes.h.inc"

/// Puts the names that values have in `text`, which MLIR's parser forgets, into
/// their locations. `path` is what locations call that text.
std::unique_ptr<Pass> createNameValuesPass(StringRef path, StringRef text);

/// For the end of a pipeline whose output is saved: copies origins from
/// locations, which are not printed, to attributes.
std::unique_ptr<Pass> createSaveOriginsPass();

/// Registers the dialects that programs use, and their sharding rules.
void registerDialects(DialectRegistry &registry);

} // namespace mlir::spmd

#endif // SPMD_PASSES_H
