//===- TensorFiles.h - Read and write files of tensors ----------*- C++ -*-===//

#ifndef SPMD_TENSORS_TENSORFILES_H
#define SPMD_TENSORS_TENSORFILES_H

#include "Spmd/Tensors/HostTensor.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::spmd {

/// Reads `arg0`, `arg1`... from `path`, one for each of `expected`, and
/// converted to it. `note` is told of each conversion.
llvm::Expected<std::vector<HostTensor>>
readArguments(llvm::StringRef path, llvm::ArrayRef<TensorSpec> expected,
              llvm::function_ref<void(const llvm::Twine &)> note);

/// Writes `result0`, `result1`... to `path`, whose name picks the format. On
/// failure, whatever was at `path` is left as it was.
llvm::Error writeResults(llvm::StringRef path,
                         llvm::ArrayRef<HostTensor> results);

} // namespace mlir::spmd

#endif // SPMD_TENSORS_TENSORFILES_H
