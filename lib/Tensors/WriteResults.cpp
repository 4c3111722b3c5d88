//===- WriteResults.cpp - Save a program's results in files ---------------===//

#include "Messages.h"
#include "Npy.h"
#include "OutputFiles.h"
#include "Safetensors.h"
#include "Spmd/Tensors/TensorFiles.h"
#include "Zip.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace mlir::spmd {

static void writeNpy(raw_ostream &os, const NamedTensor &tensor) {
  os << makeNpyHeader(tensor.spec) << tensor.bytes;
}

static void writeNpz(raw_ostream &os, ArrayRef<NamedTensor> tensors) {
  ZipWriter zip(os);
  for (const NamedTensor &tensor : tensors)
    zip.add(tensor.name + ".npy", {makeNpyHeader(tensor.spec), tensor.bytes});
  zip.finish();
}

static Error writeFile(StringRef path, ArrayRef<NamedTensor> tensors) {
  bool isSingleArray = path.ends_with_insensitive(".npy");
  if (isSingleArray && tensors.size() != 1)
    return makeError("a .npy file holds one tensor, but there are {0}; use a "
                     "folder, .npz or .safetensors",
                     tensors.size());
  auto write = [&](raw_ostream &os) {
    if (isSingleArray)
      writeNpy(os, tensors.front());
    else if (path.ends_with_insensitive(".npz"))
      writeNpz(os, tensors);
    else
      writeSafetensors(os, tensors);
  };
  OutputFiles files;
  if (Error error = files.add(path, write))
    return error;
  return files.commit();
}

static Error fillFolder(StringRef folder, ArrayRef<NamedTensor> tensors) {
  OutputFiles files;
  for (const NamedTensor &tensor : tensors) {
    SmallString<128> path(folder);
    sys::path::append(path, tensor.name + ".npy");
    if (Error error =
            files.add(path, [&](raw_ostream &os) { writeNpy(os, tensor); }))
      return addContext(sys::path::filename(path), std::move(error));
  }
  return files.commit();
}

static Error createAndFillFolder(StringRef folder,
                                 ArrayRef<NamedTensor> tensors) {
  if (std::error_code code = sys::fs::create_directory(
          folder, /*IgnoreExisting=*/false, sys::fs::all_all))
    return errorCodeToError(code);
  Error error = fillFolder(folder, tensors);
  if (error)
    sys::fs::remove(folder);
  return error;
}

Error writeResults(StringRef path, ArrayRef<HostTensor> results) {
  std::vector<NamedTensor> tensors;
  for (auto [i, result] : enumerate(results))
    tensors.push_back(
        {"result" + std::to_string(i), result.getSpec(),
         StringRef(result.data(), result.getSpec().getNumBytes())});

  Error error = sys::fs::is_directory(path) ? fillFolder(path, tensors)
                : path.ends_with("/")       ? createAndFillFolder(path, tensors)
                                            : writeFile(path, tensors);
  if (error)
    return addContext("cannot write results to '" + path + "'",
                      std::move(error));
  return Error::success();
}

} // namespace mlir::spmd
