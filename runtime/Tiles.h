//===- Tiles.h - The operations on tiles of attention -----------*- C++ -*-===//
//
// `TiledAttention` asks for these, and a back end carries them out. They
// compute in the "wide" type, which is f64 for f64 and otherwise f32. GPU code
// includes this, so it uses no library.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_TILES_H
#define SPMD_RUNTIME_TILES_H

#include "spmd/ElementType.h"

namespace spmd_runtime {

/// A batch of matrices in a device's memory. An absent one has no data.
struct Tile {
  char *data = nullptr;
  ElementType type = ElementType::F32;
  int64_t batch = 0, rows = 0, columns = 0;
  /// In elements.
  int64_t batchStride = 0, rowStride = 0, columnStride = 0;

  explicit operator bool() const { return data; }
  template <typename T>
  T *get(int64_t point, int64_t row, int64_t column = 0) const {
    return reinterpret_cast<T *>(data) + point * batchStride + row * rowStride +
           column * columnStride;
  }
  Tile transpose() const {
    return {data, type,        batch,        columns,
            rows, batchStride, columnStride, rowStride};
  }
};

/// result (+)= lhs * rhs. Each has adjacent rows or adjacent columns.
struct Multiplication {
  Tile result, lhs, rhs;
  bool accumulates;
  bool needsFullPrecision = false;
};

/// target (+)= source [* or / factor], over the sizes of `target`. If it
/// accumulates, it sums along the rows or columns whose stride there is 0.
struct Update {
  Tile target, source;
  bool accumulates = false;
  Tile factor;
  bool divides = false;
  /// Stands in for an absent source.
  double constant = 0;
  bool isDouble = false;
};

/// allowed (&)= lhs == rhs for segments, or (&)= lhs for a mask, which has no
/// `rhs`.
struct Restriction {
  Tile allowed, lhs, rhs;
  bool isFirst;
};

/// What the scores of some queries (rows) and keys (columns) are made from. In
/// these tiles, and in those of the two steps below, columns are adjacent.
struct Scores {
  /// Only `dots` must be present, and a step may overwrite it.
  Tile dots, bias, allowed;
  double scale, cap, fill;
  /// The band allows a pair if `row - column` is from `least` to `most`.
  int64_t least, most;

  /// The band allows a row the columns from the first up to the second.
  int64_t getBandStart(int64_t row) const { return clampColumn(row - most); }
  int64_t getBandEnd(int64_t row) const { return clampColumn(row - least + 1); }

private:
  int64_t clampColumn(int64_t column) const {
    return column < 0 ? 0 : column < dots.columns ? column : dots.columns;
  }
};

/// Takes more keys into a running softmax. It raises `maximum` to cover them,
/// rescales `sum` and `output` to match, sets `weights` to exp(score -
/// maximum), and adds those to `sum`.
struct SoftmaxStep {
  Scores scores;
  /// It is `scores.dots` if it is wide.
  Tile weights;
  Tile maximum, sum, output;
  /// How many keys each column stands for.
  int64_t multiplicity;
};

/// Sets `weights` to the softmax, and takes its gradient back to the dots and
/// the bias.
struct GradientStep {
  Scores scores;
  /// If they are wide, they are `scores.dots` and `weightGradient`.
  Tile weights, dotGradient;
  /// It may be absent.
  Tile biasGradient;
  Tile weightGradient, maximum, sum;
  /// For each row, the sum over all keys of the weight times its gradient.
  Tile mean;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_TILES_H
