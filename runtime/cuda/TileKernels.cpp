//===- TileKernels.cpp - The GPU kernels for tiles of attention -----------===//
//
// These carry out the operations of Tiles.h, and are compiled as Kernels.cpp
// is. A warp takes each sum or maximum, so their order is fixed.
//
//===----------------------------------------------------------------------===//

#include "../Arithmetic.h"
#include "../Exponential.h"
#include "KernelArguments.h"
#include "Threads.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

namespace {
/// Where an element of a tile is.
struct Place {
  int64_t point, row, column;

  static Place find(uint64_t index, uint64_t rows, uint64_t columns) {
    uint64_t line = index / columns;
    return {int64_t(line / rows), int64_t(line % rows),
            int64_t(index % columns)};
  }
  Place getRowStart() const { return {point, row, 0}; }

  template <typename T>
  T &in(const Tile &tile) const {
    return *tile.get<T>(point, row, column);
  }
  /// These two convert from and to the tile's type.
  template <typename T>
  T load(const Tile &tile) const {
    T value = 0;
    withType(tile.type, [&]<typename Stored, typename Wide>(Stored, Wide) {
      if constexpr (kIsFloat<Wide>)
        value = Wide(in<Stored>(tile));
    });
    return value;
  }
  template <typename T>
  void store(const Tile &tile, T value) const {
    withType(tile.type, [&]<typename Stored, typename Wide>(Stored, Wide) {
      if constexpr (kIsFloat<Wide>)
        in<Stored>(tile) = Stored(Wide(value));
    });
  }
};

template <typename T>
struct Score {
  bool isAllowed;
  /// The slope is the derivative of the value by the dot.
  T value, slope;
};
} // namespace

template <typename Fn>
static void forEachPlace(const Tile &tile, Fn body) {
  forEachIndex(tile.batch * tile.rows * tile.columns, [&](int64_t i) {
    body(Place::find(i, tile.rows, tile.columns));
  });
}

/// Gives every lane the combination of all lanes' values.
template <typename T, typename Fn>
static T reduceWarp(T value, Fn combine) {
  struct Words {
    int32_t words[sizeof(T) / 4];
  };
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    auto other = __builtin_bit_cast(Words, value);
#pragma unroll
    for (int32_t &word : other.words)
      word = __nvvm_shfl_sync_bfly_i32(~0u, word, distance, kWarpSize - 1);
    value = combine(value, __builtin_bit_cast(T, other));
  }
  return value;
}

template <typename T>
static T sumWarp(T value) {
  return reduceWarp(value, [](T a, T b) { return a + b; });
}

template <typename T>
static T getTerm(const Update &update, Place place) {
  T term = update.source ? place.load<T>(update.source) : T(update.constant);
  if (!update.factor)
    return term;
  T factor = place.load<T>(update.factor);
  return update.divides ? term / factor : term * factor;
}

template <typename T>
static void run(const Update &update) {
  UpdateShape shape(update);
  forEachIndex(shape.numThreads, [&](int64_t i) {
    Place place = Place::find(i / shape.lanes, shape.rows, shape.columns);
    int64_t lane = i % shape.lanes;
    T total = 0;
    for (int64_t term = lane; term < shape.summedRows * shape.summedColumns;
         term += shape.lanes)
      total += getTerm<T>(update,
                          {place.point, place.row + term / shape.summedColumns,
                           place.column + term % shape.summedColumns});
    if (shape.lanes > 1)
      total = sumWarp(total);
    if (lane == 0)
      place.store(update.target, update.accumulates
                                     ? total + place.load<T>(update.target)
                                     : total);
  });
}

template <typename T>
static Score<T> getScore(const Scores &scores, Place place) {
  int64_t distance = place.row - place.column;
  if (distance < scores.least || distance > scores.most ||
      (scores.allowed && !place.in<char>(scores.allowed)))
    return {false, T(scores.fill), 0};
  T scale = scores.scale, cap = scores.cap;
  Score<T> score{true, scale * place.in<T>(scores.dots), scale};
  if (cap != 0) {
    T ratio = getTanh(score.value / cap);
    score.value = cap * ratio;
    score.slope *= 1 - ratio * ratio;
  }
  if (scores.bias)
    score.value += place.in<T>(scores.bias);
  return score;
}

template <typename T>
static void run(const SoftmaxStep &step) {
  const Tile &dots = step.scores.dots;
  auto getLarger = [](T a, T b) { return a > b ? a : b; };
  forEachIndex(dots.batch * dots.rows * kWarpSize, [&](int64_t i) {
    Place first = Place::find(i, dots.rows, kWarpSize),
          row = first.getRowStart();
    auto forEachOwn = [&](const Tile &tile, auto body) {
      for (Place place = first; place.column < tile.columns;
           place.column += kWarpSize)
        body(place);
    };
    T previous = row.in<T>(step.maximum), maximum = previous, sum = 0;
    forEachOwn(dots, [&](Place place) {
      T score = place.in<T>(dots) = getScore<T>(step.scores, place).value;
      maximum = getLarger(score, maximum);
    });
    maximum = reduceWarp(maximum, getLarger);
    // Until a row has a finite score, its weights must be 0 and not NaN.
    T shift = maximum == -__builtin_inff() ? 0 : maximum;
    forEachOwn(dots, [&](Place place) {
      T weight = getExp(place.in<T>(dots) - shift);
      place.store(step.weights, weight);
      sum += weight;
    });
    sum = sumWarp(sum);
    T decay = getExp(previous - shift);
    forEachOwn(step.output,
               [&](Place place) { place.in<T>(step.output) *= decay; });
    if (first.column != 0)
      return;
    row.in<T>(step.maximum) = maximum;
    row.in<T>(step.sum) = row.in<T>(step.sum) * decay + step.multiplicity * sum;
  });
}

template <typename T>
static void run(const GradientStep &step) {
  forEachPlace(step.weights, [&](Place place) {
    Place row = place.getRowStart();
    Score<T> score = getScore<T>(step.scores, place);
    T weight =
        getExp(score.value - row.in<T>(step.maximum)) / row.in<T>(step.sum);
    T gradient =
        score.isAllowed
            ? weight * (place.in<T>(step.weightGradient) - row.in<T>(step.mean))
            : 0;
    place.store(step.weights, weight);
    place.store(step.dotGradient, gradient * score.slope);
    if (step.biasGradient)
      place.in<T>(step.biasGradient) = gradient;
  });
}

KERNEL spmdUpdateKernel(const Update update) {
  update.isDouble ? run<double>(update) : run<float>(update);
}

KERNEL spmdRestrictionKernel(const Restriction restriction) {
  forEachPlace(restriction.allowed, [&](Place place) {
    bool holds = restriction.rhs ? place.in<int32_t>(restriction.lhs) ==
                                       place.in<int32_t>(restriction.rhs)
                                 : place.in<char>(restriction.lhs) != 0;
    if (restriction.isFirst || !holds)
      place.in<char>(restriction.allowed) = holds;
  });
}

KERNEL spmdSoftmaxKernel(const SoftmaxStep step) {
  step.sum.type == ElementType::F64 ? run<double>(step) : run<float>(step);
}

KERNEL spmdGradientKernel(const GradientStep step) {
  step.sum.type == ElementType::F64 ? run<double>(step) : run<float>(step);
}

KERNEL spmdLogSumKernel(const LogSum logSum) {
  constexpr float kLogOfTwo = 0.69314718f;
  forEachPlace(logSum.target, [&](Place place) {
    place.in<float>(logSum.target) =
        place.in<float>(logSum.maximum) +
        kLogOfTwo * __nvvm_lg2_approx_f(place.in<float>(logSum.sum));
  });
}
