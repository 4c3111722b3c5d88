//===- Order.h - The stored order of a dimension ----------------*- C++ -*-===//
//
// A row is an index in the user's tensor, and a place is one in the program's.
// With 2 shards and 1 hot row, the rows 0 to 4 might be stored so:
//
//   place  0 1 2 | 3 4 5
//   row    0 2 3 | 0 1 4
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_DIALECT_ORDER_H
#define SPMD_DIALECT_ORDER_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

constexpr int64_t kOrderVersion = 1;
/// A place, and its distance from any other, fit 32 bits.
constexpr int64_t kMaxPlaces = 1'000'000'000;

/// The place of each row. That of a hot row is its first.
std::vector<int32_t> getPlaceOfEachRow(OrderAttr order);
/// The row at each place.
std::vector<int32_t> getRowAtEachPlace(OrderAttr order);

/// Checks that `attr` is an order that fits the whole tensor `type`.
LogicalResult verifyOrder(Attribute attr, Type type, EmitErrorFn emitError);

} // namespace mlir::spmd

#endif // SPMD_DIALECT_ORDER_H
