//===- Reasons.h - Say why each collective is needed ------------*- C++ -*-===//

#ifndef SPMD_LIB_PARTITION_REASONS_H
#define SPMD_LIB_PARTITION_REASONS_H

#include "Spmd/Rules/ShardingRule.h"

namespace mlir::spmd {

/// Gives a reason and an origin to the collectives that are appended to a block
/// after it is made. One that has a reason already keeps it.
class Explainer {
public:
  Explainer(Block &block, const Mesh &mesh)
      : block(block), last(block.empty() ? nullptr : &block.back()),
        mesh(mesh) {}

  /// They bring the value of `use`, in the whole program, to its user.
  void explainReshard(OpOperand &use, const Sharding &from,
                      const Sharding &to) const;
  /// They are part of `op`, split by `strategy`.
  void explainOp(Operation *op, const ShardingRule &rule,
                 const Strategy &strategy) const;

private:
  SmallVector<Operation *> getUnexplained() const;

  Block &block;
  Operation *last;
  const Mesh &mesh;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PARTITION_REASONS_H
