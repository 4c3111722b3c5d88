//===- Messages.h - Pieces of error messages --------------------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_MESSAGES_H
#define SPMD_LIB_TENSORS_MESSAGES_H

#include "Spmd/Support/Errors.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::spmd {

template <typename... Ts>
llvm::Error makeError(const char *format, Ts &&...values) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Ts>(values)...).str());
}

/// Text from a file, in quotes, made short and safe for a terminal.
std::string quote(llvm::StringRef text);

/// Quotes the first few of `names` and counts the rest.
std::string quoteList(std::vector<std::string> names);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_MESSAGES_H
