//===- Errors.h - Add to error messages -------------------------*- C++ -*-===//

#ifndef SPMD_SUPPORT_ERRORS_H
#define SPMD_SUPPORT_ERRORS_H

#include "llvm/Support/Error.h"

namespace mlir::spmd {

/// Puts `context` and a colon before the message of `error`.
inline llvm::Error addContext(const llvm::Twine &context, llvm::Error error) {
  return llvm::createStringError(context + ": " + toString(std::move(error)));
}

/// A failure that installing some Debian packages mends.
struct MissingPackagesError
    : llvm::ErrorInfo<MissingPackagesError, llvm::StringError> {
  MissingPackagesError(const llvm::Twine &message,
                       std::vector<std::string> packages)
      : ErrorInfo(message, llvm::inconvertibleErrorCode()),
        packages(std::move(packages)) {}

  static inline char ID;
  std::vector<std::string> packages;
};

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_ERRORS_H
