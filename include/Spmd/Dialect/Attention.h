//===- Attention.h - The parts of an attention op ---------------*- C++ -*-===//

#ifndef SPMD_DIALECT_ATTENTION_H
#define SPMD_DIALECT_ATTENTION_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

/// An `AttentionOp` as a value, which is easier to read and to change.
struct Attention {
  /// The order of `tensors`. Any number of masks come last.
  enum Role {
    Query,
    Key,
    Values,
    Output,
    Maximum,
    Sum,
    OutputGradient,
    QueryGradient,
    KeyGradient,
    ValueGradient,
    Bias,
    BiasGradient,
    QuerySegments,
    KeySegments,
    FirstMask
  };
  /// The last loops. Those before them are the batch, which includes heads.
  enum Loop { Queries, Keys, Depth, ValueDepth, NumInnerLoops };
  /// A distance that no band reaches.
  static constexpr int64_t kFar = int64_t(1) << 60;
  /// Beside a real score, any fill from this one down weighs exactly nothing.
  static constexpr double kMaxFill = -1e4;

  /// It is absent if `map` is null. A result needs no value until it is built.
  struct Tensor {
    Value value;
    AffineMap map;
  };

  Attention() = default;
  explicit Attention(AttentionOp op);

  /// Makes the op, and sets the values of its results in `tensors`.
  AttentionOp build(ImplicitLocOpBuilder &b);

  bool has(unsigned role) const { return bool(tensors[role].map); }
  bool isGradient() const { return has(OutputGradient); }
  bool hasBand() const { return minDistance > -kFar || maxDistance < kFar; }
  /// In the order of the op's operands, and of its results.
  SmallVector<unsigned> getOperandRoles() const;
  SmallVector<unsigned> getResultRoles() const;

  unsigned getNumLoops() const { return tensors[Query].map.getNumDims(); }
  unsigned getLoop(Loop loop) const {
    return getNumLoops() - NumInnerLoops + loop;
  }
  /// The dimension of a tensor that `loop` indexes, if any.
  std::optional<unsigned> findDim(unsigned role, Loop loop) const;
  SmallVector<int64_t> getLoopSizes() const;
  /// The type that the operands imply for a result.
  RankedTensorType getResultType(unsigned role) const;
  /// That of the scores, the maximum and the sum.
  FloatType getAccumulatorType() const;
  /// Of the pairs that the band allows, if positions are indices.
  double getFlops() const;

  SmallVector<Tensor, 0> tensors = SmallVector<Tensor, 0>(FirstMask);
  double scale = 1, cap = 0, fill = -INFINITY;
  int64_t minDistance = -kFar, maxDistance = kFar;
  /// Null unless it is a device's part.
  FlatSymbolRefAttr mesh;
  PositionsAttr queries, keys;
  bool needsFullPrecision = false, isUnique = false;
};

} // namespace mlir::spmd

#endif // SPMD_DIALECT_ATTENTION_H
