//===- StoredTensor.h - A tensor as a file lays it out ----------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_STOREDTENSOR_H
#define SPMD_LIB_TENSORS_STOREDTENSOR_H

#include "SharedBytes.h"
#include "Spmd/Tensors/HostTensor.h"
#include "llvm/ADT/bit.h"

#include <functional>

namespace mlir::spmd {

static_assert(llvm::endianness::native == llvm::endianness::little,
              "little-endian files are read and written without swapping");

/// What a header claims. The data is fetched apart, so that nothing is
/// allocated for it before `spec` has been compared with the program's.
struct StoredTensor {
  TensorSpec spec;
  bool isBigEndian = false;
  bool isColumnMajor = false;
  /// The file gives only a width, and `spec.dtype` is a guess.
  bool isUntyped = false;
  /// Returns the `spec.getNumBytes()` bytes of data.
  std::function<llvm::Expected<SharedBytes>()> fetch;

  /// Copies `count` elements of the fetched `data`, from `first` on, in
  /// row-major order and the host's byte order.
  void copy(const char *data, int64_t first, int64_t count, char *target) const;
};

/// A tensor to be written. With no bytes, only its header is.
struct NamedTensor {
  std::string name;
  TensorSpec spec;
  llvm::StringRef bytes;
};

/// Checks that `spec` describes a tensor of exactly `available` bytes.
llvm::Error checkDataSize(const TensorSpec &spec, uint64_t available);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_STOREDTENSOR_H
