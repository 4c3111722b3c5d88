//===- Zip.cpp - The part of the zip format that .npz uses ----------------===//

#include "Zip.h"

#include "Messages.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/EndianStream.h"

#define ZLIB_CONST
#include <zlib.h>

using namespace llvm;

namespace mlir::spmd {

constexpr StringLiteral localSignature = "PK\3\4";
constexpr StringLiteral entrySignature = "PK\1\2";
constexpr StringLiteral endSignature = "PK\5\6";
constexpr StringLiteral end64Signature = "PK\6\6";
constexpr StringLiteral locatorSignature = "PK\6\7";
constexpr uint64_t endBytes = 22;
constexpr uint64_t locatorBytes = 20;
constexpr uint16_t zip64Tag = 1;
constexpr uint16_t zip64Version = 45;
/// Stands in a 32-bit field whose value is in a zip64 record.
constexpr uint32_t seeZip64 = UINT32_MAX;
constexpr uint16_t encryptedFlag = 1;
constexpr uint16_t storedMethod = 0;
constexpr uint16_t deflatedMethod = 8;

constexpr uint64_t maxMembers = 100'000;
/// The most that deflate can achieve.
constexpr uint64_t maxDeflateRatio = 1032;
/// Verifying larger stored members would defeat mapping them.
constexpr uint64_t maxVerifiedBytes = 1 << 20;

static uint32_t updateChecksum(uint32_t checksum, StringRef bytes) {
  // zlib takes a null pointer as a request to start again.
  return bytes.empty() ? checksum
                       : crc32_z(checksum, bytes.bytes_begin(), bytes.size());
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {
/// Reads little-endian fields. Past the end it yields zeros and turns false.
class FieldReader {
public:
  explicit FieldReader(StringRef bytes, uint64_t offset = 0) : rest(bytes) {
    take(offset);
  }

  StringRef take(uint64_t length) {
    isValid &= length <= rest.size();
    StringRef field = rest.take_front(length);
    rest = rest.substr(length);
    return field;
  }

  template <typename T>
  T read() {
    StringRef field = take(sizeof(T));
    return isValid ? support::endian::read<T>(field.data(), endianness::little)
                   : 0;
  }

  void expect(StringRef signature) {
    isValid &= take(signature.size()) == signature;
  }

  explicit operator bool() const { return isValid; }

private:
  StringRef rest;
  bool isValid = true;
};

struct DirectoryLocation {
  uint64_t numMembers, offset;
};
} // namespace

bool isZip(StringRef contents) {
  return contents.starts_with(localSignature) ||
         contents.starts_with(endSignature);
}

static Expected<DirectoryLocation> locateDirectory(StringRef archive) {
  // A comment of up to 64 KiB may follow the end record.
  StringRef tail = archive.take_back(endBytes + UINT16_MAX);
  size_t found = tail.substr(0, tail.size() - (endBytes - endSignature.size()))
                     .rfind(endSignature);
  if (found == StringRef::npos)
    return makeError("the zip archive is truncated: it has no directory");
  uint64_t endOffset = archive.size() - tail.size() + found;

  DirectoryLocation location;
  FieldReader end(archive, endOffset + 10);
  location.numMembers = end.read<uint16_t>();
  end.take(4); // Size of the directory.
  location.offset = end.read<uint32_t>();

  StringRef locator = archive.take_front(endOffset).take_back(locatorBytes);
  if (locator.starts_with(locatorSignature)) {
    end = FieldReader(archive, FieldReader(locator, 8).read<uint64_t>());
    end.expect(end64Signature);
    end.take(28); // Record size, versions, and what concerns split archives.
    location.numMembers = end.read<uint64_t>();
    end.take(8); // Size of the directory.
    location.offset = end.read<uint64_t>();
  }
  if (!end)
    return makeError("the zip directory is damaged");
  return location;
}

static bool readZip64Fields(FieldReader extra, ZipMember &member) {
  while (extra && extra.read<uint16_t>() != zip64Tag)
    extra.take(extra.read<uint16_t>());
  FieldReader fields(extra.take(extra.read<uint16_t>()));
  for (uint64_t *field :
       {&member.size, &member.compressedSize, &member.headerOffset})
    if (*field == seeZip64)
      *field = fields.read<uint64_t>();
  return bool(fields);
}

static bool readEntry(FieldReader &reader, ZipMember &member) {
  reader.expect(entrySignature);
  reader.take(4); // Versions.
  member.flags = reader.read<uint16_t>();
  member.method = reader.read<uint16_t>();
  reader.take(4); // Time and date.
  member.checksum = reader.read<uint32_t>();
  member.compressedSize = reader.read<uint32_t>();
  member.size = reader.read<uint32_t>();
  auto nameLength = reader.read<uint16_t>();
  auto extraLength = reader.read<uint16_t>();
  auto commentLength = reader.read<uint16_t>();
  reader.take(8); // Disk and attributes.
  member.headerOffset = reader.read<uint32_t>();
  member.name = reader.take(nameLength);
  FieldReader extra(reader.take(extraLength));
  reader.take(commentLength);
  return reader && readZip64Fields(extra, member);
}

Expected<std::vector<ZipMember>> readZipDirectory(const SharedBytes &archive) {
  Expected<DirectoryLocation> location = locateDirectory(archive.str());
  if (!location)
    return location.takeError();
  if (location->numMembers > maxMembers)
    return makeError("the zip archive claims {0} members; the limit is {1}",
                     location->numMembers, maxMembers);

  std::vector<ZipMember> members;
  FieldReader reader(archive.str(), location->offset);
  while (members.size() < location->numMembers) {
    members.push_back({archive});
    if (!readEntry(reader, members.back()))
      return makeError("the zip directory is damaged");
  }
  return members;
}

static Expected<SharedBytes> findCompressedData(const ZipMember &member) {
  FieldReader reader(member.archive.str(), member.headerOffset);
  reader.expect(localSignature);
  reader.take(22); // Fields that the directory repeats.
  auto nameLength = reader.read<uint16_t>();
  auto extraLength = reader.read<uint16_t>();
  StringRef name = reader.take(nameLength);
  reader.take(extraLength);
  StringRef data = reader.take(member.compressedSize);
  if (!reader || name != member.name)
    return makeError(
        "the zip member is truncated or not where the directory says");
  return member.archive.slice(data.begin() - member.archive.str().begin(),
                              data.size());
}

static Expected<SharedBytes> inflatePrefix(StringRef input, uint64_t length) {
  SharedBytes output{{static_cast<char *>(std::malloc(length + 1)), std::free},
                     length};
  z_stream stream = {};
  if (!output.start || inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    return makeError("out of memory for inflating {0} bytes", length);
  scope_exit release([&] { inflateEnd(&stream); });

  stream.next_in = input.bytes_begin();
  stream.next_out = reinterpret_cast<Bytef *>(output.start.get());
  // zlib takes at most 4 GiB in one call.
  for (int status = Z_OK; status == Z_OK && stream.total_out < length;) {
    stream.avail_in =
        std::min<uint64_t>(input.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<uint64_t>(length - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (stream.total_out < length)
    return makeError("the compressed data is damaged or truncated");
  return output;
}

Expected<SharedBytes> ZipMember::readPrefix(uint64_t length) const {
  if (flags & encryptedFlag)
    return makeError("the zip member is encrypted");
  if (method != storedMethod && method != deflatedMethod)
    return makeError(
        "zip compression method {0} is not supported; only deflate is", method);
  Expected<SharedBytes> data = findCompressedData(*this);
  if (!data)
    return data;
  bool isDeflated = method == deflatedMethod;
  if (isDeflated ? size / maxDeflateRatio > compressedSize
                 : size != compressedSize)
    return makeError("the zip member claims {0} bytes, which its {1} bytes in "
                     "the archive cannot hold",
                     size, compressedSize);

  length = std::min(length, size);
  Expected<SharedBytes> prefix =
      isDeflated ? inflatePrefix(data->str(), length) : data->slice(0, length);
  bool verifies = length == size && (isDeflated || size <= maxVerifiedBytes);
  if (prefix && verifies && updateChecksum(0, prefix->str()) != checksum)
    return makeError("the zip member is damaged: its checksum does not match");
  return prefix;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

/// Each field is as wide as its type.
template <typename... Ts>
static void writeFields(raw_ostream &os, Ts... fields) {
  (support::endian::write(os, fields, endianness::little), ...);
}

void ZipWriter::add(StringRef name, ArrayRef<StringRef> pieces) {
  uint64_t offset = getOffset(), size = 0;
  uint32_t checksum = 0;
  for (StringRef piece : pieces) {
    size += piece.size();
    checksum = updateChecksum(checksum, piece);
  }
  auto writeCommonFields = [&](raw_ostream &to, uint16_t extraLength) {
    // 1 January 1980, so that equal results make equal files.
    constexpr uint16_t flags = 0, time = 0, date = 0x21;
    writeFields(to, zip64Version, flags, storedMethod, time, date, checksum,
                seeZip64, seeZip64, uint16_t(name.size()), extraLength);
  };

  os << localSignature;
  writeCommonFields(os, /*extraLength=*/20);
  os << name;
  writeFields(os, zip64Tag, /*length=*/uint16_t(16), size, size);
  for (StringRef piece : pieces)
    os << piece;

  raw_string_ostream entry(directory);
  entry << entrySignature;
  writeFields(entry, zip64Version);
  writeCommonFields(entry, /*extraLength=*/28);
  entry.write_zeros(10); // Comment length, disk and attributes.
  writeFields(entry, seeZip64);
  entry << name;
  writeFields(entry, zip64Tag, /*length=*/uint16_t(24), size, size, offset);
  ++numMembers;
}

void ZipWriter::finish() {
  uint64_t offset = getOffset(), size = directory.size();
  if (numMembers == 0) {
    // NumPy knows an empty archive only if it opens with the plain end record.
    os << endSignature;
    os.write_zeros(endBytes - endSignature.size());
    return;
  }
  os << directory << end64Signature;
  writeFields(os, /*length=*/uint64_t(44), zip64Version, zip64Version,
              /*disks=*/uint64_t(0), numMembers, numMembers, size, offset);
  os << locatorSignature;
  writeFields(os, /*disk=*/uint32_t(0), offset + size,
              /*numDisks=*/uint32_t(1));
  os << endSignature;
  uint16_t shortCount = std::min<uint64_t>(numMembers, UINT16_MAX);
  writeFields(os, /*disks=*/uint32_t(0), shortCount, shortCount, seeZip64,
              seeZip64, /*commentLength=*/uint16_t(0));
}

} // namespace mlir::spmd
