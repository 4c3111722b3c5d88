//===- Panels.h - The packed operands of a matrix product -------*- C++ -*-===//
//
// A panel is a few lines of a matrix, which are rows of a left operand or
// columns of a right one, copied so that a kernel reads them in order. Packing
// goes by tables of offsets, so it also transposes, widens narrow types, and
// unfolds the windows of a convolution.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_HOST_PANELS_H
#define SPMD_RUNTIME_HOST_PANELS_H

#include "../Contraction.h"

#include <span>

namespace spmd_runtime {

/// Where one index of a row, a column or a depth is.
struct Place {
  int64_t offset;
  /// How many indices from this one on have adjacent offsets.
  int64_t run;
};
using Places = std::span<const Place>;

/// The places of some indices of one nest in one tensor.
class PlaceTable {
public:
  Places fill(const LoopNest &nest, Interval indices, Stride stride) {
    offsets.resize(indices.getSize());
    nest.getOffsets(indices.first, stride, offsets);
    places.resize(offsets.size());
    for (int64_t i = offsets.size(), run = 0, next = 0; i-- > 0;
         next = offsets[i]) {
      run = offsets[i] + 1 == next ? run + 1 : 1;
      places[i] = {offsets[i], run};
    }
    return places;
  }
  Places get() const { return places; }

private:
  Ints offsets;
  std::vector<Place> places;
};

/// Part of an operand. An element's offset is that of its line plus that of
/// its depth.
struct Lines {
  const void *data;
  ElementType type;
  Places lines, depths;
};

/// Panels of `T`, which is float or double, and their products.
template <typename T>
struct Panels {
  /// The most depth that a panel may have.
  static constexpr int64_t kDepth = 1536 / sizeof(T);
  /// The lines of a right panel fill this many registers.
  static constexpr int kVectors = 2;

  /// The lines of a left panel and of a right one. The sums of such a tile
  /// fill this processor's registers.
  static int64_t getRows();
  static int64_t getColumns();

  /// Each packs as many panels as it takes, one after another. A left panel
  /// either `isInterleaved`, as every right one is, with all lines of a depth
  /// together, or has its lines `kDepth` apart.
  static void packLeft(const Lines &source, bool isInterleaved, T *panels);
  static void packRight(const Lines &source, T *panels);

  /// One left panel times some right ones.
  struct Strip {
    const T *left, *right;
    bool isInterleaved;
    int64_t depth;
    T *result;
    /// The offsets in the result.
    Places rows, columns;
    bool accumulates;
  };
  static void multiply(const Strip &strip);
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_PANELS_H
