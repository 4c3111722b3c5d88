//===- CountList.h - Collect the counts of a file ---------------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_COUNTLIST_H
#define SPMD_LIB_TENSORS_COUNTLIST_H

#include "Spmd/Tensors/TensorFiles.h"

namespace mlir::spmd {

/// Checks counts as they are read. Errors name no place; the caller knows it.
class CountList {
public:
  explicit CountList(int64_t numRows) : counts(numRows), isGiven(numRows) {}

  /// Adds the count of `row`, or without one, of the next.
  llvm::Error add(std::optional<double> row, double count);
  /// Checks that all have come, and returns them.
  llvm::Expected<std::vector<double>> finish(NoteFn note) &&;

private:
  std::vector<double> counts;
  std::vector<bool> isGiven;
  int64_t numGiven = 0, lastRow = -1;
  bool hasRows = false;
};

/// Reads `text`, which is UTF-8. Messages begin with `path` and a line.
llvm::Expected<std::vector<double>> parseCounts(llvm::StringRef path,
                                                llvm::StringRef text,
                                                int64_t numRows, NoteFn note,
                                                CountColumns columns);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_COUNTLIST_H
