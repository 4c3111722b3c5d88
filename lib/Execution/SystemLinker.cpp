//===- SystemLinker.cpp - Link with the system's C compiler ---------------===//

#include "Linker.h"
#include "Spmd/Support/Errors.h"

#include "llvm/Support/Program.h"

using namespace mlir;
using llvm::Error;

static Error lacksToolchain(const Twine &message) {
  return llvm::make_error<spmd::MissingPackagesError>(
      message, std::vector<std::string>{"gcc", "libc6-dev"});
}

Error spmd::linkLibrary(StringRef object, StringRef library) {
  llvm::ErrorOr<std::string> linker = std::errc::no_such_file_or_directory;
  for (StringRef name : {"cc", "clang-22", "clang", "gcc"})
    if (!linker)
      linker = llvm::sys::findProgramByName(name);
  if (!linker)
    return lacksToolchain(
        "linking a library needs a C compiler, and there is no cc");
  if (llvm::sys::ExecuteAndWait(*linker,
                                {*linker, "-shared", object, "-o", library,
                                 findLibraryOf("spmdStart"), "-lm"}) != 0)
    return lacksToolchain(*linker + " failed to link the library; it needs the "
                                    "C library's development files");
  return Error::success();
}

std::optional<std::string> spmd::findBuiltins() { return std::nullopt; }
