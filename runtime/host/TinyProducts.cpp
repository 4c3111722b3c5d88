//===- TinyProducts.cpp - A batch of tiny matrix products -----------------===//
//
// A 3x3 matrix fills no vector, and takes less time to multiply than to find.
// So each lane gets a matrix of its own: the lines of a panel are points of the
// batch, and its depths are all the elements of one matrix. The shortest sums
// are not even worth that copy.
//
//===----------------------------------------------------------------------===//

#include "../Alignment.h"
#include "../Arithmetic.h"
#include "KeptPanels.h"
#include "Panels.h"
#include "Vectorize.h"

using namespace spmd_runtime;

static constexpr int kMostDepthInPlace = 4;

namespace {
/// The elements of one matrix, numbered so that neighbours in memory are
/// neighbours in a panel.
struct Elements {
  Elements(const LoopNest &rows, const LoopNest &columns, Stride stride) {
    bool isRowMajor =
        columns.getInnermost().*stride <= rows.getInnermost().*stride;
    LoopNest all = isRowMajor ? rows : columns;
    for (const Loop &loop : (isRowMajor ? columns : rows).getLoops())
      all.append(loop);
    places.fill(all, all.getInterval(), stride);
    rowStep = isRowMajor ? columns.getSize() : 1;
    columnStep = isRowMajor ? 1 : rows.getSize();
  }

  PlaceTable places;
  int64_t rowStep, columnStep;
};
} // namespace

/// Whether its sums are so short that they are best computed where they lie.
static bool isShallow(const Contraction &loops) {
  using enum ElementType;
  return loops.inputType == loops.resultType &&
         (loops.inputType == F32 || loops.inputType == F64) &&
         loops.depth.getSize() <= kMostDepthInPlace &&
         std::max({loops.rows.getLoops().size(),
                   loops.columns.getLoops().size(),
                   loops.depth.getLoops().size()}) <= 1;
}

bool spmd_runtime::areTiny(const Contraction &loops) {
  // Storing a result takes as long as packing this many elements.
  constexpr int64_t kStoreCost = 3, kMostCost = 768, kLeastBatch = 16;
  int64_t rows = loops.rows.getSize(), columns = loops.columns.getSize(),
          depth = loops.depth.getSize();
  if (loops.inputType < ElementType::F16 ||
      loops.batch.getSize() < kLeastBatch ||
      std::min({rows, columns, depth}) == 0)
    return false;
  Loop column = loops.columns.getInnermost();
  return (isShallow(loops) && column.rhs == 1 && column.result == 1) ||
         (rows + columns) * depth + kStoreCost * rows * columns <= kMostCost;
}

/// The sums have at most `Depth` terms.
template <int Depth, typename T>
static void multiplyInPlace(const Contraction &loops, Interval points,
                            const T *lhs, const T *rhs, T *result) {
  if constexpr (Depth > 1)
    if (loops.depth.getSize() < Depth)
      return multiplyInPlace<Depth - 1>(loops, points, lhs, rhs, result);
  Loop row = loops.rows.getInnermost(), column = loops.columns.getInnermost(),
       term = loops.depth.getInnermost(), step = loops.batch.getInnermost();
  auto multiplyMatrices = [=, accumulates = loops.accumulates](
                              const T *left, const T *right, T *sums) {
#pragma GCC unroll 1
    for (int64_t i = 0; i < row.size; ++i) {
      T factors[Depth];
      for (int k = 0; k < Depth; ++k)
        factors[k] = left[i * row.lhs + k * term.lhs];
#pragma GCC unroll 1
      for (int64_t j = 0; j < column.size; ++j) {
        T &target = sums[i * row.result + j * column.result];
        T sum = accumulates ? target : 0;
        for (int k = 0; k < Depth; ++k)
          sum += factors[k] * right[k * term.rhs + j * column.rhs];
        target = sum;
      }
    }
  };
  runVectorized([=, &batch = loops.batch]<int>() __attribute__((flatten)) {
    for (int64_t point = points.first; point < points.end;) {
      const T *left = lhs + batch.getOffset(point, &Loop::lhs),
              *right = rhs + batch.getOffset(point, &Loop::rhs);
      T *sums = result + batch.getOffset(point, &Loop::result);
      int64_t count =
          std::min(points.end, roundUp(point + 1, step.size)) - point;
      for (int64_t i = 0; i < count; ++i)
        multiplyMatrices(left + i * step.lhs, right + i * step.rhs,
                         sums + i * step.result);
      point += count;
    }
  });
}

/// `T` is the type of the sums.
template <typename T, typename Out>
static void multiplyInLanes(const Contraction &loops, Interval points,
                            const void *lhs, const void *rhs, Out *result) {
  Elements left(loops.rows, loops.depth, &Loop::lhs),
      right(loops.depth, loops.columns, &Loop::rhs),
      sums(loops.rows, loops.columns, &Loop::result);
  int64_t width = Panels<T>::getColumns();
  thread_local PanelMemory leftMemory, rightMemory, sumMemory;
  T *leftPanel = leftMemory.reserve<T>(width * left.places.get().size()),
    *rightPanel = rightMemory.reserve<T>(width * right.places.get().size()),
    *sumPanel = sumMemory.reserve<T>(width * sums.places.get().size());

  auto multiplyPanels = [&]<int Bytes>() __attribute__((flatten)) {
    using Register = Vector<T, Panels<T>::kVectors * Bytes>;
    int64_t rows = loops.rows.getSize(), columns = loops.columns.getSize(),
            depth = loops.depth.getSize();
    auto find = [](T *panel, const Elements &all, int64_t i, int64_t j) {
      return panel + (i * all.rowStep + j * all.columnStep) * Register::kLanes;
    };
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        Register sum = {}, factor, term;
        for (int64_t k = 0; k < depth; ++k) {
          factor.load(find(leftPanel, left, i, k));
          term.load(find(rightPanel, right, k, j));
          sum.lanes += factor.lanes * term.lanes;
        }
        sum.store(find(sumPanel, sums, i, j));
      }
    }
  };

  PlaceTable lines;
  for (int64_t first = points.first; first < points.end; first += width) {
    auto getLines = [&](Stride stride) {
      return lines.fill(loops.batch,
                        {first, std::min(first + width, points.end)}, stride);
    };
    Panels<T>::packRight(
        {lhs, loops.inputType, getLines(&Loop::lhs), left.places.get()},
        leftPanel);
    Panels<T>::packRight(
        {rhs, loops.inputType, getLines(&Loop::rhs), right.places.get()},
        rightPanel);
    runVectorized(multiplyPanels);
    const T *lane = sumPanel;
    for (const Place &line : getLines(&Loop::result)) {
      const T *sum = lane++;
      for (const Place &place : sums.places.get()) {
        Out &element = result[line.offset + place.offset];
        element = Out(loops.accumulates ? T(element) + *sum : *sum);
        sum += width;
      }
    }
  }
}

void spmd_runtime::multiplyTiny(const Contraction &loops, Interval points,
                                const void *lhs, const void *rhs,
                                void *result) {
  withType(loops.resultType, [&]<typename Out, typename T>(Out, T) {
    if constexpr (kIsFloat<T> && std::is_same_v<Out, T>)
      if (isShallow(loops))
        return multiplyInPlace<kMostDepthInPlace>(
            loops, points, static_cast<const T *>(lhs),
            static_cast<const T *>(rhs), static_cast<T *>(result));
    if constexpr (kIsFloat<T>)
      multiplyInLanes<T>(loops, points, lhs, rhs, static_cast<Out *>(result));
  });
}
