//===- HostSymbols.h - Keep a host's symbols from the passes ----*- C++ -*-===//

#ifndef SPMD_LIB_PASSES_HOSTSYMBOLS_H
#define SPMD_LIB_PASSES_HOSTSYMBOLS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::spmd {

/// The passes take every function of a module for a tensor program, and drop
/// the private ones. While this object lives, what belongs to a host is kept
/// from them: nested modules, LLVM's symbols, and the private functions that a
/// foreign op refers to. A module with no public function is left as it is.
class HostSymbols {
public:
  explicit HostSymbols(ModuleOp module);
  ~HostSymbols();

private:
  ModuleOp module;
  SmallVector<OwningOpRef<Operation *>> kept;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PASSES_HOSTSYMBOLS_H
