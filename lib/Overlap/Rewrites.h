//===- Rewrites.h - The parts of overlapping --------------------*- C++ -*-===//

#ifndef SPMD_LIB_OVERLAP_REWRITES_H
#define SPMD_LIB_OVERLAP_REWRITES_H

#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Schedule/Simulation.h"

namespace mlir::spmd {

/// Reorders `block` by `slots`, and within a slot keeps the order that it has.
void sortBySlots(Block &block, const DenseMap<Operation *, size_t> &slots);

/// Combines collectives into calls as large as `budget` allows, if any.
void combineWithinBudget(func::FuncOp function, const Mesh &mesh,
                         const Cluster &cluster, int64_t budget);

/// The modelled seconds of one run of each op of a per-device function, in
/// which no calls are joined.
class OpTimes {
public:
  OpTimes(const Schedule &schedule, const Mesh &mesh, const Cluster &cluster);

  /// A collective computes too, if its operand has to be made first.
  double getCompute(Operation *op) const { return compute.lookup(op); }
  double getTransfer(Operation *op) const { return transfer.lookup(op); }
  /// Whether the kernel of an earlier op computes `op` too.
  bool followsInGroup(Operation *op) const { return followers.contains(op); }
  /// Only for an op with a transfer.
  const Call &getCall(Operation *op) const { return described.at(op); }
  /// One op for all that `op` can be joined with, or null if there are none.
  Operation *getKin(Operation *op);

  const Cluster &cluster;

private:
  CallDescriber calls;
  DenseMap<Operation *, Call> described;
  DenseMap<Operation *, double> compute, transfer;
  DenseSet<Operation *> followers;
  SmallVector<Operation *> kins;
};

/// Reorders `block`, and the blocks of its loops and branches, so that both
/// streams have work, and marks the collectives that run beside compute. It
/// aims to take at most `spareBytes` more at its peak.
void hideLatency(Block &block, OpTimes &times, int64_t spareBytes);

/// Turns the gathers of attention's keys and values into rings. Returns whether
/// there were any.
bool formRingAttention(func::FuncOp function, const Mesh &mesh);

/// Cuts each product into pieces, together with the collectives next to it,
/// where that should pay and `isExposed` says that one of them is waited for.
/// Returns whether it cut any.
bool formCollectiveMatmuls(func::FuncOp function, const Mesh &mesh,
                           const Cluster &cluster,
                           function_ref<bool(Operation *collective)> isExposed);

} // namespace mlir::spmd

#endif // SPMD_LIB_OVERLAP_REWRITES_H
