//===- Zip.cpp - The archives of .npz files, through libzip ---------------===//

#include "Zip.h"

#include "Messages.h"
#include "llvm/Support/Path.h"

#include <mutex>
#include <zip.h>

using namespace llvm;

namespace mlir::spmd {

constexpr StringLiteral headerSignature = "PK\3\4";
constexpr StringLiteral endSignature = "PK\5\6";
constexpr uint64_t endBytes = 22;

constexpr uint64_t maxMembers = 100'000;
/// libzip gives no count until it has read the whole directory, in about two
/// reads for each member. So a vast one is cut off by the number of reads.
constexpr uint64_t maxDirectoryReads = 4 * maxMembers;
/// The most that deflate can achieve.
constexpr uint64_t maxDeflateRatio = 1032;
/// Verifying larger stored members would defeat mapping them.
constexpr uint64_t maxVerifiedBytes = 1 << 20;

namespace {
using ZipHandle = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// Lets libzip read a mapped file, and shows where it reads.
struct Input {
  zip_int64_t serve(void *data, uint64_t length, zip_source_cmd_t command);

  SharedBytes file;
  uint64_t position = 0;
  uint64_t readsLeft = maxDirectoryReads;
  std::optional<uint64_t> firstSeek;
  zip_error_t error = {};
};

/// Lets libzip write to a stream, which keeps its own errors.
struct Output {
  zip_int64_t serve(void *data, uint64_t length, zip_source_cmd_t command);

  raw_pwrite_stream &os;
  uint64_t position = 0;
  zip_error_t error = {};
};
} // namespace

/// Returns null, with the reason in `stream.error`, if it fails.
template <typename Stream>
static ZipHandle openZip(Stream &stream, int flags) {
  auto serve = [](void *self, void *data, zip_uint64_t length,
                  zip_source_cmd_t command) {
    auto &stream = *static_cast<Stream *>(self);
    return command == ZIP_SOURCE_ERROR
               ? zip_error_to_data(&stream.error, data, length)
               : stream.serve(data, length, command);
  };
  zip_source_t *source =
      zip_source_function_create(serve, &stream, &stream.error);
  zip_t *zip = zip_open_from_source(source, flags, &stream.error);
  if (!zip)
    zip_source_free(source);
  return {zip, zip_discard};
}

/// Moves `stream` as the `data` of a seek command asks.
template <typename Stream>
static zip_int64_t seek(Stream &stream, uint64_t end, void *data,
                        uint64_t length) {
  zip_int64_t target = zip_source_seek_compute_offset(
      stream.position, end, data, length, &stream.error);
  if (target < 0)
    return -1;
  stream.position = target;
  return 0;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

bool isZip(StringRef contents) {
  return contents.starts_with(headerSignature) ||
         contents.starts_with(endSignature);
}

struct ZipArchive {
  Input input;
  ZipHandle zip{nullptr, zip_discard};
  /// The members share one position in the file.
  std::mutex mutex;
};

zip_int64_t Input::serve(void *data, uint64_t length,
                         zip_source_cmd_t command) {
  switch (command) {
  case ZIP_SOURCE_SUPPORTS:
    return ZIP_SOURCE_SUPPORTS_SEEKABLE;
  case ZIP_SOURCE_STAT:
    static_cast<zip_stat_t *>(data)->size = file.size;
    static_cast<zip_stat_t *>(data)->valid |= ZIP_STAT_SIZE;
    return sizeof(zip_stat_t);
  case ZIP_SOURCE_READ: {
    if (readsLeft == 0)
      return 0;
    --readsLeft;
    StringRef bytes = file.str().substr(position, length);
    copy(bytes, static_cast<char *>(data));
    position += bytes.size();
    return std::ssize(bytes);
  }
  case ZIP_SOURCE_SEEK: {
    zip_int64_t status = seek(*this, file.size, data, length);
    firstSeek = firstSeek.value_or(position);
    return status;
  }
  case ZIP_SOURCE_TELL:
    return zip_int64_t(position);
  default:
    return 0;
  }
}

Expected<std::vector<ZipMember>> readZipDirectory(const SharedBytes &file) {
  auto archive = std::make_shared<ZipArchive>();
  Input &input = archive->input;
  input.file = file;
  archive->zip = openZip(input, ZIP_RDONLY);
  uint64_t count =
      archive->zip ? zip_get_num_entries(archive->zip.get(), 0) : 0;
  if (input.readsLeft == 0 || count > maxMembers)
    return makeError("the zip archive has too many members; the limit is {0}",
                     maxMembers);
  if (!archive->zip) {
    if (zip_error_code_zip(&input.error) == ZIP_ER_MEMORY)
      return makeError("out of memory for the zip directory");
    // libzip has one code for both. A comment may follow the end record.
    if (!file.str().take_back(endBytes + UINT16_MAX).contains(endSignature))
      return makeError("the zip archive is truncated: it has no directory");
    return makeError("the zip directory is damaged");
  }
  input.readsLeft = UINT64_MAX;

  std::vector<ZipMember> members;
  for (uint64_t index = 0; index < count; ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive->zip.get(), index, ZIP_FL_ENC_RAW, &entry) != 0)
      return makeError("the zip directory is damaged");
    members.push_back({archive, index, entry.name, entry.size});
  }
  return members;
}

static Error checkEntry(const zip_stat_t &entry) {
  if (entry.encryption_method != ZIP_EM_NONE)
    return makeError("the zip member is encrypted");
  bool isDeflated = entry.comp_method == ZIP_CM_DEFLATE;
  if (!isDeflated && entry.comp_method != ZIP_CM_STORE)
    return makeError(
        "zip compression method {0} is not supported; only deflate is",
        entry.comp_method);
  if (isDeflated ? entry.size / maxDeflateRatio > entry.comp_size
                 : entry.size != entry.comp_size)
    return makeError("the zip member claims {0} bytes, which its {1} bytes in "
                     "the archive cannot hold",
                     entry.size, entry.comp_size);
  return Error::success();
}

/// Copies or inflates the first `length` bytes of `file`.
static Expected<SharedBytes> extract(zip_file_t *file, uint64_t length,
                                     bool isWhole) {
  SharedBytes output{{static_cast<char *>(std::malloc(length + 1)), std::free},
                     length};
  if (!output.start)
    return makeError("out of memory for inflating {0} bytes", length);
  uint64_t done = 0;
  while (done < length) {
    // libzip miscounts what it inflates in a read of 4 GiB or more.
    zip_int64_t count = zip_fread(file, output.start.get() + done,
                                  std::min<uint64_t>(length - done, INT_MAX));
    if (count <= 0)
      break;
    done += count;
  }
  // libzip compares checksums when a read meets the end.
  char surplus;
  if (done == length && (!isWhole || zip_fread(file, &surplus, 1) == 0))
    return output;
  if (zip_error_code_zip(zip_file_get_error(file)) == ZIP_ER_CRC)
    return makeError("the zip member is damaged: its checksum does not match");
  return makeError("the compressed data is damaged or truncated");
}

Expected<SharedBytes> ZipMember::readPrefix(uint64_t length) const {
  std::lock_guard lock(archive->mutex);
  zip_t *zip = archive->zip.get();
  zip_stat_t entry;
  if (zip_stat_index(zip, index, ZIP_FL_ENC_RAW, &entry) != 0)
    return makeError("the zip directory is damaged");
  if (Error error = checkEntry(entry))
    return error;

  // libzip tells no offsets, but it seeks to a member's header to open it, and
  // one raw byte later it is that far into the data.
  using File = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;
  Input &input = archive->input;
  input.firstSeek.reset();
  File raw(zip_fopen_index(zip, index, ZIP_FL_COMPRESSED), zip_fclose);
  char byte;
  zip_int64_t count = raw ? zip_fread(raw.get(), &byte, 1) : -1;
  if (count == 0 && size == 0)
    return SharedBytes();
  uint64_t offset = input.position - 1;
  SharedBytes data = input.file.slice(offset, entry.comp_size);
  // It checks nothing in that header. A folder's name may be in another
  // encoding there.
  StringRef header =
      input.file.str().slice(input.firstSeek.value_or(0), offset);
  if (count != 1 || data.size != entry.comp_size ||
      !header.starts_with(headerSignature) ||
      !header.contains(sys::path::filename(name)))
    return makeError(
        "the zip member is truncated or not where the directory says");

  length = std::min(length, size);
  bool isStored = entry.comp_method == ZIP_CM_STORE;
  if (isStored && (length < size || size > maxVerifiedBytes))
    return data.slice(0, length);
  File file(zip_fopen_index(zip, index, 0), zip_fclose);
  if (!file)
    return makeError("cannot open the zip member: {0}", zip_strerror(zip));
  Expected<SharedBytes> prefix = extract(file.get(), length, length == size);
  // The copy of a stored member served only to verify it.
  if (prefix && isStored)
    return data;
  return prefix;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

zip_int64_t Output::serve(void *data, uint64_t length,
                          zip_source_cmd_t command) {
  switch (command) {
  case ZIP_SOURCE_SUPPORTS:
    return ZIP_SOURCE_SUPPORTS_WRITABLE;
  case ZIP_SOURCE_WRITE:
    // libzip goes back to put each checksum in its member's header.
    if (position < os.tell())
      os.pwrite(static_cast<char *>(data), length, position);
    else
      os.write(static_cast<char *>(data), length);
    position += length;
    return zip_int64_t(length);
  case ZIP_SOURCE_SEEK_WRITE:
    return seek(*this, os.tell(), data, length);
  case ZIP_SOURCE_TELL_WRITE:
    return zip_int64_t(position);
  default:
    return 0;
  }
}

static bool addMember(zip_t *zip, const NewZipMember &member) {
  SmallVector<zip_buffer_fragment_t, 2> pieces;
  for (StringRef piece : {StringRef(member.header), member.data})
    if (!piece.empty())
      pieces.push_back(
          {const_cast<uint8_t *>(piece.bytes_begin()), piece.size()});
  zip_source_t *source = zip_source_buffer_fragment(zip, pieces.data(),
                                                    pieces.size(), /*freep=*/0);
  zip_int64_t index =
      source ? zip_file_add(zip, member.name.c_str(), source, 0) : -1;
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  // A fixed date, so that equal results make equal files. libzip passes it
  // through local time, in which some zones lack a midnight.
  constexpr uint16_t noon = 12 << 11, firstOf1980 = 0x21;
  return zip_set_file_compression(zip, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(zip, index, noon, firstOf1980, 0) == 0;
}

Error writeZip(raw_fd_ostream &os, ArrayRef<NewZipMember> members) {
  if (members.empty()) {
    // libzip writes nothing for an empty archive, which is a bare end record.
    (os << endSignature).write_zeros(endBytes - endSignature.size());
    return Error::success();
  }
  std::optional<buffer_ostream> buffer;
  Output output{os.isRegularFile() ? static_cast<raw_pwrite_stream &>(os)
                                   : buffer.emplace(os)};
  ZipHandle zip = openZip(output, ZIP_TRUNCATE);
  if (!zip)
    return makeError("out of memory for the zip archive");
  auto add = [&](const NewZipMember &member) {
    return addMember(zip.get(), member);
  };
  if (!all_of(members, add) || zip_close(zip.get()) != 0)
    return makeError("cannot make the zip archive: {0}",
                     zip_strerror(zip.get()));
  // Closing has freed it.
  std::ignore = zip.release();
  return Error::success();
}

} // namespace mlir::spmd
