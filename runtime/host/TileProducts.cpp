//===- TileProducts.cpp - Products of matrices that are in cache ----------===//
//
// BLAS copies both operands and clears the result, which at a depth of 64 takes
// a fifth of its time. This copies only the right operand, a panel at a time,
// and sums a few rows of the result in registers.
//
//===----------------------------------------------------------------------===//

#include "TileProducts.h"
#include "Vectorize.h"

#include <algorithm>

using namespace spmd_runtime;

/// The rows of the result that are in registers together.
static constexpr int kRows = 6;
/// The rows of a panel, which should stay in the first-level cache.
static constexpr int64_t kPanelRows = 128;

namespace {
/// Part of the right operand, `Width` vectors wide and filled up with zeros.
template <typename T, int Bytes, int Width>
class Panel {
public:
  static constexpr int64_t kColumns = Width * Vector<T, Bytes>::kLanes;

  [[gnu::always_inline]] Panel(const Tile &rhs, int64_t point, int64_t firstRow,
                               int64_t firstColumn);
  /// Multiplies up to `kRows` rows from `first` on by the panel.
  [[gnu::always_inline]] void multiply(const Multiplication &product,
                                       int64_t first) const;

private:
  using Row = Vector<T, Bytes>[Width];

  const int64_t point, firstRow, firstColumn, numRows, numColumns;
  alignas(Bytes) T elements[kPanelRows][kColumns];
};
} // namespace

template <typename T, int Bytes, int Width>
inline Panel<T, Bytes, Width>::Panel(const Tile &rhs, int64_t point,
                                     int64_t firstRow, int64_t firstColumn)
    : point(point), firstRow(firstRow), firstColumn(firstColumn),
      numRows(std::min(kPanelRows, rhs.rows - firstRow)),
      numColumns(std::min(kColumns, rhs.columns - firstColumn)) {
  if (numColumns < kColumns) {
    std::memset(elements, 0, numRows * sizeof(Row));
  } else if (rhs.columnStride == 1) {
    for (int64_t row = 0; row < numRows; ++row)
      std::memcpy(elements[row], rhs.get<T>(point, firstRow + row, firstColumn),
                  sizeof(Row));
    return;
  }
  // Whole squares are transposed in registers.
  int64_t turnedRows = rhs.rowStride == 1 ? numRows - numRows % kSquare : 0,
          turnedColumns = numColumns - numColumns % kSquare;
  for (int64_t column = 0; column < turnedColumns; column += kSquare)
    for (int64_t row = 0; row < turnedRows; row += kSquare)
      transposeSquare(
          [&](int i) {
            return rhs.get<T>(point, firstRow + row, firstColumn + column + i);
          },
          &elements[row][column], kColumns);
  for (int64_t column = 0; column < numColumns; ++column) {
    const T *source = rhs.get<T>(point, firstRow, firstColumn + column);
    for (int64_t row = column < turnedColumns ? turnedRows : 0; row < numRows;
         ++row)
      elements[row][column] = source[row * rhs.rowStride];
  }
}

template <typename T, int Bytes, int Width>
inline void Panel<T, Bytes, Width>::multiply(const Multiplication &product,
                                             int64_t first) const {
  // Rows past the end repeat the last one, and are dropped.
  int64_t count = std::min<int64_t>(kRows, product.result.rows - first);
  const T *factors[kRows];
  for (int64_t i = 0; i < kRows; ++i)
    factors[i] =
        product.lhs.get<T>(point, first + std::min(i, count - 1), firstRow);

  Row sums[kRows] = {}, terms;
#pragma GCC unroll 2
  for (int64_t row = 0; row < numRows; ++row) {
    for (int j = 0; j < Width; ++j)
      terms[j].load(elements[row] + j * kColumns / Width);
#pragma GCC unroll kRows
    for (int i = 0; i < kRows; ++i)
      for (int j = 0; j < Width; ++j)
        sums[i][j].lanes +=
            factors[i][row * product.lhs.columnStride] * terms[j].lanes;
  }

  bool accumulates = product.accumulates || firstRow > 0;
#pragma GCC unroll kRows
  for (int i = 0; i < kRows; ++i) {
    if (i >= count)
      continue;
    T *result = product.result.get<T>(point, first + i, firstColumn);
    // A vector at the edge would reach past the result.
    T edge[kColumns], *target = numColumns == kColumns ? result : edge;
    if (target == edge && accumulates)
      std::fill(std::copy_n(result, numColumns, edge), std::end(edge), 0);
    for (int j = 0; j < Width; ++j) {
      if (accumulates) {
        terms[j].load(target + j * kColumns / Width);
        sums[i][j].lanes += terms[j].lanes;
      }
      sums[i][j].store(target + j * kColumns / Width);
    }
    if (target == edge)
      std::copy_n(edge, numColumns, result);
  }
}

/// Computes the columns from `first` on, in panels of at most `Width` vectors.
template <typename T, int Bytes, int Width>
[[gnu::always_inline]] static inline void
multiplyColumns(const Multiplication &product, int64_t point, int64_t first) {
  using Widest = Panel<T, Bytes, Width>;
  // A narrower panel takes what it can.
  constexpr int64_t kLeft = (Width - 1) * Vector<T, Bytes>::kLanes;
  for (; product.result.columns - first > kLeft; first += Widest::kColumns) {
    // Even with no depth, one panel must clear the result.
    int64_t firstRow = 0;
    do {
      Widest panel(product.rhs, point, firstRow, first);
      for (int64_t row = 0; row < product.result.rows; row += kRows)
        panel.multiply(product, row);
    } while ((firstRow += kPanelRows) < product.rhs.rows);
  }
  if constexpr (Width > 1)
    multiplyColumns<T, Bytes, Width - 1>(product, point, first);
}

template <typename T>
static void multiplyAs(const Multiplication &product) {
  runVectorized([&]<int Bytes>() __attribute__((flatten)) {
    // No store can reach a local copy.
    Multiplication local = product;
    // AVX-512 has 32 registers, and the others have 16.
    for (int64_t point = 0; point < local.result.batch; ++point)
      multiplyColumns<T, Bytes, Bytes == 64 ? 4 : 2>(local, point, 0);
  });
}

void spmd_runtime::multiplyInCache(const Multiplication &product) {
  auto *multiply = product.result.type == ElementType::F64 ? multiplyAs<double>
                                                           : multiplyAs<float>;
  if (product.result.columnStride == 1)
    return multiply(product);
  multiply({product.result.transpose(), product.rhs.transpose(),
            product.lhs.transpose(), product.accumulates});
}
