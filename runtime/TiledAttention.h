//===- TiledAttention.h - Attention, one tile at a time ---------*- C++ -*-===//
//
// This is FlashAttention: a block of queries meets its keys tile by tile and
// keeps a running softmax, and the gradient computes each tile's scores again.
// The back ends differ only in how they run the operations of Tiles.h.
//
// Tiles that allow no pair are skipped. Their keys all score `fill`, which
// matters to a row that allows nothing, so they come back as a single key whose
// value is the sum of theirs.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_TILEDATTENTION_H
#define SPMD_RUNTIME_TILEDATTENTION_H

#include "Tiles.h"
#include "Tiling.h"

namespace spmd_runtime {

/// Runs operations in the order in which they are asked for.
class TileEngine {
public:
  virtual ~TileEngine() = default;

  virtual void run(const Multiplication &multiplication) = 0;
  virtual void run(const Update &update) = 0;
  virtual void run(const Restriction &restriction) = 0;
  virtual void run(const SoftmaxStep &step) = 0;
  virtual void run(const GradientStep &step) = 0;
  /// Whether a dense tile is all zeros. The answer may be no if finding out
  /// would cost more than it saves.
  virtual bool isKnownZero(const Tile &tile) = 0;
};

/// Runs one task. `prepareResults` must come before the first.
void attendInTiles(const Tiling &tiling, int64_t task, void *const *tensors,
                   char *scratch, TileEngine &engine);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_TILEDATTENTION_H
