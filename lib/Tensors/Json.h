//===- Json.h - Parse JSON from untrusted files -----------------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_JSON_H
#define SPMD_LIB_TENSORS_JSON_H

#include "llvm/Support/JSON.h"

namespace mlir::spmd {

/// Whether `text` opens a JSON object, perhaps after a byte order mark.
bool startsJsonObject(llvm::StringRef text);

/// Parses UTF-8, or UTF-16 with a byte order mark, in bounded stack and memory.
llvm::Expected<llvm::json::Object> parseJsonObject(llvm::StringRef text);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_JSON_H
