//===- ReadArguments.cpp - Find a program's arguments in files ------------===//

#include "Conversion.h"
#include "Json.h"
#include "Messages.h"
#include "Npy.h"
#include "Safetensors.h"
#include "Spmd/Tensors/TensorFiles.h"
#include "Zip.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace mlir::spmd {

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
    name.consume_back_insensitive(".npy");
    catalog.add(name, [member] {
      return readNpy(member.size, [member](uint64_t length) {
        return member.readPrefix(length);
      });
    });
  }
  return catalog;
}

static Expected<TensorCatalog> openFile(StringRef path, size_t numArguments) {
  Expected<SharedBytes> file = mapFile(path);
  if (!file)
    return file.takeError();
  StringRef contents = file->str();

  if (isNpy(contents)) {
    if (numArguments != 1)
      return makeError("a .npy file holds one tensor, but the program takes "
                       "{0}; use a folder, .npz or safetensors",
                       numArguments);
    TensorCatalog catalog;
    catalog.add("arg0", [bytes = *file] { return readNpy(bytes); });
    return catalog;
  }
  if (isZip(contents))
    return openNpz(*file);
  // Before JSON, as a header's length may begin with the byte '{'.
  if (isSafetensors(contents))
    return readSafetensors(*file);
  if (startsJsonObject(contents))
    return readSafetensorsIndex(contents, sys::path::parent_path(path));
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
                                          size_t numArguments) {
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
  for (StringRef first : {"arg0", "arr_0"})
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
  Expected<TensorCatalog> catalog = openFile(path, numArguments);
  if (!catalog)
    return addContext(quote(sources.front()), catalog.takeError());
  return catalog;
}

static Expected<HostTensor>
readArgument(const TensorCatalog &catalog, StringRef name,
             const TensorSpec &expected,
             function_ref<void(const Twine &)> note) {
  Expected<StoredTensor> stored = catalog.read(name);
  if (!stored)
    return stored.takeError();
  return loadAs(*stored, expected, note);
}

Expected<std::vector<HostTensor>>
readArguments(StringRef path, ArrayRef<TensorSpec> expected,
              function_ref<void(const Twine &)> note) {
  size_t count = expected.size();
  Expected<TensorCatalog> catalog = sys::fs::is_directory(path)
                                        ? openFolder(path, count)
                                        : openFile(path, count);
  if (!catalog) {
    std::string subject = count == 0 ? "arguments" : "arg0";
    if (count > 1)
      subject += formatv(" to arg{0}", count - 1);
    return addContext("cannot read " + subject + " from '" + path + "'",
                      catalog.takeError());
  }

  bool isPositional = catalog->contains("arr_0") && !catalog->contains("arg0");
  auto getStoredName = [&](size_t i) {
    return (isPositional ? "arr_" : "arg") + std::to_string(i);
  };

  std::vector<HostTensor> arguments;
  for (auto [i, spec] : enumerate(expected)) {
    std::string name = getStoredName(i);
    std::string subject = formatv("arg{0} from '{1}'", i, path);
    if (StringRef part = catalog->getPart(name); !part.empty())
      subject += " (in " + quote(part) + ")";
    auto noteOnArgument = [&](const Twine &text) {
      note(subject + ": " + text);
    };
    if (Error error = readArgument(*catalog, name, spec, noteOnArgument)
                          .moveInto(arguments.emplace_back()))
      return addContext("cannot read " + subject, std::move(error));
  }
  // The file may have been made for another program, with other numbering.
  if (std::string surplus = getStoredName(count); catalog->contains(surplus))
    note("'" + path + "' also holds " + surplus +
         ", which the program does not take");
  return arguments;
}

} // namespace mlir::spmd
