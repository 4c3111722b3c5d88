//===- HostTiles.cpp - Tiles of attention on the CPU ----------------------===//
//
// Each operation goes row by row, in short loops that each vectorize. A row
// stays in the first-level cache from one loop to the next.
//
//===----------------------------------------------------------------------===//

#include "HostTiles.h"
#include "../Alignment.h"
#include "../Arithmetic.h"
#include "../Exponential.h"
#include "TileProducts.h"
#include "Vectorize.h"

#include <cmath>
#include <utility>

using namespace spmd_runtime;

static constexpr int64_t kMostColumns = HostTiles::kLimits.keys;

template <typename Fn>
static void forEachRow(const Tile &tile, Fn body) {
  for (int64_t point = 0; point < tile.batch; ++point)
    for (int64_t row = 0; row < tile.rows; ++row)
      body(point, row);
}

/// Calls `use` with `stride`, as a constant if it is one that vectorizes.
template <typename Fn>
static void withStride(int64_t stride, Fn use) {
  if (stride == 0)
    return use(std::integral_constant<int64_t, 0>());
  if (stride == 1)
    return use(std::integral_constant<int64_t, 1>());
  use(stride);
}

template <typename T>
static T getSum(const T *terms, int64_t count) {
  return reduceVectorized(terms, count, T(0),
                          [](auto &sum, const auto &term) { sum += term; });
}

TileLimits HostTiles::getLimits(const Attention &attention) {
  // This many rows fill the registers eight times for each copy of the keys.
  constexpr int64_t kUnit = 48, kLeastBlocks = 4;
  TileLimits limits = kLimits;
  if (attention.minDistance > -Attention::kFar ||
      attention.maxDistance < Attention::kFar)
    limits.queries = std::clamp(
        roundUp(attention.getSize(Attention::Queries) / kLeastBlocks, kUnit),
        kUnit, kLimits.queries);
  return limits;
}

void HostTiles::run(const Multiplication &multiplication) {
  multiplyInCache(multiplication);
}

bool HostTiles::isKnownZero(const Tile &tile) {
  int64_t bytes = tile.batch * tile.batchStride * getByteWidth(tile.type);
  return reduceVectorized(tile.data, bytes, '\0',
                          [](auto &any, const auto &bits) { any |= bits; }) ==
         0;
}

//===----------------------------------------------------------------------===//
// Updates
//===----------------------------------------------------------------------===//

namespace {
/// Part of a row of any tile.
struct Run {
  int64_t point, row, column, count;

  /// Calls `use(element, i)` for each of its elements in `tile`.
  template <typename Fn>
  void forEach(const Tile &tile, Fn use) const {
    withType(tile.type, [&]<typename Stored, typename Wide>(Stored, Wide) {
      if constexpr (kIsFloat<Wide>)
        withStride(tile.columnStride, [&](auto stride) {
          Stored *data = tile.get<Stored>(point, row, column);
          mapVectorized(count,
                        [=](int64_t i) { use(data[i * stride], Wide(), i); });
        });
    });
  }
  template <typename T>
  void load(const Tile &tile, T *values) const {
    forEach(tile, [=]<typename Wide>(auto &element, Wide, int64_t i) {
      values[i] = Wide(element);
    });
  }
  template <typename T>
  void store(const Tile &tile, const T *values) const {
    forEach(tile, [=]<typename Stored, typename Wide>(Stored &element, Wide,
                                                      int64_t i) {
      element = Stored(Wide(values[i]));
    });
  }
};
} // namespace

template <typename T>
static void updateRun(const Update &update, Run run) {
  T buffers[2][kMostColumns], *values = buffers[0], *others = buffers[1];
  if (update.source)
    run.load(update.source, values);
  else
    std::fill_n(values, run.count, update.constant);
  if (update.factor) {
    run.load(update.factor, others);
    if (update.divides)
      mapVectorized(run.count, [=](int64_t i) { values[i] /= others[i]; });
    else
      mapVectorized(run.count, [=](int64_t i) { values[i] *= others[i]; });
  }
  if (update.accumulates) {
    if (update.target.columnStride == 0)
      values[0] = getSum(values, std::exchange(run.count, 1));
    run.load(update.target, others);
    mapVectorized(run.count, [=](int64_t i) { values[i] += others[i]; });
  }
  run.store(update.target, values);
}

/// All of its tiles must have the type `T`.
template <typename T>
static void updateElements(Update update) {
  forEachRow(update.target, [&](int64_t point, int64_t row) {
#pragma GCC unroll 1
    for (int64_t column = 0; column < update.target.columns; ++column) {
      auto at = [&](const Tile &tile) -> T & {
        return *tile.get<T>(point, row, column);
      };
      T value = update.source ? at(update.source) : T(update.constant);
      if (update.factor)
        value = update.divides ? value / at(update.factor)
                               : value * at(update.factor);
      at(update.target) =
          update.accumulates ? at(update.target) + value : value;
    }
  });
}

template <typename T>
static void updateAs(const Update &update, ElementType type) {
  // A shorter row takes less time than the calls that vectorize it.
  constexpr int64_t kLeastRun = 32;
  auto isWide = [&](const Tile &tile) { return !tile || tile.type == type; };
  int64_t columns = update.target.columns;
  if (columns < kLeastRun && isWide(update.target) && isWide(update.source) &&
      isWide(update.factor))
    return updateElements<T>(update);
  forEachRow(update.target, [&](int64_t point, int64_t row) {
    for (int64_t column = 0; column < columns; column += kMostColumns)
      updateRun<T>(update, {point, row, column,
                            std::min(kMostColumns, columns - column)});
  });
}

void HostTiles::run(const Update &update) {
  if (update.isDouble)
    return updateAs<double>(update, ElementType::F64);
  updateAs<float>(update, ElementType::F32);
}

void HostTiles::run(const Restriction &restriction) {
  const Tile &lhs = restriction.lhs, &rhs = restriction.rhs;
  forEachRow(lhs, [&](int64_t point, int64_t row) {
    char *allowed = restriction.allowed.get<char>(point, row);
    if (restriction.isFirst)
      std::fill_n(allowed, lhs.columns, 1);
    if (!rhs)
      return withStride(lhs.columnStride, [&](auto stride) {
        const char *mask = lhs.get<char>(point, row);
        mapVectorized(lhs.columns,
                      [=](int64_t i) { allowed[i] &= mask[i * stride]; });
      });
    withStride(rhs.columnStride, [&](auto stride) {
      int32_t own = *lhs.get<int32_t>(point, row);
      const int32_t *others = rhs.get<int32_t>(point, row);
      mapVectorized(lhs.columns, [=](int64_t i) {
        allowed[i] &= own == others[i * stride];
      });
    });
  });
}

//===----------------------------------------------------------------------===//
// The softmax and its gradient
//===----------------------------------------------------------------------===//

/// Sets the `values` of a row's pairs that are not allowed to `constant`.
template <typename T>
static void exclude(const Scores &scores, int64_t point, int64_t row, T *values,
                    T constant) {
  int64_t count = scores.dots.columns;
  std::fill(values, values + scores.getBandStart(row), constant);
  std::fill(values + scores.getBandEnd(row), values + count, constant);
  if (!scores.allowed)
    return;
  const char *allowed = scores.allowed.get<char>(point, row);
  mapVectorized(count, [=](int64_t i) {
    T value = values[i];
    values[i] = allowed[i] ? value : constant;
  });
}

/// Turns a row's dots into scores. If there is a cap, `slopes` gets its
/// derivatives.
template <typename T>
static T *computeScores(const Scores &scores, int64_t point, int64_t row,
                        T *slopes) {
  int64_t count = scores.dots.columns;
  T *values = scores.dots.get<T>(point, row);
  T scale = scores.scale, cap = scores.cap;
  if (cap == 0)
    mapVectorized(count, [=](int64_t i) { values[i] *= scale; });
  else
    mapVectorized(count, [=, factor = scale / cap](int64_t i) {
      T ratio = getTanh(values[i] * factor);
      values[i] = cap * ratio;
      slopes[i] = 1 - ratio * ratio;
    });
  if (scores.bias) {
    const T *bias = scores.bias.get<T>(point, row);
    mapVectorized(count, [=](int64_t i) { values[i] += bias[i]; });
  }
  exclude(scores, point, row, values, T(scores.fill));
  return values;
}

template <typename T>
static void runRow(const SoftmaxStep &step, int64_t point, int64_t row) {
  int64_t count = step.weights.columns;
  T slopes[kMostColumns];
  T *values = computeScores(step.scores, point, row, slopes);
  T &maximum = *step.maximum.get<T>(point, row);
  T &sum = *step.sum.get<T>(point, row);
  T previous = maximum;
  maximum = reduceVectorized(
      values, count, previous,
      [](auto &most, const auto &term) { most = most > term ? most : term; });
  // Until a row has a finite score, its weights must be 0 and not NaN.
  T shift = maximum == -INFINITY ? 0 : maximum;
  mapVectorized(count,
                [=](int64_t i) { values[i] = getExp(values[i] - shift); });
  if (maximum != previous) {
    T decay = getExp(previous - shift),
      *output = step.output.get<T>(point, row);
    sum *= decay;
    mapVectorized(step.output.columns, [=](int64_t i) { output[i] *= decay; });
  }
  sum += step.multiplicity * getSum(values, count);
}

template <typename T>
static void runRow(const GradientStep &step, int64_t point, int64_t row) {
  int64_t count = step.weights.columns;
  T buffer[kMostColumns], *slopes = buffer;
  T *values = computeScores(step.scores, point, row, slopes);
  T *gradients = step.weightGradient.get<T>(point, row);
  T maximum = *step.maximum.get<T>(point, row),
    share = 1 / *step.sum.get<T>(point, row),
    mean = *step.mean.get<T>(point, row), scale = step.scores.scale;
  mapVectorized(count, [=](int64_t i) {
    T weight = getExp(values[i] - maximum) * share;
    values[i] = weight;
    gradients[i] = weight * (gradients[i] - mean);
  });
  if (step.biasGradient) {
    T *bias = step.biasGradient.get<T>(point, row);
    std::copy_n(gradients, count, bias);
    exclude(step.scores, point, row, bias, T(0));
  }
  if (step.scores.cap == 0)
    mapVectorized(count, [=](int64_t i) { gradients[i] *= scale; });
  else
    mapVectorized(count, [=](int64_t i) { gradients[i] *= scale * slopes[i]; });
  exclude(step.scores, point, row, gradients, T(0));
}

template <typename Step>
static void runRows(const Step &step) {
  forEachRow(step.weights, [&](int64_t point, int64_t row) {
    if (step.weights.type == ElementType::F64)
      runRow<double>(step, point, row);
    else
      runRow<float>(step, point, row);
  });
}

void HostTiles::run(const SoftmaxStep &step) { runRows(step); }
void HostTiles::run(const GradientStep &step) { runRows(step); }
