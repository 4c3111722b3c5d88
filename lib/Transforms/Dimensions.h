//===- Dimensions.h - Give an op more dimensions ----------------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_DIMENSIONS_H
#define SPMD_LIB_TRANSFORMS_DIMENSIONS_H

#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Program.h"

namespace mlir::spmd {

/// The factor of dimension `dim` of `tensor`, if `splitFactor` can split it.
/// `op` is no reshape.
std::optional<unsigned> getSplittableFactor(Operation *op,
                                            const ShardingRule &rule,
                                            const TensorRule &tensor,
                                            unsigned dim);

/// The shape of `tensor` with `sizes` in place of the dimension that has
/// `factor`.
Shape getSplitShape(const TensorRule &tensor, unsigned factor,
                    ArrayRef<int64_t> sizes);

/// Makes `factor` of `op` one for each of `sizes`, in its attributes and its
/// result types. Its operands and its users are left to the caller.
void splitFactor(Operation *op, const ShardingRule &rule, unsigned factor,
                 ArrayRef<int64_t> sizes);

/// Gives `op` results of these shapes.
void setResultShapes(Operation *op, ArrayRef<Shape> shapes);

/// A reshape of the first value that `value` is a reshape of.
Value rebuildReshape(ImplicitLocOpBuilder &b, Value value,
                     ArrayRef<int64_t> shape);

/// Runs some ops on a batch of their inputs at once, as `jax.vmap` does.
class Batcher {
public:
  /// Finds what depends on `inputs` among `ops`, which are in program order.
  Batcher(ArrayRef<Operation *> ops, ValueRange inputs);
  bool canBatch() const;
  bool varies(Value value) const { return varying.contains(value); }

  /// Puts a dimension of size `count` before those of each value that varies.
  /// The inputs must have it already. The values stay the same objects.
  void run(int64_t count);
  /// `value`, broadcast if it does not vary.
  Value getBatch(ImplicitLocOpBuilder &b, Value value, int64_t count) const;

private:
  void add(Operation *op);
  void batch(Operation *op, int64_t count);

  /// Those in loops too.
  SmallVector<Operation *> ops;
  SmallVector<Carried> carried;
  DenseSet<Value> varying;
  llvm::SetVector<Operation *> batched;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_DIMENSIONS_H
