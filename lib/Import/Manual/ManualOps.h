//===- ManualOps.h - The ops of a shard_map region --------------*- C++ -*-===//

#ifndef SPMD_LIB_IMPORT_MANUAL_MANUALOPS_H
#define SPMD_LIB_IMPORT_MANUAL_MANUALOPS_H

#include "Labeled.h"

namespace mlir::spmd {

/// Until it is mapped, a converted region has these beside StableHLO's
/// collectives. The first two have the attributes "sharding" and "axes", and
/// the last is `partition_id / stride % size`.
constexpr StringLiteral kEnterOp = "sdy.enter", kExitOp = "sdy.exit",
                        kCoordinateOp = "sdy.coordinate";

inline bool isNamed(Operation *op, StringRef name) {
  return op && op->getName().getStringRef() == name;
}

inline bool isManualCollective(Operation *op) {
  return op->getName().getDialectNamespace() == "stablehlo";
}

/// A bit for each axis of the mesh. One of size 1 is in no set.
using AxisSet = unsigned;

/// The mesh of a region.
struct ManualMesh {
  ManualMesh(FlatSymbolRefAttr symbol, MeshAttr attr);

  Labels getLabels(AxisSet set) const;
  /// In their own order, without those that are not in `among`.
  Labels getLabels(AxesAttr axes, AxisSet among = ~0u) const;
  /// The axes by which an entry or an exit splits dimension `dim`.
  Labels getSplit(Operation *op, unsigned dim) const;
  /// All the axes that an entry or an exit names.
  AxisSet getAxes(Operation *op) const;
  static AxisSet getSet(ArrayRef<Label> labels);
  int64_t getCoordinate(int64_t device, ArrayRef<Label> labels) const;

  FlatSymbolRefAttr symbol;
  MeshAttr attr;
  Shape strides;
  int64_t numDevices = 1;
};

/// Which devices a collective joins.
struct Peers {
  /// Reports an error unless the attributes of `op` fit `mesh`.
  static FailureOr<Peers> read(Operation *op, const ManualMesh &mesh);
  /// Along which axes the result of the collective may differ.
  AxisSet getVarying(Operation *op, AxisSet ofOperand) const;
  using PinFn = function_ref<Value(Value, Combiner)>;
  /// The result of `op`, with its dimensions in any order. `pinTerms` is given
  /// a reduction, of which each device then holds its own term.
  Labeled apply(ImplicitLocOpBuilder &b, Operation *op, Labeled operand,
                PinFn pinTerms) const;

  /// Those along which devices do not all do the same. If `order` is empty, the
  /// devices that differ along them are a group, in this order.
  Labels axes;
  /// By coordinates over `axes`: the members of each group in turn, or for a
  /// permute, the source of each device or -1.
  Shape order;
  int64_t groupSize = 0;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_MANUAL_MANUALOPS_H
