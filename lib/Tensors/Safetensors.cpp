//===- Safetensors.cpp - The safetensors format ---------------------------===//

#include "Safetensors.h"

#include "Json.h"
#include "Messages.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace mlir::spmd {

constexpr uint64_t lengthBytes = 8;

constexpr std::pair<DType, StringLiteral> typeNames[] = {
    {DType::Bool, "BOOL"},
    {DType::I8, "I8"},
    {DType::I16, "I16"},
    {DType::I32, "I32"},
    {DType::I64, "I64"},
    {DType::U8, "U8"},
    {DType::U16, "U16"},
    {DType::U32, "U32"},
    {DType::U64, "U64"},
    {DType::F16, "F16"},
    {DType::BF16, "BF16"},
    {DType::F32, "F32"},
    {DType::F64, "F64"},
    {DType::F8E4M3FN, "F8_E4M3"},
    {DType::F8E5M2, "F8_E5M2"},
    // The format has no integers of 4 bits.
    {DType::U4, "U8"}};

namespace {
struct HeaderEntry {
  std::string name, dtype;
  std::vector<int64_t> shape;
  uint64_t begin = 0, end = 0;
};
} // namespace

bool isSafetensors(StringRef contents) {
  // There is no magic number, but text has no zeros where the length does.
  return contents.size() >= lengthBytes &&
         support::endian::read64le(contents.data()) <= UINT32_MAX &&
         (contents.size() == lengthBytes ||
          startsJsonObject(contents.drop_front(lengthBytes)));
}

static Expected<HeaderEntry> parseEntry(StringRef name,
                                        const json::Value &value) {
  HeaderEntry entry{name.str()};
  std::vector<uint64_t> offsets;
  json::Path::Root root;
  json::ObjectMapper mapper(value, root);
  if (!mapper || !mapper.map("dtype", entry.dtype) ||
      !mapper.map("shape", entry.shape) || !mapper.map("data_offsets", offsets))
    return addContext("the header entry " + quote(name) + " is malformed",
                      root.getError());
  if (offsets.size() != 2 || offsets[0] > offsets[1])
    return makeError("the data_offsets of {0} are not a range", quote(name));
  entry.begin = offsets[0];
  entry.end = offsets[1];
  return entry;
}

/// Data that is too short is left to `readEntry`, so that the error names the
/// first argument that is cut.
static Error checkRangesTile(MutableArrayRef<HeaderEntry> entries,
                             uint64_t dataSize) {
  sort(entries, [](const HeaderEntry &a, const HeaderEntry &b) {
    return std::tie(a.begin, a.end, a.name) < std::tie(b.begin, b.end, b.name);
  });
  uint64_t end = 0;
  for (const HeaderEntry &entry : entries) {
    if (entry.begin != end)
      return makeError("the data of {0} starts at byte {1}, not {2}; tensors "
                       "may not overlap or leave gaps",
                       quote(entry.name), entry.begin, end);
    end = entry.end;
  }
  if (end < dataSize)
    return makeError("{0} bytes follow the last tensor", dataSize - end);
  return Error::success();
}

static Expected<StoredTensor> readEntry(const HeaderEntry &entry,
                                        const SharedBytes &data) {
  const auto *type = find_if(
      typeNames, [&](auto known) { return known.second == entry.dtype; });
  if (type == std::end(typeNames))
    return makeError("the element type {0} is not supported",
                     quote(entry.dtype));
  TensorSpec spec{type->first, to_vector(entry.shape)};
  SharedBytes bytes = data.slice(entry.begin, entry.end - entry.begin);
  if (Error error = checkDataSize(spec, bytes.size))
    return error;
  return StoredTensor{.spec = spec, .fetch = [bytes] { return bytes; }};
}

Expected<TensorCatalog> readSafetensors(const SharedBytes &file) {
  if (!isSafetensors(file.str()))
    return makeError("not in safetensors format");
  uint64_t length = support::endian::read64le(file.start.get());
  StringRef text = file.str().substr(lengthBytes, length);
  if (text.size() < length)
    return makeError("the safetensors header is truncated: it claims {0} "
                     "bytes, but there are {1}",
                     length, text.size());
  Expected<json::Object> header = parseJsonObject(text);
  if (!header)
    return header.takeError();
  header->erase("__metadata__");

  std::vector<HeaderEntry> entries;
  for (const auto &[name, value] : *header)
    if (Error error = parseEntry(name, value).moveInto(entries.emplace_back()))
      return error;
  SharedBytes data = file.slice(lengthBytes + length);
  if (Error error = checkRangesTile(entries, data.size))
    return error;

  TensorCatalog catalog;
  for (const HeaderEntry &entry : entries)
    catalog.add(entry.name, [entry, data] { return readEntry(entry, data); });
  return catalog;
}

namespace {
class ShardFolder {
public:
  explicit ShardFolder(StringRef folder) : folder(folder) {}

  Expected<StoredTensor> read(StringRef shard, StringRef name) {
    if (!opened.contains(shard)) {
      Expected<TensorCatalog> catalog = open(shard);
      if (!catalog)
        return catalog.takeError();
      opened[shard] = std::move(*catalog);
    }
    return opened[shard].read(name);
  }

private:
  Expected<TensorCatalog> open(StringRef shard) const {
    if (sys::path::is_absolute(shard) || shard.contains('\0') ||
        is_contained(make_range(sys::path::begin(shard), sys::path::end(shard)),
                     ".."))
      return makeError("a shard must be inside the index's folder");
    SmallString<128> path(folder);
    sys::path::append(path, shard);
    Expected<SharedBytes> file = mapFile(path);
    if (!file)
      return file.takeError();
    return readSafetensors(*file);
  }

  std::string folder;
  StringMap<TensorCatalog> opened;
};
} // namespace

Expected<TensorCatalog> readSafetensorsIndex(StringRef text, StringRef folder) {
  Expected<json::Object> index = parseJsonObject(text);
  if (!index)
    return index.takeError();
  const json::Object *weightMap = index->getObject("weight_map");
  if (!weightMap)
    return makeError("the JSON has no 'weight_map' object, so it is not a "
                     "safetensors index");

  TensorCatalog catalog;
  auto shards = std::make_shared<ShardFolder>(folder);
  for (const auto &[name, value] : *weightMap) {
    std::optional<StringRef> shard = value.getAsString();
    if (!shard)
      return makeError("'weight_map' gives no file name for {0}", quote(name));
    catalog.add(
        name,
        [shards, shard = shard->str(), name = name.str()] {
          return shards->read(shard, name);
        },
        *shard);
  }
  return catalog;
}

std::vector<int64_t> writeSafetensors(raw_ostream &os,
                                      ArrayRef<NamedTensor> tensors) {
  // With wider types first and a padded header, every tensor is aligned.
  SmallVector<NamedTensor> ordered(tensors);
  sort(ordered, [](const NamedTensor &a, const NamedTensor &b) {
    return std::pair(-getByteWidth(a.spec.dtype), a.name) <
           std::pair(-getByteWidth(b.spec.dtype), b.name);
  });

  json::Object entries;
  StringMap<int64_t> starts;
  uint64_t offset = 0;
  for (const NamedTensor &tensor : ordered) {
    const auto *type = find_if(typeNames, [&](auto known) {
      return known.first == tensor.spec.dtype;
    });
    uint64_t end = offset + tensor.spec.getNumBytes();
    starts[tensor.name] = offset;
    entries[tensor.name] =
        json::Object{{"dtype", type->second},
                     {"shape", json::Array(tensor.spec.shape)},
                     {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header = formatv("{0}", json::Value(std::move(entries)));
  header.resize(alignTo(header.size(), 8), ' ');

  support::endian::write<uint64_t>(os, header.size(), endianness::little);
  os << header;
  for (const NamedTensor &tensor : ordered)
    os << tensor.bytes;
  std::vector<int64_t> offsets;
  for (const NamedTensor &tensor : tensors)
    offsets.push_back(8 + header.size() + starts[tensor.name]);
  return offsets;
}

} // namespace mlir::spmd
