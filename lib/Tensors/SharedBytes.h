//===- SharedBytes.h - Bytes that keep their owner alive --------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_SHAREDBYTES_H
#define SPMD_LIB_TENSORS_SHAREDBYTES_H

#include "llvm/Support/Error.h"

#include <memory>

namespace mlir::spmd {

/// A range of a mapped file or of an allocation.
struct SharedBytes {
  std::shared_ptr<char> start;
  uint64_t size = 0;

  llvm::StringRef str() const { return {start.get(), size}; }

  /// As much of the range as exists.
  SharedBytes slice(uint64_t offset, uint64_t length = UINT64_MAX) const;
};

/// Maps a regular file for reading.
llvm::Expected<SharedBytes> mapFile(llvm::StringRef path);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_SHAREDBYTES_H
