//===- Waypoints.h - The shardings that a reshard may pass ------*- C++ -*-===//

#ifndef SPMD_LIB_COST_WAYPOINTS_H
#define SPMD_LIB_COST_WAYPOINTS_H

#include "Spmd/Dialect/Sharding.h"

namespace mlir::spmd {

/// The axes of `mesh`, cut wherever a part that is `used` begins or ends. Fails
/// if two cuts do not nest, as 2 * 3 and 3 * 2 do not.
std::optional<SmallVector<Axis>> getAtoms(const Mesh &mesh,
                                          ArrayRef<Axis> used);

/// Whether `part` is a digit of one of the `sorted` axes.
bool hasDigit(const Axes &sorted, Axis part);

/// The shardings that a good path is likely to pass: slice, reduce, exchange,
/// gather. The first is `from`.
SmallVector<Sharding, 16> getShortlist(const Sharding &from,
                                       const Sharding &to);

} // namespace mlir::spmd

#endif // SPMD_LIB_COST_WAYPOINTS_H
