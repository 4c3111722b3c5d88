//===- ColumnTile.h - Running values for adjacent columns -------*- C++ -*-===//
//
// A reduction or a scan down the rows keeps a running value for each of many
// columns, on the stack. It then reads memory in order, a vector at a time.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_CODEGEN_CPU_COLUMNTILE_H
#define SPMD_LIB_CODEGEN_CPU_COLUMNTILE_H

#include "CpuEmitter.h"

namespace mlir::spmd {

/// A part of one loop, and all of the loops inside that.
class ColumnTile {
public:
  /// The last `numColumnLoops` of `independent` may be inside a tile.
  ColumnTile(CpuEmitter &cpu, ArrayRef<int64_t> independent,
             size_t numColumnLoops, ArrayRef<int64_t> sizes, Indices &loops);

  /// Calls `body` for each tile, once `start` has given each of its columns the
  /// first running values.
  void forEach(function_ref<Values()> start, function_ref<void()> body);
  /// Replaces the running values of each column by what `next` returns, if any.
  void update(function_ref<Values(ValueRange)> next);

  /// The loops that count the tiles.
  ArrayRef<int64_t> getOuterLoops() const { return outer; }
  /// Those of all loops, with tiles as the steps of the last outer one.
  ArrayRef<int64_t> getSizes() const { return tileSizes; }

private:
  CpuEmitter &cpu;
  Indices &loops;
  Shape outer, inner;
  /// It ends with the length of a part, so that it multiplies to all the work.
  Shape tileSizes;
  /// Of the loop that is cut: its size, that of a part, and where this starts.
  int64_t size, length;
  AffineExpr first;
  /// For each running value.
  Values scratch;
  SmallVector<Type> types;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_CPU_COLUMNTILE_H
