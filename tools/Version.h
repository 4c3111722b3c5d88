//===- Version.h - What the tools say to --version --------------*- C++ -*-===//

#ifndef SPMD_TOOLS_VERSION_H
#define SPMD_TOOLS_VERSION_H

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::spmd {

inline void printVersion(llvm::raw_ostream &os) {
  os << "shard-opt " SPMD_VERSION ", on MLIR " LLVM_VERSION_STRING "\n";
}

} // namespace mlir::spmd

#endif // SPMD_TOOLS_VERSION_H
