//===- SkinnyProduct.cpp - A matrix product with few rows -----------------===//
//
// Decoding multiplies a few tokens by each weight. Its time is that of reading
// the weights, so they are read as a few long streams, and never copied.
//
//===----------------------------------------------------------------------===//

#include "../Arithmetic.h"
#include "KeptPanels.h"
#include "Vectorize.h"

using namespace spmd_runtime;

/// Beyond these rows, panels that can be kept are faster.
static constexpr int64_t kMostRowsIfKept = 4;
/// Beyond these, so are any panels, if each sum is stored between its terms.
static constexpr int64_t kMostRowsOfMultiples = 8;
/// Adding up the lanes of a dot product needs this much depth for each row to
/// pay off.
static constexpr int64_t kLeastDotDepth = 16;
/// The rows whose sums are in registers together, and the streams.
static constexpr int kRows = 4, kStreams = 8, kDotStreams = 3;
/// The sums of this many columns stay in cache.
static constexpr int64_t kColumnBlock = 4096;
/// A deeper product is summed in parts, since a long sum in f32 drops its
/// terms.
static constexpr int64_t kDepthBlock = 1 << 15;

namespace {
/// sums[rows, columns] += left[rows, depth] * right[depth, columns], where the
/// first two are dense.
template <typename In>
struct Block {
  float *sums;
  const float *left;
  const In *right;
  int64_t rows, columns, depth;
  /// Of the right operand, along the side that is not contiguous.
  int64_t pitch;
};
} // namespace

/// Adds to `Rows` rows of sums their multiples of the right operand's rows from
/// `first` on, which are contiguous.
template <int Bytes, int Rows, typename In>
[[gnu::always_inline]] static inline void
addMultiples(const Block<In> &block, int64_t row, int64_t first) {
  using Register = Vector<float, Bytes>;
  constexpr int kLanes = Register::kLanes;
  int64_t count = std::min<int64_t>(kStreams, block.depth - first), j = 0;
  const float *left = block.left + row * block.depth + first;
  const In *right = block.right + first * block.pitch;
  float *sums = block.sums + row * block.columns;
  for (; j + 2 * kLanes <= block.columns; j += 2 * kLanes) {
    Register totals[Rows][2], terms[2];
    for (int i = 0; i < Rows; ++i)
      for (int v = 0; v < 2; ++v)
        totals[i][v].load(sums + i * block.columns + j + v * kLanes);
    for (int64_t k = 0; k < count; ++k) {
      __builtin_prefetch(right + (k + kStreams) * block.pitch + j);
      for (int v = 0; v < 2; ++v)
        terms[v].loadWidened(right + k * block.pitch + j + v * kLanes);
      for (int i = 0; i < Rows; ++i)
        for (int v = 0; v < 2; ++v)
          totals[i][v].lanes += left[i * block.depth + k] * terms[v].lanes;
    }
    for (int i = 0; i < Rows; ++i)
      for (int v = 0; v < 2; ++v)
        totals[i][v].store(sums + i * block.columns + j + v * kLanes);
  }
  for (; j < block.columns; ++j)
    for (int64_t k = 0; k < count; ++k)
      for (int i = 0; i < Rows; ++i)
        sums[i * block.columns + j] +=
            left[i * block.depth + k] * float(right[k * block.pitch + j]);
}

/// Adds to `Rows` rows of sums their dot products with the right operand's
/// columns from `first` on, which are contiguous.
template <int Bytes, int Rows, typename In>
[[gnu::always_inline]] static inline void addDots(const Block<In> &block,
                                                  int64_t row, int64_t first) {
  using Register = Vector<float, Bytes>;
  // Columns past the end repeat the last one, and are dropped.
  int64_t count = std::min<int64_t>(kDotStreams, block.columns - first), k = 0;
  const In *right[kDotStreams];
  for (int64_t j = 0; j < kDotStreams; ++j)
    right[j] = block.right + (first + std::min(j, count - 1)) * block.pitch;
  const float *left = block.left + row * block.depth;
  Register totals[Rows][kDotStreams] = {}, terms[kDotStreams], factors;
  for (; k + Register::kLanes <= block.depth; k += Register::kLanes) {
    for (int j = 0; j < kDotStreams; ++j) {
      __builtin_prefetch(right[j] + kDotStreams * block.pitch + k);
      terms[j].loadWidened(right[j] + k);
    }
    for (int i = 0; i < Rows; ++i) {
      factors.load(left + i * block.depth + k);
      for (int j = 0; j < kDotStreams; ++j)
        totals[i][j].lanes += factors.lanes * terms[j].lanes;
    }
  }
  float dots[Rows][kDotStreams];
  for (int i = 0; i < Rows; ++i)
    for (int j = 0; j < kDotStreams; ++j)
      dots[i][j] = detail::reduceLanes(
          totals[i][j], [](auto &total, const auto &term) { total += term; });
  for (; k < block.depth; ++k)
    for (int i = 0; i < Rows; ++i)
      for (int j = 0; j < kDotStreams; ++j)
        dots[i][j] += left[i * block.depth + k] * float(right[j][k]);
  for (int i = 0; i < Rows; ++i)
    for (int64_t j = 0; j < count; ++j)
      block.sums[(row + i) * block.columns + first + j] += dots[i][j];
}

template <typename In>
static void multiplyBlock(const Block<In> &given, bool takesDots) {
  runVectorized([&]<int Bytes>() __attribute__((flatten)) {
    // No store can reach a local copy.
    Block<In> block = given;
    for (int64_t first = 0; first < (takesDots ? block.columns : block.depth);
         first += takesDots ? kDotStreams : kStreams) {
      int64_t row = 0;
      auto takeRows = [&]<int Rows>() __attribute__((always_inline)) {
        for (; row + Rows <= block.rows; row += Rows)
          takesDots ? addDots<Bytes, Rows>(block, row, first)
                    : addMultiples<Bytes, Rows>(block, row, first);
      };
      takeRows.template operator()<kRows>();
      takeRows.template operator()<1>();
    }
  });
}

bool spmd_runtime::isSkinny(const Contraction &loops) {
  using enum ElementType;
  Loop column = loops.columns.getInnermost(),
       depth = loops.depth.getInnermost();
  int64_t rows = loops.rows.getSize();
  bool beatsPanels = depth.rhs == 1
                         ? loops.depth.getSize() >= kLeastDotDepth * rows
                         : column.rhs == 1 && loops.columns.getSize() >= 16 &&
                               rows <= kMostRowsOfMultiples;
  return beatsPanels && loops.inputType >= F16 && loops.resultType <= F32 &&
         rows <= (loops.rhsKey < 0 ? Product::kSkinnySide : kMostRowsIfKept) &&
         loops.columns.isRegular(&Loop::rhs) &&
         loops.depth.isRegular(&Loop::rhs) &&
         loops.depth.isRegular(&Loop::lhs) &&
         loops.columns.isRegular(&Loop::result);
}

template <typename In, typename Out>
static void multiplyAs(const MatrixProduct &product) {
  thread_local PanelMemory leftMemory, sumMemory;
  const Contraction &loops = product.loops;
  Loop column = loops.columns.getInnermost(), step = loops.depth.getInnermost();
  int64_t rows = product.rows.getSize(), depth = loops.depth.getSize();
  float *left = leftMemory.reserve<float>(rows * std::min(depth, kDepthBlock));
  auto copyLeft = [&](int64_t start, int64_t length) {
    for (int64_t i = 0; i < rows; ++i) {
      const In *row = static_cast<const In *>(product.lhs) + start * step.lhs +
                      loops.rows.getOffset(product.rows.first + i, &Loop::lhs);
      for (int64_t k = 0; k < length; ++k)
        left[i * length + k] = float(row[k * step.lhs]);
    }
  };

  bool takesDots = step.rhs == 1;
  for (int64_t first = product.columns.first; first < product.columns.end;
       first += kColumnBlock) {
    int64_t columns = std::min(kColumnBlock, product.columns.end - first);
    int64_t count = rows * columns;
    float *sums = sumMemory.reserve<float>(2 * count), *part = sums + count;
    auto forEachElement = [&](auto use) {
      for (int64_t i = 0; i < rows; ++i) {
        Out *row = static_cast<Out *>(product.result) +
                   loops.rows.getOffset(product.rows.first + i, &Loop::result);
        for (int64_t j = 0; j < columns; ++j)
          use(row[(first + j) * column.result], sums[i * columns + j]);
      }
    };
    if (loops.accumulates)
      forEachElement([](Out element, float &sum) { sum = float(element); });
    else
      std::fill_n(sums, count, 0);
    for (int64_t start = 0; start < depth; start += kDepthBlock) {
      int64_t length = std::min(kDepthBlock, depth - start);
      if (length < depth || first == product.columns.first)
        copyLeft(start, length);
      if (start > 0)
        std::fill_n(part, count, 0);
      multiplyBlock<In>({start > 0 ? part : sums, left,
                         static_cast<const In *>(product.rhs) +
                             first * column.rhs + start * step.rhs,
                         rows, columns, length,
                         takesDots ? column.rhs : step.rhs},
                        takesDots);
      if (start > 0)
        std::transform(sums, part, part, sums, std::plus());
    }
    forEachElement([](Out &element, float sum) { element = Out(sum); });
    if (product.epilogue)
      (*product.epilogue)(product.rows, {first, first + columns});
  }
}

void spmd_runtime::multiplySkinny(const MatrixProduct &product) {
  withType(product.loops.inputType, [&]<typename In, typename T>(In, T) {
    withType(product.loops.resultType, [&]<typename Out, typename U>(Out, U) {
      if constexpr (std::is_same_v<T, float> && std::is_same_v<U, float>)
        multiplyAs<In, Out>(product);
    });
  });
}
