//===- SystemLinker.cpp - Link with the system's linker -------------------===//

#include "Linker.h"
#include "Spmd/Support/Errors.h"

#include "llvm/Support/Program.h"

using namespace mlir;
using llvm::Error;

Error spmd::linkLibrary(ArrayRef<std::string> objects,
                        const std::string &library) {
  llvm::ErrorOr<std::string> linker = llvm::sys::findProgramByName("ld");
  if (!linker)
    return llvm::make_error<MissingPackagesError>(
        "linking a library needs a linker, and there is no ld",
        std::vector<std::string>{"binutils"});
  // The runtime brings in the C library and the builtins. A C compiler would
  // have the linker read those too, which takes three times as long.
  SmallVector<StringRef> arguments{*linker, "-shared", "--eh-frame-hdr", "-o",
                                   library};
  llvm::append_range(arguments, objects);
  arguments.append({findLibraryOf("spmdStart"), findLibraryOf("expf")});
  if (llvm::sys::ExecuteAndWait(*linker, arguments) != 0)
    return llvm::createStringError(*linker + " failed to link the library");
  return Error::success();
}

std::optional<std::string> spmd::findBuiltins() { return std::nullopt; }
