//===- Routing.h - Send rows to where data says -----------------*- C++ -*-===//
//
// Shapes are static, so a device has room for a fixed number of the rows that
// are sent to it. When more come, they are served in further rounds of a loop
// whose trip count is data. So no row is ever dropped, and memory stays
// bounded.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_RULES_ROUTING_H
#define SPMD_LIB_RULES_ROUTING_H

#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Counting.h"

namespace mlir::spmd {

/// The `spmd.skew` of the function that `op` is in.
double getSkew(Operation *op);

/// The devices among which one op is routed.
class RoutingGroup {
public:
  explicit RoutingGroup(LocalBuilder &local);

  /// How many of `rows`, which each member starts with, the busiest gets.
  int64_t expect(int64_t rows) const;
  /// Each member's `counts`, as the rows of a matrix.
  Value share(Value counts) const;
  /// Sends the runs `sends` of `rows` into the runs `receives` of `dest`.
  Value exchange(Value rows, Value sends, Value receives, Value dest,
                 int64_t expectedRows) const;
  /// Room for `count` rows like those of `rows`.
  Value allocate(int64_t count, Value rows) const;
  /// Updates `init` in each round from `first` up to `end`, which is the same
  /// on all members. The cost model expects there to be none.
  Value
  repeatRarely(int64_t first, Value end, Value init,
               function_ref<Value(Value round, Value carried)> body) const;

  LocalBuilder &local;
  ImplicitLocOpBuilder &b;
  const Axes axes;
  const int64_t size;
};

/// Builds one device's part of a routed gather or scatter.
Value buildRoutedLookup(LocalBuilder &local);

} // namespace mlir::spmd

#endif // SPMD_LIB_RULES_ROUTING_H
