//===- Cache.cpp - What earlier runs have compiled ------------------------===//

#include "Spmd/Support/Cache.h"
#include "Spmd/Support/WriteFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace mlir::spmd;

static constexpr uint64_t kCacheVersion = 1, kMostBytes = uint64_t(4) << 30;

Cache Cache::fromEnvironment() {
  SmallString<128> folder(sys::Process::GetEnv("SPMD_CACHE").value_or(""));
  if (folder.empty() && sys::path::cache_directory(folder))
    sys::path::append(folder, "shard-opt");
  if (folder.empty() || folder.equals_insensitive("off") || folder == "0" ||
      sys::fs::make_absolute(folder))
    return {};
  return Cache(std::string(folder));
}

std::string mlir::spmd::describeFile(StringRef path) {
  sys::fs::file_status status;
  if (sys::fs::status(path, status))
    return "";
  return formatv("{0} {1} {2}", path, status.getSize(),
                 status.getLastModificationTime().time_since_epoch().count());
}

static void writeWord(raw_ostream &os, uint64_t word) {
  support::endian::write(os, word, endianness::little);
}

std::string Cache::getPath(ArrayRef<StringRef> key) const {
  BLAKE3 hash;
  hash.update(formatv("{0} {1} {2}", kCacheVersion, LLVM_VERSION_STRING,
                      describeFile("/proc/self/exe"))
                  .str());
  for (StringRef part : key) {
    hash.update(formatv("\n{0}\n", part.size()).str());
    hash.update(part);
  }
  // LLVM prunes only the files that have this prefix.
  return folder + "/llvmcache-" + toHex(hash.final(), /*LowerCase=*/true);
}

std::optional<Cache::Contents> Cache::find(ArrayRef<StringRef> key) const {
  if (!*this)
    return std::nullopt;
  auto file = MemoryBuffer::getFile(getPath(key));
  if (!file || (*file)->getBufferSize() < sizeof(uint64_t))
    return std::nullopt;
  StringRef bytes = (*file)->getBuffer().drop_back(sizeof(uint64_t));
  if (xxh3_64bits(bytes) != support::endian::read64le(bytes.end()))
    return std::nullopt;
  DataExtractor reader(bytes, /*IsLittleEndian=*/true, /*AddressSize=*/8);
  DataExtractor::Cursor cursor(/*Offset=*/0);
  Contents contents;
  while (cursor && !reader.eof(cursor))
    contents.emplace_back(reader.getBytes(cursor, reader.getU64(cursor)));
  if (errorToBool(cursor.takeError()))
    return std::nullopt;
  return contents;
}

void Cache::store(ArrayRef<StringRef> key, const Contents &contents) const {
  // What it holds is run, so other users must not change it.
  if (!*this || sys::fs::create_directories(folder, /*IgnoreExisting=*/true,
                                            sys::fs::owner_all))
    return;
  std::string bytes;
  raw_string_ostream stream(bytes);
  for (const std::string &part : contents) {
    writeWord(stream, part.size());
    stream << part;
  }
  writeWord(stream, xxh3_64bits(bytes));
  consumeError(writeFile(getPath(key), [&](raw_ostream &os) {
    os << bytes;
    return Error::success();
  }));
  pruneCache(folder,
             {.Expiration = std::chrono::days(30), .MaxSizeBytes = kMostBytes});
}
