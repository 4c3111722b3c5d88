//===- InPlaceRows.h - Use the rows of stacks in place ----------*- C++ -*-===//
//
// A scan takes a row of each stacked weight, and adds a row to each stacked
// gradient. With small micro-batches, copying those rows would take a good part
// of a matmul's time. So a GEMM reads its row where it is, and adds to its row.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SCHEDULE_INPLACEROWS_H
#define SPMD_LIB_SCHEDULE_INPLACEROWS_H

#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// The row that `lookup` reaches in `table`, with its dimension of size 1, if
/// the host knows which that is.
std::optional<View> getRowView(LookupOpInterface lookup, const View &table);

/// A product whose only use is as a term of a sum, such as one over
/// micro-batches, over a loop's iterations, or with a residual.
struct Accumulation {
  static std::optional<Accumulation> match(linalg::GenericOp product,
                                           function_ref<bool(Value)> isStored);

  /// From the product's user to the op that adds, each of which uses the one
  /// before.
  SmallVector<Operation *> ops;
  /// What that op adds to.
  Value sum;
  /// Where the product's elements go in a dense copy of it.
  View place;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_INPLACEROWS_H
