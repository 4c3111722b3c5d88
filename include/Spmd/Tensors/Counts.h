//===- Counts.h - Files of how often each row is used -----------*- C++ -*-===//

#ifndef SPMD_TENSORS_COUNTS_H
#define SPMD_TENSORS_COUNTS_H

#include "Spmd/Tensors/TensorFiles.h"

namespace mlir::spmd {

/// The columns of a text file that the user has named, each by its title or its
/// number from 1. One that is empty is found by its title.
struct CountColumns {
  llvm::StringRef count, index;
};

/// Reads a count for each of `numRows` from `.npy`, CSV or text. None is
/// negative, and not all are zero.
llvm::Expected<std::vector<double>> readCounts(llvm::StringRef path,
                                               int64_t numRows, NoteFn note,
                                               CountColumns columns = {});

/// Writes `.npy` if `path` ends so, and otherwise one count a line.
llvm::Error writeCounts(llvm::StringRef path, llvm::ArrayRef<int64_t> counts);

} // namespace mlir::spmd

#endif // SPMD_TENSORS_COUNTS_H
