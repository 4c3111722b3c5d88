//===- BlockedProduct.cpp - A matrix product in cache-sized blocks --------===//
//
// A block of the right operand is packed to stay in the second-level cache.
// Each left panel then stays in the first level while it meets all that block.
// The left panels are packed as the first block meets them, and kept for the
// rest.
//
//===----------------------------------------------------------------------===//

#include "../Alignment.h"
#include "../Arithmetic.h"
#include "KeptPanels.h"
#include "Panels.h"

using namespace spmd_runtime;

static constexpr int64_t kRightBlockBytes = 192 << 10, kMostRows = 1536,
                         kMostColumns = 4096;
/// With more rows than this, packing the right operand again costs under 3%.
static constexpr int64_t kMostRowsToKeep = 256;
/// The most rows and columns of sums that wait to be converted.
static constexpr int64_t kWideSide = 768;

/// The length of the fewest equal blocks that cover `size`, in whole `unit`s.
static int64_t getBlockLength(int64_t size, int64_t most, int64_t unit) {
  most = std::max(most / unit, int64_t(1)) * unit;
  int64_t count = std::max(divideUp(size, most), int64_t(1));
  return std::max(roundUp(divideUp(size, count), unit), unit);
}

static Interval getBlock(Interval all, int64_t begin, int64_t length) {
  return {begin, std::min(begin + length, all.end)};
}

namespace {
/// What a thread reuses from one product to the next.
struct Workspace {
  PanelMemory left, right, sums;
  PlaceTable leftRows, leftDepths, rightColumns, rightDepths, rows, columns;
};

/// `T` is the type of the sums.
template <typename T>
class BlockedProduct {
public:
  /// The sums go to `wide` if that is not null, as a dense matrix.
  BlockedProduct(const MatrixProduct &product, Workspace &space, T *wide);
  void run();

private:
  /// Multiplies the right block at these indices by the left one beside it.
  void multiplyBlock(Interval rows, Interval depth, Interval columns);
  const T *packRight(Interval depth, Interval columns);
  Places locateResult(const LoopNest &nest, Interval block,
                      PlaceTable &table) const;

  const MatrixProduct &product;
  const Contraction &loops;
  Workspace &space;
  T *const wide;
  const int64_t tileRows = Panels<T>::getRows(),
                tileColumns = Panels<T>::getColumns();
  const int64_t rowLength, depthLength, columnLength;
  KeptPanels::Entry *kept = nullptr;
};
} // namespace

template <typename T>
BlockedProduct<T>::BlockedProduct(const MatrixProduct &product,
                                  Workspace &space, T *wide)
    : product(product), loops(product.loops), space(space), wide(wide),
      rowLength(getBlockLength(product.rows.getSize(), kMostRows, tileRows)),
      depthLength(getBlockLength(loops.depth.getSize(), Panels<T>::kDepth, 16)),
      columnLength(getBlockLength(
          product.columns.getSize(),
          std::min<int64_t>(kRightBlockBytes / sizeof(T) / depthLength,
                            kMostColumns),
          tileColumns)) {
  if (product.kept && loops.rows.getSize() <= kMostRowsToKeep)
    kept = product.kept->find(product,
                              roundUp(product.columns.getSize(), tileColumns) *
                                  loops.depth.getSize() * sizeof(T));
}

template <typename T>
const T *BlockedProduct<T>::packRight(Interval depth, Interval columns) {
  T *panels = space.right.reserve<T>(columnLength * depthLength);
  if (kept) {
    int64_t width = roundUp(product.columns.getSize(), tileColumns);
    panels = kept->memory.reserve<T>(width * loops.depth.getSize()) +
             width * depth.first +
             (columns.first - product.columns.first) * depth.getSize();
  }
  if (!kept || !kept->isPacked)
    Panels<T>::packRight(
        {product.rhs, loops.inputType,
         space.rightColumns.fill(loops.columns, columns, &Loop::rhs),
         space.rightDepths.fill(loops.depth, depth, &Loop::rhs)},
        panels);
  return panels;
}

template <typename T>
Places BlockedProduct<T>::locateResult(const LoopNest &nest, Interval block,
                                       PlaceTable &table) const {
  if (!wide)
    return table.fill(nest, block, &Loop::result);
  bool isRows = &nest == &loops.rows;
  Interval all = isRows ? product.rows : product.columns;
  LoopNest dense;
  dense.append({.size = all.getSize(),
                .result = isRows ? product.columns.getSize() : 1});
  return table.fill(dense, {block.first - all.first, block.end - all.first},
                    &Loop::result);
}

template <typename T>
void BlockedProduct<T>::multiplyBlock(Interval rows, Interval depth,
                                      Interval columns) {
  bool isInterleaved = loops.rows.getInnermost().lhs == 1;
  typename Panels<T>::Strip strip{
      .right = packRight(depth, columns),
      .isInterleaved = isInterleaved,
      .depth = depth.getSize(),
      .result = wide ? wide : static_cast<T *>(product.result),
      .columns = locateResult(loops.columns, columns, space.columns),
      .accumulates = loops.accumulates || depth.first > 0};
  // An interleaved group takes whole cache lines.
  int64_t groupRows = isInterleaved ? 48 : 12,
          pitch = isInterleaved ? depth.getSize() : Panels<T>::kDepth;
  bool packsLeft = columns.first == product.columns.first,
       keepsLeft = columnLength < product.columns.getSize();
  T *left = space.left.reserve<T>((keepsLeft ? rowLength : groupRows) *
                                  Panels<T>::kDepth);

  for (int64_t first = 0; first < rows.getSize(); first += groupRows) {
    int64_t numRows = std::min(groupRows, rows.getSize() - first);
    T *panels = left + (keepsLeft ? first * pitch : 0);
    if (packsLeft)
      Panels<T>::packLeft({product.lhs, loops.inputType,
                           space.leftRows.get().subspan(first, numRows),
                           space.leftDepths.get()},
                          isInterleaved, panels);
    for (int64_t row = 0; row < numRows; row += tileRows) {
      strip.left = panels + row * pitch;
      strip.rows = space.rows.get().subspan(first + row,
                                            std::min(tileRows, numRows - row));
      Panels<T>::multiply(strip);
    }
    if (product.epilogue && !wide && depth.end == loops.depth.getSize())
      (*product.epilogue)(getBlock(rows, rows.first + first, groupRows),
                          columns);
  }
}

template <typename T>
void BlockedProduct<T>::run() {
  for (Interval rows{0, product.rows.first}; rows.end < product.rows.end;) {
    rows = getBlock(product.rows, rows.end, rowLength);
    space.leftRows.fill(loops.rows, rows, &Loop::lhs);
    locateResult(loops.rows, rows, space.rows);
    // Even with no depth, one pass must clear the result.
    Interval depth{0, 0};
    do {
      depth = getBlock(loops.depth.getInterval(), depth.end, depthLength);
      space.leftDepths.fill(loops.depth, depth, &Loop::lhs);
      for (int64_t first = product.columns.first; first < product.columns.end;
           first += columnLength)
        multiplyBlock(rows, depth,
                      getBlock(product.columns, first, columnLength));
    } while (depth.end < loops.depth.getSize());
  }
  if (kept && !kept->isPacked)
    product.kept->publish(*kept);
}

/// Converts each sum once, when it is complete.
template <typename Out, typename T>
static void multiplyAndConvert(const MatrixProduct &product, Workspace &space) {
  T *sums =
      space.sums.reserve<T>(product.rows.getSize() * product.columns.getSize());
  auto forEachElement = [&](auto use) {
    const Contraction &loops = product.loops;
    auto columns =
        space.columns.fill(loops.columns, product.columns, &Loop::result);
    T *sum = sums;
    for (const Place &row :
         space.rows.fill(loops.rows, product.rows, &Loop::result))
      for (const Place &column : columns)
        use(static_cast<Out *>(product.result)[row.offset + column.offset],
            *sum++);
  };
  // An integer that is added to may be too large for `T`, and must wrap.
  constexpr bool kIsInteger = std::is_integral_v<Out>;
  bool accumulates = product.loops.accumulates;
  if (accumulates)
    forEachElement(
        [](Out element, T &sum) { sum = kIsInteger ? 0 : T(element); });
  BlockedProduct<T>(product, space, sums).run();
  forEachElement([=](Out &element, T sum) {
    if constexpr (kIsInteger)
      element = uint64_t(int64_t(sum)) + (accumulates ? element : 0);
    else
      element = Out(sum);
  });
  if (product.epilogue)
    (*product.epilogue)(product.rows, product.columns);
}

template <typename Out, typename T>
static void multiplyInSquares(const MatrixProduct &product, Workspace &space) {
  MatrixProduct part = product;
  for (int64_t i = product.rows.first; i < product.rows.end; i += kWideSide) {
    for (int64_t j = product.columns.first; j < product.columns.end;
         j += kWideSide) {
      part.rows = getBlock(product.rows, i, kWideSide);
      part.columns = getBlock(product.columns, j, kWideSide);
      multiplyAndConvert<Out, T>(part, space);
    }
  }
}

void spmd_runtime::multiplyInPanels(const MatrixProduct &product) {
  // This many products of bytes add up exactly in f32.
  constexpr int64_t kMostExactTerms = 1 << 10;
  thread_local Workspace space;
  withType(product.loops.resultType, [&]<typename Out, typename T>(Out, T) {
    if constexpr (kIsFloat<T> && std::is_same_v<Out, T>)
      BlockedProduct<T>(product, space, nullptr).run();
    else if constexpr (kIsFloat<T>)
      multiplyInSquares<Out, T>(product, space);
    else if (product.loops.depth.getSize() <= kMostExactTerms)
      multiplyInSquares<Out, float>(product, space);
    else
      multiplyInSquares<Out, double>(product, space);
  });
}
