//===- Slots.h - Where routed rows are --------------------------*- C++ -*-===//
//
// Take the rows of all the members of a group of devices, sorted by expert.
// Each member holds a run of that list in its slots. Usually the run is just
// the rows of its own experts. If those do not fit, the bounds between the runs
// move until all do, which they can since there are more slots than rows. A
// product then fetches the rows that others hold, in rounds.
//
//   rows by expert   0 0 0 0 0 0 0 1 | 2 2 3 3      two members, six slots each
//   held             0 0 0 0 0 0 | 0 1 2 2 3 3
//
// Either way, what lies between the products works on slots as they are.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_RULES_SLOTS_H
#define SPMD_LIB_RULES_SLOTS_H

#include "Routing.h"

namespace mlir::spmd {

/// The slots of one device, for one tensor of ids.
class Slots {
public:
  /// `count` is how many there are. They hold all of a device's own rows.
  Slots(LocalBuilder &local, Value ids, int64_t count);

  /// From a row for each id to a matrix with a row for each slot, and back.
  Value dispatch(Value rows);
  Value combine(Value slots);
  /// The product of `op`, on such matrices.
  Value multiply(RoutedMatmulOp op, Value lhs, Value rhs);

private:
  /// What follows from the ids. All the ops of a layer share these.
  enum Table {
    /// The order of this device's rows by group, and its inverse.
    Order,
    Places,
    /// For each group: its rows, and where they end among those of all members.
    Sizes,
    Ends,
    /// The runs of a dispatch. The rest, too, exist only if it is routed.
    Sends,
    Receives,
    /// The order by group of the rows that arrive, and its inverse.
    SlotOrder,
    SlotPlaces,
    /// For each member and one more, where the rows of its groups start among
    /// all, and where those in its slots do.
    Owned,
    Held,
    /// 0 if those are the same, and otherwise the rounds that a product needs.
    NumRounds,
    NumTables
  };
  void sortRows();
  void placeRows();
  /// Multiplies the rows that other members hold for want of room.
  Value multiplyInRounds(RoutedMatmulOp op, Value lhs, Value rhs, Value init);
  Value buildProduct(RoutedMatmulOp op, Value lhs, Value rhs, Value sizes,
                     Value start, int64_t expectedRows);

  RoutingGroup group;
  ImplicitLocOpBuilder &b;
  CountBuilder c;
  Value ids;
  int64_t numRows, numSlots, numGroups;
  SmallVector<Value> tables;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_RULES_SLOTS_H
