//===- ReadArguments.cpp - Find a program's arguments in files ------------===//

#include "Conversion.h"
#include "Json.h"
#include "Messages.h"
#include "Npy.h"
#include "Safetensors.h"
#include "Spmd/Tensors/TensorFiles.h"
#include "Zip.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace mlir::spmd {

static Error refuseTorchFile() {
  return makeError("it is a pickle, as torch.save writes, and those are not "
                   "read; use safetensors.torch.save_file");
}

static Expected<TensorCatalog> openNpz(const SharedBytes &file) {
  Expected<std::vector<ZipMember>> members = readZipDirectory(file);
  if (!members)
    return members.takeError();
  TensorCatalog catalog;
  for (const ZipMember &member : *members) {
    if (member.name.ends_with("/"))
      continue;
    // Zipping a folder of .npy files puts its name before theirs.
    StringRef name = sys::path::filename(member.name);
    if (name == "data.pkl")
      return refuseTorchFile();
    name.consume_back_insensitive(".npy");
    catalog.add(name, [member] {
      return readNpy(member.size, [member](uint64_t length) {
        return member.readPrefix(length);
      });
    });
  }
  return catalog;
}

static Expected<TensorCatalog>
openFile(StringRef path, const std::string &prefix, ArrayRef<size_t> wanted) {
  Expected<SharedBytes> file = mapFile(path);
  if (!file)
    return file.takeError();
  StringRef contents = file->str();

  if (isNpy(contents)) {
    if (wanted.size() != 1)
      return makeError("a .npy file holds one tensor, but the program takes "
                       "{0}; use a folder, .npz or safetensors",
                       wanted.size());
    TensorCatalog catalog;
    catalog.add(prefix + std::to_string(wanted[0]),
                [bytes = *file] { return readNpy(bytes); });
    return catalog;
  }
  if (isZip(contents))
    return openNpz(*file);
  // Before JSON, as a header's length may begin with the byte '{'.
  if (isSafetensors(contents))
    return readSafetensors(*file);
  if (startsJsonObject(contents))
    return readSafetensorsIndex(contents, sys::path::parent_path(path));
  // The first instruction of a pickle gives its protocol, from 2 to 5.
  if (contents.size() > 1 && contents[0] == '\x80' && contents[1] >= 2 &&
      contents[1] <= 5)
    return refuseTorchFile();
  if (contents.empty())
    return makeError("the file is empty");
  return makeError(
      "not safetensors, a safetensors index, .npz or .npy; it begins {0}",
      quote(contents.take_front(40)));
}

static Expected<std::vector<std::string>> listFolder(StringRef folder) {
  std::vector<std::string> paths;
  std::error_code code;
  for (sys::fs::directory_iterator it(folder, code), end; !code && it != end;
       it.increment(code))
    if (!sys::path::filename(it->path()).starts_with("."))
      paths.push_back(it->path());
  if (code)
    return errorCodeToError(code);
  return paths;
}

static Expected<StoredTensor> readNpyFile(StringRef path) {
  Expected<SharedBytes> file = mapFile(path);
  if (!file)
    return file.takeError();
  return readNpy(*file);
}

static Expected<TensorCatalog> openFolder(StringRef folder,
                                          const std::string &prefix,
                                          ArrayRef<size_t> wanted) {
  Expected<std::vector<std::string>> paths = listFolder(folder);
  if (!paths)
    return paths.takeError();

  TensorCatalog arrays;
  std::vector<std::string> indexes, models;
  for (const std::string &path : *paths) {
    StringRef name = sys::path::filename(path);
    if (name.ends_with_insensitive(".npy"))
      arrays.add(
          sys::path::stem(name), [path] { return readNpyFile(path); }, name);
    else if (name.ends_with_insensitive("index.json"))
      indexes.push_back(name.str());
    else if (name.ends_with_insensitive(".safetensors"))
      models.push_back(name.str());
  }

  // Safetensors files beside an index are its shards, and beside argument
  // arrays they are likely to be results.
  std::vector<std::string> sources = indexes;
  std::string number = std::to_string(wanted.empty() ? 0 : wanted[0]);
  for (const std::string &first : {prefix + number, "arr_" + number})
    if (arrays.contains(first)) {
      if (indexes.empty())
        return arrays;
      sources.push_back(arrays.getPart(first).str());
    }
  if (sources.empty())
    sources = models;
  if (sources.empty())
    return arrays;
  if (sources.size() > 1)
    return makeError("the folder holds {0}; name the one file or index to read",
                     quoteList(sources));

  SmallString<128> path(folder);
  sys::path::append(path, sources.front());
  Expected<TensorCatalog> catalog = openFile(path, prefix, wanted);
  if (!catalog)
    return addContext(quote(sources.front()), catalog.takeError());
  return catalog;
}

static Expected<ArgumentReader> openTensor(const TensorCatalog &catalog,
                                           StringRef name,
                                           const TensorSpec &expected,
                                           const std::string &subject,
                                           NoteFn note) {
  Expected<StoredTensor> stored = catalog.read(name);
  if (!stored)
    return stored.takeError();
  if (Error error = checkCompatible(*stored, expected))
    return error;
  if (stored->isUntyped)
    stored->spec.dtype = expected.dtype;
  return [stored = std::move(*stored), type = expected.dtype, subject,
          note](function_ref<void(ReadRunFn)> use) -> Error {
    Expected<SharedBytes> bytes = stored.fetch();
    if (!bytes)
      return addContext("cannot read " + subject, bytes.takeError());
    Converter converter(stored, bytes->start.get(), type);
    use([&](int64_t first, int64_t count, char *target) {
      converter.read(first, count, target);
    });
    if (Error error = converter.finish(
            [&](const Twine &text) { note(subject + ": " + text); }))
      return addContext("cannot read " + subject, std::move(error));
    return Error::success();
  };
}

/// Opens the tensors whose names are `prefix` and a `wanted` number.
static Expected<std::vector<ArgumentReader>>
openTensors(StringRef path, const std::string &prefix,
            ArrayRef<TensorSpec> expected, ArrayRef<size_t> wanted,
            NoteFn note) {
  size_t count = expected.size();
  Expected<TensorCatalog> catalog = sys::fs::is_directory(path)
                                        ? openFolder(path, prefix, wanted)
                                        : openFile(path, prefix, wanted);
  if (!catalog) {
    std::string subject = count == 0 ? "arguments" : prefix + "0";
    if (count > 1)
      subject += formatv(" to {0}{1}", prefix, count - 1);
    return addContext("cannot read " + subject + " from '" + path + "'",
                      catalog.takeError());
  }

  bool isPositional =
      catalog->contains("arr_0") && !catalog->contains(prefix + "0");
  auto getStoredName = [&](size_t i) {
    return (isPositional ? "arr_" : prefix) + std::to_string(i);
  };

  std::vector<ArgumentReader> readers;
  for (size_t i : wanted) {
    std::string name = getStoredName(i);
    std::string subject = formatv("{0}{1} from '{2}'", prefix, i, path);
    if (StringRef part = catalog->getPart(name); !part.empty())
      subject += " (in " + quote(part) + ")";
    if (Error error = openTensor(*catalog, name, expected[i], subject, note)
                          .moveInto(readers.emplace_back()))
      return addContext("cannot read " + subject, std::move(error));
  }
  // The file may have been made for another program, with other numbering.
  if (std::string surplus = getStoredName(count); catalog->contains(surplus))
    note("'" + path + "' also holds " + surplus +
         ", which the program does not take");
  return readers;
}

static SmallVector<size_t> getAll(ArrayRef<TensorSpec> expected) {
  return to_vector(seq(expected.size()));
}

Expected<std::vector<ArgumentReader>>
openArguments(StringRef path, ArrayRef<TensorSpec> expected, NoteFn note) {
  return openTensors(path, "arg", expected, getAll(expected), note);
}

Expected<HostTensor> readWhole(const ArgumentReader &reader,
                               const TensorSpec &spec) {
  HostTensor tensor(spec);
  if (Error error = reader([&](ReadRunFn read) {
        read(0, spec.getNumElements(), tensor.data());
      }))
    return error;
  return tensor;
}

static Expected<std::vector<HostTensor>>
readTensors(StringRef path, const std::string &prefix,
            ArrayRef<TensorSpec> expected, ArrayRef<size_t> wanted,
            NoteFn note) {
  auto readers = openTensors(path, prefix, expected, wanted, note);
  if (!readers)
    return readers.takeError();
  std::vector<HostTensor> tensors;
  for (auto [reader, i] : zip(*readers, wanted))
    if (Error error =
            readWhole(reader, expected[i]).moveInto(tensors.emplace_back()))
      return error;
  return tensors;
}

Expected<std::vector<HostTensor>>
readArguments(StringRef path, ArrayRef<TensorSpec> expected, NoteFn note) {
  return readTensors(path, "arg", expected, getAll(expected), note);
}

Expected<std::vector<HostTensor>>
readSomeArguments(StringRef path, ArrayRef<TensorSpec> expected,
                  ArrayRef<size_t> wanted, NoteFn note) {
  return readTensors(path, "arg", expected, wanted, note);
}

Expected<std::vector<HostTensor>>
readResults(StringRef path, ArrayRef<TensorSpec> expected, NoteFn note) {
  return readTensors(path, "result", expected, getAll(expected), note);
}

} // namespace mlir::spmd
