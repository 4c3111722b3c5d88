//===- Text.h - Read text and JSON ------------------------------*- C++ -*-===//

#ifndef SPMD_SUPPORT_TEXT_H
#define SPMD_SUPPORT_TEXT_H

#include "llvm/Support/JSON.h"

namespace mlir::spmd {

/// `bytes` as UTF-8 with no byte order mark. They may be UTF-16 with one, and
/// `storage` then holds the result.
llvm::Expected<llvm::StringRef> readText(llvm::StringRef bytes,
                                         std::string &storage);

/// Parses such text, in bounded stack and memory.
llvm::Expected<llvm::json::Value> parseJson(llvm::StringRef bytes);

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_TEXT_H
