//===- OutputFiles.cpp - Replace several files, or none -------------------===//

#include "Spmd/Support/OutputFiles.h"

#include "Spmd/Support/Errors.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <filesystem>
#include <unistd.h>

using namespace llvm;
namespace fs = llvm::sys::fs;

namespace mlir::spmd {

/// Unlike `real_path`, follows a link to a file that does not exist yet.
static std::string followLinks(StringRef path) {
  constexpr int maxLinks = 40;
  std::filesystem::path current(path.str());
  for (int i = 0; i < maxLinks; ++i) {
    std::error_code isNoLink;
    std::filesystem::path target =
        std::filesystem::read_symlink(current, isNoLink);
    if (isNoLink)
      break;
    current = current.parent_path() / target;
  }
  return current;
}

static std::error_code createSibling(StringRef path, int &fd,
                                     std::string &sibling) {
  // createUniqueFile would also replace any '%' in the name of the folder.
  std::error_code code;
  do {
    SmallString<128> name, candidate(sys::path::parent_path(path));
    fs::createUniquePath(".spmd-%%%%%%%%%%%%.tmp", name,
                         /*MakeAbsolute=*/false);
    sys::path::append(candidate, name);
    sibling = candidate.str();
    code = fs::openFileForWrite(sibling, fd, fs::CD_CreateNew);
  } while (code == std::errc::file_exists);
  return code;
}

static Error writeAndClose(int fd, OutputFiles::Writer writer, bool syncs) {
  raw_fd_ostream os(fd, /*shouldClose=*/true);
  writer(os);
  os.flush();
  // Some file systems report a full disk only when the data reaches it.
  std::error_code syncCode;
  if (syncs && ::fsync(fd) != 0 && errno != EINVAL)
    syncCode = errnoAsErrorCode();
  os.close();
  std::error_code code = os.has_error() ? os.error() : syncCode;
  os.clear_error();
  return errorCodeToError(code);
}

OutputFiles::~OutputFiles() {
  for (const StagedFile &file : staged) {
    if (!file.isInstalled)
      fs::remove(file.temporary);
    sys::DontRemoveFileOnSignal(file.temporary);
  }
}

Error OutputFiles::add(StringRef path, Writer writer) {
  fs::file_status status;
  std::error_code code = fs::status(path, status);
  if (code && code != std::errc::no_such_file_or_directory)
    return errorCodeToError(code);
  bool exists = !code;

  int fd;
  if (exists && !fs::is_regular_file(status)) {
    if ((code = fs::openFileForWrite(path, fd, fs::CD_OpenExisting)))
      return errorCodeToError(code);
    return writeAndClose(fd, writer, /*syncs=*/false);
  }
  // Renaming would get round the file's write protection.
  if (exists && (code = fs::access(path, fs::AccessMode::Write)))
    return errorCodeToError(code);

  StagedFile file{.destination = followLinks(path)};
  if ((code = createSibling(file.destination, fd, file.temporary)))
    return errorCodeToError(code);
  staged.push_back(file);
  sys::RemoveFileOnSignal(file.temporary);
  // Not every file system has permissions, so this may fail harmlessly.
  if (exists)
    fs::setPermissions(fd, status.permissions() & fs::all_all);
  return writeAndClose(fd, writer, /*syncs=*/true);
}

std::error_code OutputFiles::StagedFile::install(bool keepsBackup) {
  if (keepsBackup && fs::exists(destination)) {
    if (std::error_code code = fs::rename(destination, temporary + ".old"))
      return code;
    backup = temporary + ".old";
  }
  std::error_code code = fs::rename(temporary, destination);
  isInstalled = !code;
  return code;
}

void OutputFiles::StagedFile::rollBack() const {
  if (!backup.empty())
    fs::rename(backup, destination);
  else if (isInstalled)
    fs::remove(destination);
}

Error OutputFiles::commit() {
  for (StagedFile &file : staged) {
    // Nothing can fail after the last file, so one rename replaces it.
    if (std::error_code code =
            file.install(/*keepsBackup=*/&file != &staged.back())) {
      for (const StagedFile &earlier : reverse(staged))
        earlier.rollBack();
      return addContext("replacing '" + file.destination + "'",
                        errorCodeToError(code));
    }
  }
  for (const StagedFile &file : staged)
    if (!file.backup.empty())
      fs::remove(file.backup);
  return Error::success();
}

} // namespace mlir::spmd
