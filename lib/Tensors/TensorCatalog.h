//===- TensorCatalog.h - The named tensors of a file ------------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_TENSORCATALOG_H
#define SPMD_LIB_TENSORS_TENSORCATALOG_H

#include "StoredTensor.h"
#include "llvm/ADT/StringMap.h"

#include <vector>

namespace mlir::spmd {

/// What every format is reduced to: names, and a way to read each. A tensor
/// that nobody asks for is not examined.
class TensorCatalog {
public:
  using Reader = std::function<llvm::Expected<StoredTensor>()>;

  /// `part` is the shard, or the file in a folder, that holds the tensor.
  void add(llvm::StringRef name, Reader reader, llvm::StringRef part = "");

  bool contains(llvm::StringRef name) const { return entries.contains(name); }
  llvm::StringRef getPart(llvm::StringRef name) const;

  /// If there is no such tensor, the error lists those there are.
  llvm::Expected<StoredTensor> read(llvm::StringRef name) const;

private:
  struct Entry {
    Reader reader;
    std::string part;
  };
  llvm::StringMap<Entry> entries;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_TENSORCATALOG_H
