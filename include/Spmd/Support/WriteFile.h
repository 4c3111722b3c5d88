//===- WriteFile.h - Write a file whole, or not at all ----------*- C++ -*-===//

#ifndef SPMD_SUPPORT_WRITEFILE_H
#define SPMD_SUPPORT_WRITEFILE_H

#include "llvm/Support/Error.h"

namespace mlir::spmd {

/// Replaces the file at `path` once `write` has succeeded; "-" is the standard
/// output. Unlike `llvm::writeToOutput`, this writes through a link, pipe or
/// device, and never puts a plain file in its place.
llvm::Error
writeFile(llvm::StringRef path,
          llvm::function_ref<llvm::Error(llvm::raw_ostream &)> write);

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_WRITEFILE_H
