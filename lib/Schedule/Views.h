//===- Views.h - Ops that only change how memory is read --------*- C++ -*-===//

#ifndef SPMD_SCHEDULE_VIEWS_H
#define SPMD_SCHEDULE_VIEWS_H

#include "Spmd/Rules/ShardingRule.h"
#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// The view of `op`'s result, given that of its first operand, if strides can
/// express it.
std::optional<View> getResultView(Operation *op, const View &operand,
                                  const Mesh &mesh);
/// Whether `getResultView` can succeed for `op`.
bool mayBeView(Operation *op);

/// `view` as `map`'s loops see it.
std::optional<View> getLoopView(const View &view, AffineMap map);
/// The part of `view` to which `placed` goes.
View getSubview(View view, const TensorRule &placed);

/// How a contraction's loops map to one batched matrix product.
class ProductLayout {
public:
  enum Operand { Lhs, Rhs, Result };

  ProductLayout(ArrayRef<int64_t> sizes, ArrayRef<AffineMap> maps)
      : sizes(sizes), maps(maps) {}

  /// The product, if BLAS can take operands with these strides for each loop.
  std::optional<spmd_runtime::Product>
  match(const std::array<Shape, 3> &strides) const;
  /// Dense strides for `operand` that suit those that the others have.
  Shape pack(Operand operand, const std::array<Shape, 3> &strides) const;

private:
  enum Role { Batch, Row, Column, Sum };
  Role getRole(unsigned loop) const;

  Shape sizes;
  SmallVector<AffineMap> maps;
};

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_VIEWS_H
