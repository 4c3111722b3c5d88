//===- Layouts.h - The outer choices of a plan ------------------*- C++ -*-===//
//
// A layout is all that has to be settled before shardings are: the stages, the
// schedule, the mesh, the micro-batches and what is recomputed. There are
// thousands, and planning one takes seconds. So each gets an estimate from the
// figures of one layer, as an expert would make it. The estimates only decide
// which layouts are planned, and no report shows them.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_PLANNER_LAYOUTS_H
#define SPMD_LIB_PLANNER_LAYOUTS_H

#include "ModelProfile.h"
#include "Spmd/Planner/Planner.h"

namespace mlir::spmd {

struct Layout {
  /// The sizes of the mesh, from the outside in. The last three are only the
  /// uses that the estimate assumes.
  int64_t stages, data, context, tensor;
  int64_t microbatches, interleave = 1;
  SchedulePolicy schedule = SchedulePolicy::Auto;
  /// Which of the profiles it has. They differ in what they recompute.
  size_t profile = 0;
  /// Whether the estimate gathers the weights for each use, as FSDP does.
  bool shardsWeights = false;
  /// Over how many of the data-parallel devices the experts are split.
  int64_t experts = 1;
  double seconds = 0, bytes = 0;

  MeshAttr getMesh(MLIRContext *context, int64_t nodeSize) const;
};

/// What the layouts of a step have to choose from.
struct LayoutSpace {
  const PlannerOptions &options;
  const Cluster &cluster;
  /// The user's, unless the planner is to choose one of as many devices.
  const Mesh &mesh;
  bool choosesMesh;
  int64_t batch, budget;
  /// Whether all stages take part in every transfer.
  bool isLockstep;
};

/// All that the options allow, with the shortest estimate first.
std::vector<Layout> rankLayouts(const LayoutSpace &space,
                                ArrayRef<ModelProfile> profiles);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_LAYOUTS_H
