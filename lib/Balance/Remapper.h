//===- Remapper.h - Build ops that know an order ----------------*- C++ -*-===//

#ifndef SPMD_LIB_BALANCE_REMAPPER_H
#define SPMD_LIB_BALANCE_REMAPPER_H

#include "Spmd/Balance/Balance.h"
#include "Spmd/Balance/Placement.h"
#include "Spmd/Utils/Structured.h"

namespace mlir::spmd {

class Remapper {
public:
  Remapper(func::FuncOp function, const Placement &placement);

  OrderAttr getOrder(int64_t dim) const;
  bool hasCopies() const { return order.getHot() != 0; }
  int64_t getNumPlaces() const { return order.getNumPlaces(); }

  /// For each place, its row.
  Value getRows();
  /// For each place, whether it is the first of its row.
  Value getIsFirst();

  /// Puts `dim` of `tensor` in the stored order, or back in the user's.
  Value buildStored(ImplicitLocOpBuilder &b, Value tensor, int64_t dim);
  Value buildRestored(ImplicitLocOpBuilder &b, Value tensor, int64_t dim);

  /// Makes a lookup find its rows at their places, and a scatter leave all the
  /// copies of a row equal.
  void remap(IndexUse lookup, LoadAttr load);

private:
  ElementsAttr store(StringRef name, ArrayRef<int32_t> values) const;
  /// A constant at the start of the function.
  Value buildConstant(ElementsAttr elements);
  /// The shard that serves each lookup of a hot row among `indices`.
  Value buildServers(ImplicitLocOpBuilder &b, Value indices);
  Value buildPlaces(ImplicitLocOpBuilder &b, Value indices, bool sharesOut);
  /// The places of the hot rows in `count` shards from `first` on, by shard.
  Value buildCopies(ImplicitLocOpBuilder &b, int64_t first, int64_t count);
  void combineCopies(ScatterOp op, int64_t dim, Combiner combiner);
  void spreadCopies(ScatterOp op, int64_t dim);

  func::FuncOp function;
  const Placement &placement;
  OrderAttr order;
  int64_t block;
  Value places, rows, isFirst, servers;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_BALANCE_REMAPPER_H
