//===- Lowering.h - From the per-device program to LLVM ---------*- C++ -*-===//

#ifndef SPMD_CODEGEN_LOWERING_H
#define SPMD_CODEGEN_LOWERING_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

/// The entry `f` of a lowered module is the global `spmd.program.f`, which is
/// the runtime's `SpmdProgram`.
constexpr StringLiteral kProgramPrefix = "spmd.program.";
/// In a module that was lowered for GPUs, this global holds the PTX.
constexpr StringLiteral kPtxSymbol = "spmd.ptx";

enum class Target { Cpu, Cuda };
FailureOr<Target> parseTarget(StringRef name, Location loc);

/// Adds the dialects that lowering makes.
void registerLoweringDialects(DialectRegistry &registry);

/// Replaces the per-device functions of `module` by the LLVM dialect.
LogicalResult lowerModule(ModuleOp module, Target target);

/// The CUDA toolkit's library of math functions, whether it is there or not.
std::string getLibdevicePath();

} // namespace mlir::spmd

#endif // SPMD_CODEGEN_LOWERING_H
