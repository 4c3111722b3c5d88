//===- WriteInParts.cpp - Write results from several processes ------------===//
//
// The first process makes temporary files with the headers, all fill in their
// parts, and the first renames the files once all are done.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Launch/Session.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"

#include <unistd.h>

using namespace llvm;

namespace mlir::spmd {

/// Gives every process the first one's `places`.
static Error share(SpmdSession *session, MutableArrayRef<FilePlace> places) {
  for (FilePlace &place : places) {
    SmallString<128> path(place.path);
    sys::fs::make_absolute(path);
    int64_t words[] = {place.offset, std::ssize(path)};
    if (Error error = toError(spmdBroadcast(session, words, sizeof(words))))
      return error;
    path.resize(words[1]);
    if (Error error = toError(spmdBroadcast(session, path.data(), path.size())))
      return error;
    place = {path.str().str(), words[0]};
  }
  return Error::success();
}

static std::error_code writeAt(int fd, StringRef bytes, int64_t offset) {
  while (!bytes.empty()) {
    ssize_t written = sys::RetryAfterSignal(-1, ::pwrite, fd, bytes.data(),
                                            bytes.size(), offset);
    if (written < 0)
      return errnoAsErrorCode();
    bytes = bytes.drop_front(written);
    offset += written;
  }
  return {};
}

Error Session::writeOwnParts(std::vector<FilePlace> places) {
  places.resize(results.size());
  if (Error error = share(handle, places))
    return error;
  // If the first process is killed, it cannot clean up.
  for (const FilePlace &place : places)
    if (!isFirstProcess())
      sys::RemoveFileOnSignal(place.path);

  for (auto [i, place] : enumerate(places)) {
    int fd;
    if (std::error_code code =
            sys::fs::openFileForWrite(place.path, fd, sys::fs::CD_OpenExisting))
      return createStringError("cannot open " + place.path +
                               ", which rank 0 made (" + code.message() +
                               "); the processes must share a file system");
    scope_exit close([&] { ::close(fd); });
    int64_t width = getByteWidth(results[i].dtype);
    std::error_code code;
    auto write = [&](int64_t first, int64_t count, const char *data) {
      if (!code)
        code = writeAt(fd, StringRef(data, count * width),
                       place.offset + first * width);
    };
    if (Error error = visitResult(i, /*gathers=*/false, write))
      return error;
    // Some file systems report a full disk only when the data reaches it.
    bool isLast = i + 1 == places.size() || places[i + 1].path != place.path;
    if (!code && isLast && ::fsync(fd) != 0 && errno != EINVAL)
      code = errnoAsErrorCode();
    if (code)
      return createStringError("writing result" + Twine(i) + ": " +
                               code.message());
  }
  return meet();
}

Error Session::writeInParts(StringRef path) {
  if (isFirstProcess())
    return writeResultsInParts(path, results, [&](ArrayRef<FilePlace> places) {
      return writeOwnParts(places);
    });
  if (Error error = writeOwnParts({}))
    return createStringError("cannot write results to '" + path +
                             "': " + toString(std::move(error)));
  return Error::success();
}

} // namespace mlir::spmd
