//===- Npy.h - NumPy's .npy format ------------------------------*- C++ -*-===//
//
// A magic string, a version, a length, a Python dictionary, and the data:
//
//   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TENSORS_NPY_H
#define SPMD_LIB_TENSORS_NPY_H

#include "StoredTensor.h"

namespace mlir::spmd {

bool isNpy(llvm::StringRef contents);

/// Returns the first `length` bytes of a file, or all of a shorter one.
using PrefixReader =
    std::function<llvm::Expected<SharedBytes>(uint64_t length)>;

/// Reads the header of a file of `fileSize` bytes.
llvm::Expected<StoredTensor> readNpy(uint64_t fileSize,
                                     const PrefixReader &readPrefix);
llvm::Expected<StoredTensor> readNpy(const SharedBytes &file);

/// Everything that comes before the data.
std::string makeNpyHeader(const TensorSpec &spec);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_NPY_H
