//===- Views.h - Ops that only change how memory is read --------*- C++ -*-===//

#ifndef SPMD_LIB_SCHEDULE_VIEWS_H
#define SPMD_LIB_SCHEDULE_VIEWS_H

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

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_VIEWS_H
