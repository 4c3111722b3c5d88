//===- ExpandAttention.h - Attention in plain ops ---------------*- C++ -*-===//

#ifndef SPMD_UTILS_EXPANDATTENTION_H
#define SPMD_UTILS_EXPANDATTENTION_H

#include "Spmd/Dialect/Attention.h"

namespace mlir::spmd {

/// Gives this device's coordinate over some axes, as an index, and their size.
using CoordinateFn = function_ref<std::pair<Value, int64_t>(AxesAttr)>;

/// The results of `attention`, made of `linalg` ops that store the scores. This
/// is its definition. Only a device's part needs `getCoordinate`.
SmallVector<Value> expandAttention(ImplicitLocOpBuilder &b,
                                   const Attention &attention,
                                   CoordinateFn getCoordinate = {});

} // namespace mlir::spmd

#endif // SPMD_UTILS_EXPANDATTENTION_H
