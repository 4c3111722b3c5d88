//===- InPlaceRows.h - Use the rows of stacks in place ----------*- C++ -*-===//
//
// A scan takes a row of each stacked weight, and writes or adds to a row of
// each stacked residual and gradient. Copying those rows would take a good part
// of the time of a layer's matmuls. So a row is a buffer inside its stack.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SCHEDULE_INPLACEROWS_H
#define SPMD_LIB_SCHEDULE_INPLACEROWS_H

#include "Spmd/Rules/Progressions.h"
#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// Finds the rows whose numbers the host knows.
class RowFinder {
public:
  /// The row that `lookup` reaches, with no stride yet.
  std::optional<RowOffset> find(LookupOpInterface lookup);
  /// Whether the loop that `init` is given to overwrites all of it unread.
  bool isOverwritten(OpOperand &init);

private:
  /// The lookups of a loop share a few indices.
  DenseMap<std::pair<Operation *, Value>, std::optional<Progression>> known;
};

/// Whether `scatter` updates what its loop carries, and nothing else reads
/// that.
bool ownsTable(ScatterOp scatter);

/// A product whose only use is as a term of a sum, such as one over
/// micro-batches, over a loop's iterations, or with a residual.
struct Accumulation {
  static std::optional<Accumulation> match(linalg::GenericOp product,
                                           RowFinder &rows,
                                           function_ref<bool(Value)> isStored);

  /// From the product's user to the op that adds, each of which uses the one
  /// before.
  SmallVector<Operation *> ops;
  /// What that op adds to.
  Value sum;
  /// Where the product's elements go in a dense copy of it, or in one `row`.
  Shape strides;
  std::optional<RowOffset> row;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_INPLACEROWS_H
