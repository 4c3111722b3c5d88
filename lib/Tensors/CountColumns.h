//===- CountColumns.h - Find the columns of a table of counts ---*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_COUNTCOLUMNS_H
#define SPMD_LIB_TENSORS_COUNTCOLUMNS_H

#include "Spmd/Tensors/Counts.h"

#include "llvm/ADT/SmallVector.h"

namespace mlir::spmd {

/// Where the counts and the indices are.
struct ColumnChoice {
  size_t count;
  /// If there are several, they must agree on every line.
  llvm::SmallVector<size_t, 1> indices;
};

bool isIndexTitle(llvm::StringRef title);

/// Chooses among columns with these `titles`, of which the first line of data
/// has numbers where `isNumeric` says so. Gives nothing if the titles do not
/// look like a header, and fails if they could be read in two ways.
llvm::Expected<std::optional<ColumnChoice>>
chooseColumns(llvm::ArrayRef<llvm::StringRef> titles,
              llvm::ArrayRef<bool> isNumeric, CountColumns named);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_COUNTCOLUMNS_H
