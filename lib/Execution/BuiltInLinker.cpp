//===- BuiltInLinker.cpp - Link with a copy of lld in this program --------===//

#include "Linker.h"

#include "lld/Common/Driver.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/Path.h"

#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;
using llvm::Error;

LLD_HAS_DRIVER(elf)

/// Runs lld in a child, since it resets the command-line options of the
/// process that it runs in.
static Error runLld(ArrayRef<const char *> arguments) {
  pid_t child = fork();
  if (child == 0)
    _exit(!lld::elf::link(arguments, llvm::nulls(), llvm::errs(),
                          /*exitEarly=*/false, /*disableOutput=*/false));
  int status = 0;
  if (child < 0 ||
      llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0) < 0)
    return llvm::createStringError("cannot run lld: " + llvm::sys::StrError());
  if (status != 0)
    return llvm::createStringError("lld failed to link the library");
  return Error::success();
}

Error spmd::linkLibrary(ArrayRef<std::string> objects,
                        const std::string &library) {
  // The C library's development files may be missing, but this process has
  // loaded the library itself.
  std::string builtins = *findBuiltins();
  SmallVector<const char *> arguments{
      "ld.lld",      "-shared", "--eh-frame-hdr", "--no-undefined",
      "--threads=1", "-o",      library.c_str()};
  for (const std::string &object : objects)
    arguments.push_back(object.c_str());
  arguments.append({findLibraryOf("spmdStart"), findLibraryOf("expf"),
                    findLibraryOf("memcpy"), builtins.c_str()});
  return runLld(arguments);
}

std::optional<std::string> spmd::findBuiltins() {
  return (llvm::sys::path::parent_path(findLibraryOf("spmdStart")) +
          "/libSpmdBuiltins.a")
      .str();
}
