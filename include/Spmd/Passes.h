//===- Passes.h - The passes, and the pipeline ------------------*- C++ -*-===//

#ifndef SPMD_PASSES_H
#define SPMD_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::spmd {

enum class GatherPolicy { Ignore, Remark, Error };
enum class PlanKind { Propagate, Minimize };
enum class Switch { Off, On };
enum class ReportFormat { Text, Json };

#define GEN_PASS_DECL
#include "Spmd/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "Spmd/Passes.h.inc"

/// Registers the dialects that programs use, and their sharding rules.
void registerDialects(DialectRegistry &registry);

} // namespace mlir::spmd

#endif // SPMD_PASSES_H
