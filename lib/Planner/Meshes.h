//===- Meshes.h - The meshes that the planner tries -------------*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_MESHES_H
#define SPMD_LIB_PLANNER_MESHES_H

#include "Effort.h"
#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

class Meshes {
public:
  /// Only the user's.
  explicit Meshes(MeshAttr given) : all{given} {}
  /// Meshes of two axes, whose inner one is nearest in size to a
  /// node. One of them can do all that a mesh of one axis can.
  Meshes(MLIRContext *context, int64_t devices, int64_t nodeSize,
         const Effort &effort);

  bool dependOnBatch() const { return spansNodes; }
  /// Across nodes, an outer axis that `batch` examples cannot fill is cut in
  /// two. Its second part, alone or with the inner axis, is then free to split
  /// sequences or features.
  SmallVector<MeshAttr> get(int64_t batch) const;
  /// Keeps the first, and the one that `chosen` came from.
  void narrowTo(MeshAttr chosen);

private:
  SmallVector<MeshAttr> all;
  bool spansNodes = false, allowsThirdAxis = false;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_MESHES_H
