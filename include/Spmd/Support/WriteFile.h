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

/// For a file that is soon deleted, so that it need not wait for the disk.
llvm::Error writeScratchFile(llvm::StringRef path, llvm::StringRef contents);

/// Fails if `path` could not be written, so that a tool can say so before its
/// work. It may be a folder, or name a new one.
llvm::Error checkWritable(llvm::StringRef path);

/// For a tool's `main`, after `InitLLVM`. A full disk or a limit on the size of
/// files then gives a message from `tool` and a status of 1, and no crash.
void reportWriteErrors(llvm::StringRef tool);

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_WRITEFILE_H
