//===- Fusion.h - Which values are stored -----------------------*- C++ -*-===//

#ifndef SPMD_SCHEDULE_FUSION_H
#define SPMD_SCHEDULE_FUSION_H

#include "Spmd/Utils/Structured.h"

namespace mlir::spmd {

/// Decides which values are computed inside the kernels that use them.
///
/// A value with one use is inlined. So is one with several, if it is cheap and
/// reads little more than its own size: that is how the activations that a
/// backward pass needs are computed again instead of kept.
class Fusion {
public:
  /// In a program of `numOps`, ops further apart than this are taken to be in
  /// different passes of a task.
  static int64_t getNearOps(int64_t numOps) {
    return std::clamp<int64_t>(numOps / 16, 4, 96);
  }

  explicit Fusion(Block &body);

  /// In program order, with a loop or branch after its contents.
  int64_t getPosition(Operation *op) const { return positions.lookup(op); }
  bool isInlined(Value value) const { return inlined.contains(value); }
  /// Whether a contraction only weights and adds up rows that it looks up. A
  /// kernel can skip the rows of other devices, where BLAS would need them all.
  bool isSparseProduct(linalg::GenericOp op) const;

private:
  /// What an inlined value comes to.
  struct Tree {
    /// Of one element, in cheap instructions.
    int64_t cost = 0;
    int64_t depth = 1;
    /// The stored values that it reads, and how many bytes of each.
    SmallVector<std::pair<Value, int64_t>, 2> leaves;
  };

  Tree getTree(Operation *op) const;
  bool shouldInline(Value value, const Tree &tree) const;
  /// Whether a tensor of about its size is stored soon after `value`, before
  /// `last`.
  bool isInterrupted(Value value, int64_t last) const;

  DenseMap<Operation *, int64_t> positions;
  DenseMap<Value, Tree> inlined;
  /// The last use of a value, or of anything inlined that reads it.
  DenseMap<Value, int64_t> lastUses;
};

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_FUSION_H
