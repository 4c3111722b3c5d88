//===- Errors.h - Add to error messages -------------------------*- C++ -*-===//

#ifndef SPMD_SUPPORT_ERRORS_H
#define SPMD_SUPPORT_ERRORS_H

#include "llvm/Support/Error.h"

namespace mlir::spmd {

/// Puts `context` and a colon before the message of `error`.
inline llvm::Error addContext(const llvm::Twine &context, llvm::Error error) {
  return llvm::createStringError(context + ": " + toString(std::move(error)));
}

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_ERRORS_H
