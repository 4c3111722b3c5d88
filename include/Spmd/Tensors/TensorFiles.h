//===- TensorFiles.h - Read and write files of tensors ----------*- C++ -*-===//

#ifndef SPMD_TENSORS_TENSORFILES_H
#define SPMD_TENSORS_TENSORFILES_H

#include "Spmd/Tensors/HostTensor.h"
#include "llvm/Support/Error.h"

#include <functional>
#include <vector>

namespace mlir::spmd {

/// Told of each conversion, and of what else looks wrong but is not.
using NoteFn = llvm::function_ref<void(const llvm::Twine &)>;
/// Copies `count` elements of a row-major tensor, from `first` on.
using ReadRunFn =
    llvm::function_ref<void(int64_t first, int64_t count, char *target)>;

/// Lets `use` read any runs of an argument. Only those are read and converted,
/// though a compressed tensor is first inflated whole.
using ArgumentReader =
    std::function<llvm::Error(llvm::function_ref<void(ReadRunFn)> use)>;

/// Finds `arg0`, `arg1`... in `path`, one for each of `expected`, and checks
/// their headers. `note` must outlive the readers.
llvm::Expected<std::vector<ArgumentReader>>
openArguments(llvm::StringRef path, llvm::ArrayRef<TensorSpec> expected,
              NoteFn note);

llvm::Expected<HostTensor> readWhole(const ArgumentReader &reader,
                                     const TensorSpec &spec);
/// Opens the arguments and reads them whole.
llvm::Expected<std::vector<HostTensor>>
readArguments(llvm::StringRef path, llvm::ArrayRef<TensorSpec> expected,
              NoteFn note);
/// The same for those that are `wanted`, which are all that `path` need hold.
llvm::Expected<std::vector<HostTensor>>
readSomeArguments(llvm::StringRef path, llvm::ArrayRef<TensorSpec> expected,
                  llvm::ArrayRef<size_t> wanted, NoteFn note);
/// The same, for `result0`, `result1`...
llvm::Expected<std::vector<HostTensor>>
readResults(llvm::StringRef path, llvm::ArrayRef<TensorSpec> expected,
            NoteFn note);

/// Writes `result0`, `result1`... to `path`, whose name picks the format. On
/// failure, whatever was at `path` is left as it was.
llvm::Error writeResults(llvm::StringRef path,
                         llvm::ArrayRef<HostTensor> results);
llvm::Error writeArguments(llvm::StringRef path,
                           llvm::ArrayRef<HostTensor> arguments);

/// Where a tensor's row-major bytes belong, in a temporary file.
struct FilePlace {
  std::string path;
  int64_t offset;
};
/// As `writeResults`, but leaves the data to `fill`, so that several processes
/// can each write their part.
llvm::Error writeResultsInParts(
    llvm::StringRef path, llvm::ArrayRef<TensorSpec> specs,
    llvm::function_ref<llvm::Error(llvm::ArrayRef<FilePlace>)> fill);

} // namespace mlir::spmd

#endif // SPMD_TENSORS_TENSORFILES_H
