//===- VaryingAxes.h - Where values differ between devices ------*- C++ -*-===//

#ifndef SPMD_LIB_IMPORT_MANUAL_VARYINGAXES_H
#define SPMD_LIB_IMPORT_MANUAL_VARYINGAXES_H

#include "ManualOps.h"

namespace mlir::spmd {

/// What decides which way a branch or a `while` goes.
Value getSelector(Operation *op);

/// For each value of a region, the axes along which it may differ.
class VaryingAxes {
public:
  explicit VaryingAxes(const ManualMesh &mesh) : mesh(mesh) {}
  /// Reports an error if a collective does not fit the mesh.
  LogicalResult analyze(Block &region);

  AxisSet lookup(Value value) const { return varying.lookup(value); }
  /// Those of the results of `op`, which is no loop or branch.
  AxisSet getOfResults(Operation *op) const;
  const Peers &getPeers(Operation *collective) const {
    return peersOf.at(collective);
  }

private:
  /// Returns whether one pass over `block` showed anything new.
  bool sweep(Block &block);

  const ManualMesh &mesh;
  DenseMap<Value, AxisSet> varying;
  DenseMap<Operation *, Peers> peersOf;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_MANUAL_VARYINGAXES_H
