//===- Import.h - Read StableHLO --------------------------------*- C++ -*-===//
//
// StableHLO and Shardy are not dependencies. Three open dialects read their
// text into generic ops, and the importer checks those and converts them.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_IMPORT_IMPORT_H
#define SPMD_IMPORT_IMPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::spmd {

/// Lets `stablehlo`, `chlo` and `sdy` ops be parsed.
void registerStableHloSyntax(DialectRegistry &registry);

/// Converts those ops to linalg and `spmd`. Other modules are left alone.
LogicalResult importStableHlo(ModuleOp module);

/// A pass that calls `importStableHlo`.
std::unique_ptr<Pass> createImportPass();

/// The names of the ops that can be imported, sorted.
ArrayRef<StringRef> getImportedOps();

/// Reads a program's text, in UTF-8 or UTF-16 and with or without a byte order
/// mark. Refuses what MLIR's parser would crash on or explain badly.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readProgramText(StringRef path);
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
cleanProgramText(std::unique_ptr<llvm::MemoryBuffer> file);

} // namespace mlir::spmd

#endif // SPMD_IMPORT_IMPORT_H
