//===- Passes.h - The export for XLA ----------------------------*- C++ -*-===//

#ifndef SPMD_EXPORT_PASSES_H
#define SPMD_EXPORT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::spmd {

#define GEN_PASS_DECL
#include "Spmd/Export/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "Spmd/Export/Passes.h.inc"

} // namespace mlir::spmd

#endif // SPMD_EXPORT_PASSES_H
