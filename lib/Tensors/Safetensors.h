//===- Safetensors.h - The safetensors format -------------------*- C++ -*-===//
//
// A 64-bit length, that many bytes of JSON, and the data:
//
//   {"arg0": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TENSORS_SAFETENSORS_H
#define SPMD_LIB_TENSORS_SAFETENSORS_H

#include "TensorCatalog.h"

namespace mlir::spmd {

bool isSafetensors(llvm::StringRef contents);

llvm::Expected<TensorCatalog> readSafetensors(const SharedBytes &file);

/// Reads the JSON index of a sharded model whose shards are in `folder`. A
/// shard is opened when one of its tensors is first asked for.
llvm::Expected<TensorCatalog> readSafetensorsIndex(llvm::StringRef text,
                                                   llvm::StringRef folder);

/// Returns the offset of each tensor's data.
std::vector<int64_t> writeSafetensors(llvm::raw_ostream &os,
                                      llvm::ArrayRef<NamedTensor> tensors);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_SAFETENSORS_H
