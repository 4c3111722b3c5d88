//===- Passes.h - Conversions to other dialects -----------------*- C++ -*-===//

#ifndef SPMD_CONVERSION_PASSES_H
#define SPMD_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::spmd {

#define GEN_PASS_DECL
#include "Spmd/Conversion/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "Spmd/Conversion/Passes.h.inc"

} // namespace mlir::spmd

#endif // SPMD_CONVERSION_PASSES_H
