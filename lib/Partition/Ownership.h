//===- Ownership.h - Rows that a device lacks add nothing -------*- C++ -*-===//
//
// A lookup in a split table gives zeros for the rows of other devices, and the
// sum over the devices may stay pending through a product with data. Where that
// data is infinite, those zeros would become NaN. They cannot be told from true
// zeros by value, so a mask follows them from the indices to each such product.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_PARTITION_OWNERSHIP_H
#define SPMD_LIB_PARTITION_OWNERSHIP_H

#include "Spmd/Rules/ShardingRule.h"
#include "Spmd/Utils/Structured.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::spmd {

class OwnershipMasks {
public:
  /// Notes what `op` has become on a device, in program order.
  void record(Operation *op, const ShardingRule &rule, const Strategy &strategy,
              ValueRange operands, ValueRange results);
  /// Masks each product of a looked-up term with data.
  void apply();

private:
  /// Flags that say which devices have found a row for each element of a value,
  /// and the map from the value's dimensions to theirs. Absent if not known.
  using Mask = std::optional<Access>;

  Mask getMask(Value value);
  Mask buildMask(Operation *op);
  /// The masks of `op`'s pending operands, by its loops, if all have one.
  SmallVector<Access> getOperandMasks(linalg::GenericOp op);
  void maskProduct(linalg::GenericOp op);

  /// The whole table of a lookup, and its indices into that.
  struct WholeLookup {
    Shape shape;
    SmallVector<Value, 1> indices;
  };
  DenseMap<Operation *, WholeLookup> splitLookups;
  /// The ops through which a sum stays pending, and in which operands.
  llvm::MapVector<Operation *, SmallVector<unsigned, 2>> pending;
  DenseMap<Value, Mask> masks;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PARTITION_OWNERSHIP_H
