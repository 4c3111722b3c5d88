//===- WriteFile.cpp - Write a file whole, or not at all ------------------===//

#include "Spmd/Support/WriteFile.h"

#include "Spmd/Support/Errors.h"
#include "Spmd/Support/OutputFiles.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

using namespace llvm;

Error mlir::spmd::writeFile(StringRef path,
                            function_ref<Error(raw_ostream &)> write) {
  // The shell may have opened the standard output to append to a file.
  if (path == "-" || path == "/dev/stdout")
    return write(outs());

  OutputFiles files;
  std::optional<Error> content;
  Error error = files.add(path, [&](raw_ostream &os) { content = write(os); });
  if (content && *content) {
    consumeError(std::move(error));
    return std::move(*content);
  }
  if (!error)
    error = files.commit();
  if (!error)
    return Error::success();
  return addContext("cannot write '" + path + "'", std::move(error));
}

Error mlir::spmd::writeScratchFile(StringRef path, StringRef contents) {
  std::error_code code;
  raw_fd_ostream os(path, code);
  if (!code) {
    os << contents;
    os.close();
    code = os.error();
    os.clear_error();
  }
  if (!code)
    return Error::success();
  return addContext("cannot write '" + path + "'", errorCodeToError(code));
}

Error mlir::spmd::checkWritable(StringRef path) {
  if (path == "-")
    return Error::success();
  // A new file needs its folder.
  SmallString<128> needed(path);
  if (!sys::fs::exists(path)) {
    needed = sys::path::parent_path(path.rtrim('/'));
    sys::path::append(needed, ".");
  }
  if (std::error_code code =
          sys::fs::access(needed, sys::fs::AccessMode::Write))
    return addContext("cannot write '" + path + "'", errorCodeToError(code));
  return Error::success();
}

void mlir::spmd::reportWriteErrors(StringRef tool) {
  static std::string name = tool.str();
  std::signal(SIGXFSZ, SIG_IGN);
  // A stream aborts if it ends with an error. They are made first, so that this
  // runs before their destructors.
  outs().flush();
  errs().flush();
  std::atexit([] {
    outs().flush();
    if (outs().has_error())
      WithColor::error(errs(), name)
          << "cannot write the standard output: " << outs().error().message()
          << "\n";
    if (outs().has_error() || errs().has_error())
      std::_Exit(1);
  });
}
