//===- Linker.h - Link machine code to what it calls ------------*- C++ -*-===//
//
// A step calls the runtime, the C library, and the compiler's builtins, such
// as the one that rounds f64 to f16. SystemLinker.cpp takes the linker and the
// builtins from the system. A self-contained build has
// BuiltInLinker.cpp instead, which needs none.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_EXECUTION_LINKER_H
#define SPMD_LIB_EXECUTION_LINKER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <dlfcn.h>
#include <optional>

namespace mlir::spmd {

/// Makes the shared library `library` of the files `objects`.
llvm::Error linkLibrary(llvm::ArrayRef<std::string> objects,
                        const std::string &library);

/// The archive of the builtins, unless this process exports them.
std::optional<std::string> findBuiltins();

/// The file from which this process has loaded `symbol`.
inline const char *findLibraryOf(const char *symbol) {
  Dl_info library;
  dladdr(dlsym(RTLD_DEFAULT, symbol), &library);
  return library.dli_fname;
}

} // namespace mlir::spmd

#endif // SPMD_LIB_EXECUTION_LINKER_H
