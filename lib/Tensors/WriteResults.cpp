//===- WriteResults.cpp - Save a program's results in files ---------------===//

#include "Messages.h"
#include "Npy.h"
#include "Safetensors.h"
#include "Spmd/Support/OutputFiles.h"
#include "Spmd/Tensors/TensorFiles.h"
#include "Zip.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace mlir::spmd {

using Fill = function_ref<Error(ArrayRef<FilePlace>)>;

/// Whether `path` is a pipe or a device.
static bool isSpecial(StringRef path) {
  bool isOther = false;
  return !sys::fs::is_other(path, isOther) && isOther;
}

/// Returns the offset of the data.
static int64_t writeNpy(raw_ostream &os, const NamedTensor &tensor) {
  std::string header = makeNpyHeader(tensor.spec);
  os << header << tensor.bytes;
  return header.size();
}

static Error writeNpz(raw_fd_ostream &os, ArrayRef<NamedTensor> tensors) {
  std::vector<NewZipMember> members;
  for (const NamedTensor &tensor : tensors)
    members.push_back(
        {tensor.name + ".npy", makeNpyHeader(tensor.spec), tensor.bytes});
  return writeZip(os, members);
}

static Error finish(OutputFiles &files, ArrayRef<FilePlace> places, Fill fill) {
  if (Error error = fill ? fill(places) : Error::success())
    return error;
  return files.commit();
}

static Error writeFile(StringRef path, ArrayRef<NamedTensor> tensors,
                       Fill fill) {
  bool isSingleArray = path.ends_with_insensitive(".npy");
  if (isSingleArray && tensors.size() != 1)
    return makeError("a .npy file holds one tensor, but there are {0}; use a "
                     "folder, .npz or .safetensors",
                     tensors.size());
  if (!isSingleArray && !path.ends_with_insensitive(".npz"))
    for (const NamedTensor &tensor : tensors)
      if (tensor.spec.dtype == DType::I4)
        return makeError("safetensors has no i4 for {0}; use a folder or .npz",
                         tensor.name);
  std::vector<int64_t> offsets;
  std::optional<Error> content;
  auto write = [&](raw_fd_ostream &os) {
    if (isSingleArray)
      offsets = {writeNpy(os, tensors.front())};
    else if (path.ends_with_insensitive(".npz"))
      content = writeNpz(os, tensors);
    else
      offsets = writeSafetensors(os, tensors);
  };
  OutputFiles files;
  Error error = files.add(path, write);
  if (content && *content) {
    consumeError(std::move(error));
    return std::move(*content);
  }
  if (error)
    return error;
  std::vector<FilePlace> places;
  for (int64_t offset : offsets)
    places.push_back({files.getLastTemporary(), offset});
  return finish(files, places, fill);
}

static Error fillFolder(StringRef folder, ArrayRef<NamedTensor> tensors,
                        Fill fill) {
  OutputFiles files;
  std::vector<FilePlace> places;
  for (const NamedTensor &tensor : tensors) {
    SmallString<128> path(folder);
    sys::path::append(path, tensor.name + ".npy");
    if (fill && isSpecial(path))
      return makeError("{0} is not a regular file", quote(path));
    int64_t offset = 0;
    if (Error error = files.add(
            path, [&](raw_ostream &os) { offset = writeNpy(os, tensor); }))
      return addContext(sys::path::filename(path), std::move(error));
    places.push_back({files.getLastTemporary(), offset});
  }
  return finish(files, places, fill);
}

static Error createAndFillFolder(StringRef folder,
                                 ArrayRef<NamedTensor> tensors, Fill fill) {
  if (std::error_code code = sys::fs::create_directory(
          folder, /*IgnoreExisting=*/false, sys::fs::all_all))
    return errorCodeToError(code);
  Error error = fillFolder(folder, tensors, fill);
  if (error)
    sys::fs::remove(folder);
  return error;
}

static Error writeTensors(StringRef path, ArrayRef<NamedTensor> tensors,
                          Fill fill = nullptr) {
  return sys::fs::is_directory(path) ? fillFolder(path, tensors, fill)
         : path.ends_with("/")       ? createAndFillFolder(path, tensors, fill)
                                     : writeFile(path, tensors, fill);
}

/// A zip file needs checksums and a pipe cannot seek, so the parts meet in a
/// file that is then copied.
static Error spoolTensors(StringRef path, MutableArrayRef<NamedTensor> tensors,
                          Fill fill) {
  OutputFiles neverCommitted;
  if (Error error = neverCommitted.add(isSpecial(path) ? "spool" : path,
                                       [](raw_ostream &) {}))
    return error;
  std::vector<FilePlace> places;
  for (int64_t end = 0; const NamedTensor &tensor : tensors)
    places.push_back({neverCommitted.getLastTemporary(),
                      std::exchange(end, end + tensor.spec.getNumBytes())});
  if (Error error = fill(places))
    return error;
  Expected<SharedBytes> spool = mapFile(neverCommitted.getLastTemporary());
  if (!spool)
    return spool.takeError();
  for (auto [tensor, place] : zip(tensors, places))
    tensor.bytes = spool->str().substr(place.offset, tensor.spec.getNumBytes());
  return writeTensors(path, tensors);
}

static Error describe(Error error, StringRef what, StringRef path) {
  if (!error)
    return error;
  return addContext("cannot write " + what + " to '" + path + "'",
                    std::move(error));
}

static std::vector<NamedTensor> name(const std::string &prefix,
                                     ArrayRef<HostTensor> tensors) {
  std::vector<NamedTensor> named;
  for (auto [i, tensor] : enumerate(tensors))
    named.push_back({prefix + std::to_string(i), tensor.getSpec(),
                     StringRef(tensor.data(), tensor.getSpec().getNumBytes())});
  return named;
}

Error writeResults(StringRef path, ArrayRef<HostTensor> results) {
  return describe(writeTensors(path, name("result", results)), "results", path);
}

Error writeArguments(StringRef path, ArrayRef<HostTensor> arguments) {
  return describe(writeTensors(path, name("arg", arguments)), "arguments",
                  path);
}

Error writeResultsInParts(StringRef path, ArrayRef<TensorSpec> specs,
                          Fill fill) {
  std::vector<NamedTensor> tensors;
  for (auto [i, spec] : enumerate(specs))
    tensors.push_back({"result" + std::to_string(i), spec});
  bool needsSpool = isSpecial(path) || (path.ends_with_insensitive(".npz") &&
                                        !sys::fs::is_directory(path));
  return describe(needsSpool ? spoolTensors(path, tensors, fill)
                             : writeTensors(path, tensors, fill),
                  "results", path);
}

} // namespace mlir::spmd
