//===- ErrorFile.h - The first error, as JSON for programs ------*- C++ -*-===//

#ifndef SPMD_UTILS_ERRORFILE_H
#define SPMD_UTILS_ERRORFILE_H

#include "mlir/IR/Diagnostics.h"

namespace mlir::spmd {

/// Writes the first error of a context to a file, and lets other handlers see
/// it too. It must last as long as that context reports errors.
class ErrorFile {
public:
  /// An empty `path` asks for no file.
  explicit ErrorFile(StringRef path) : path(path) {}

  /// A later handler that accepts an error hides it, so call this after those.
  void watch(MLIRContext &context);

private:
  std::string path;
  bool isWritten = false;
};

/// Reports `error` at `loc`, with the packages that it names, if any.
LogicalResult emitIfError(Location loc, llvm::Error error);

} // namespace mlir::spmd

#endif // SPMD_UTILS_ERRORFILE_H
