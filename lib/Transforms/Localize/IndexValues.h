//===- IndexValues.h - What is known of an index ----------------*- C++ -*-===//
//
// Frameworks wrap, clamp and bounds-check each index, in many spellings. With
// the range of every value at hand, those fall away. For i from 0 to 7, the
// index `select(i < 0, i + 8, i)` is just i.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TRANSFORMS_LOCALIZE_INDEXVALUES_H
#define SPMD_LIB_TRANSFORMS_LOCALIZE_INDEXVALUES_H

#include "Spmd/Utils/Structured.h"

namespace mlir::spmd {

/// An integer, or a float that is one. A boolean is 0 or 1.
struct IndexValue {
  static IndexValue constant(int64_t value, MLIRContext *context) {
    return {getAffineConstantExpr(value, context), value, value};
  }
  /// The variable `expr`, which runs from `low` to `high`.
  static IndexValue variable(AffineExpr expr, int64_t low, int64_t high);
  bool isConstant() const { return low == high; }

  IndexValue operator+(const IndexValue &other) const;
  IndexValue operator*(int64_t factor) const;
  /// For a positive divisor.
  IndexValue floorDiv(int64_t divisor) const;
  IndexValue operator%(int64_t divisor) const;

  /// Null if no formula is known.
  AffineExpr expr;
  int64_t low = INT64_MIN, high = INT64_MAX;
  /// A bit for each affine dimension that it depends on, and `kData`.
  uint64_t reads = 0;
  static constexpr uint64_t kData = uint64_t(1) << 63;
};

using Position = SmallVector<IndexValue, 4>;

/// An affine dimension for each of `shape`, over all its indices.
Position getAnyPosition(ArrayRef<int64_t> shape, MLIRContext *context);
/// The row-major offset of `position` in `shape`.
IndexValue getOffset(ArrayRef<IndexValue> position, ArrayRef<int64_t> shape,
                     MLIRContext *context);

/// Follows one element back through elementwise ops and reshapes.
class IndexEvaluator {
public:
  /// May say what an element is, in place of the op that makes it.
  using LeafFn =
      function_ref<std::optional<IndexValue>(Value, ArrayRef<IndexValue>)>;
  explicit IndexEvaluator(LeafFn leaf = {}) : leaf(leaf) {}

  IndexValue evaluate(Value tensor, ArrayRef<IndexValue> position);
  IndexValue evaluate(Value tensor) {
    return evaluate(tensor,
                    getAnyPosition(getShape(tensor), tensor.getContext()));
  }
  /// A scalar of the body of `op`, at the point `loops`.
  IndexValue evaluate(linalg::GenericOp op, Value scalar,
                      ArrayRef<IndexValue> loops);

  /// If set, a test of whether the first two are equal gives the third.
  std::optional<std::array<AffineExpr, 3>> indicator;

private:
  IndexValue evaluateOp(OpResult result, ArrayRef<IndexValue> position);
  IndexValue evaluateScalar(Operation *op, ArrayRef<IndexValue> operands) const;
  /// The range of all the elements of `tensors`.
  IndexValue getRange(ValueRange tensors);

  LeafFn leaf;
  /// Bounds the ops that are visited, since shared ones are visited again.
  int fuel = 500;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_LOCALIZE_INDEXVALUES_H
