//===- Attention.h - A call of fused attention ------------------*- C++ -*-===//
//
// For each point of the batch, each query and each key:
//
//   score  = scale * dot(query, key)
//   score  = cap * tanh(score / cap), unless `cap` is 0
//   score  = isAllowed ? score + bias : fill
//   output = softmax(score) * value
//
// A pair is allowed if the distance from the key's position to the query's is
// in the band, their segments are equal, and every mask is true. The gradient
// gets the softmax back as exp(score - maximum) / sum. Those two stay apart,
// since their log-sum-exp would round to `fill` in a row that allows nothing.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_ATTENTION_H
#define SPMD_ATTENTION_H

#include "spmd/Axes.h"
#include "spmd/ElementType.h"

#include <algorithm>

namespace spmd_runtime {

/// Indices from `first` up to `end`.
struct Interval {
  int64_t first, end;
  int64_t getSize() const { return std::max<int64_t>(end - first, 0); }
};

/// Where in the whole sequence a device's queries or keys are. Index i has the
/// position `start + stride * ((coordinate + shift) mod groupSize) + i`. One
/// whose position is not from 0 to `length` is padding: it is never read, and
/// its results are zero.
struct Positions {
  int64_t length = 0, start = 0;
  Axes axes;
  int64_t stride = 0;
  /// In a ring, the block has come from this many places away.
  int64_t shift = 0;

  int64_t get(int64_t device, int64_t index) const {
    int64_t groupSize = axes.getSize();
    int64_t owner = (axes.getCoordinate(device) + shift) % groupSize;
    return start + stride * (owner < 0 ? owner + groupSize : owner) + index;
  }
  /// Of `count` indices, those with a position from `least` to `most` that are
  /// no padding.
  Interval find(int64_t device, int64_t count, int64_t least = 0,
                int64_t most = INT64_MAX) const {
    auto countBelow = [&](int64_t position) {
      return std::clamp<int64_t>(position - get(device, 0), 0, count);
    };
    return {countBelow(std::max<int64_t>(least, 0)),
            countBelow(std::min(most, length - 1) + 1)};
  }
  void visit(auto &fields) { fields(length, start, axes, stride, shift); }
};

struct Attention {
  /// The order of `strides`, and of the pointers that a step passes. Any number
  /// of masks come last.
  enum Tensor {
    Query,
    Key,
    Value,
    Output,
    Maximum,
    Sum,
    OutputGradient,
    QueryGradient,
    KeyGradient,
    ValueGradient,
    Bias,
    BiasGradient,
    QuerySegments,
    KeySegments,
    FirstMask
  };
  /// The last loops. Those before them are the batch, which includes heads.
  enum Loop { Queries, Keys, Depth, ValueDepth, NumInnerLoops };
  /// A distance that no band reaches.
  static constexpr int64_t kFar = int64_t(1) << 60;

  /// `Maximum` and `Sum` are f32, or f64 if `type` is. Segments are i32, masks
  /// are booleans, and the bias and its gradient are of `biasType`.
  ElementType type, biasType;
  Ints sizes;
  /// For each tensor, its stride along each loop, or nothing if it is absent.
  /// A gradient is summed over the loops along which its stride is 0. Results
  /// have no gaps, and those of a gradient call are only the gradients.
  std::vector<Ints> strides;
  double scale = 1, cap = 0, fill = 0;
  /// The band.
  int64_t minDistance = -kFar, maxDistance = kFar;
  Positions queries, keys;
  /// Whether the program forbids rounding the inputs to TF32.
  bool needsFullPrecision = false;
  /// Whether no other rank computes the same, and must get the same bits.
  bool isUnique = false;

  bool has(Tensor tensor) const { return !strides[tensor].empty(); }
  bool isGradient() const { return has(OutputGradient); }
  size_t getBatchRank() const { return sizes.size() - NumInnerLoops; }
  int64_t getSize(Loop loop) const { return sizes[getBatchRank() + loop]; }
  int64_t getBatchSize() const {
    return getProduct({sizes.begin(), sizes.begin() + getBatchRank()});
  }

  /// How many queries share one range of keys. It grows for very long
  /// sequences, to bound the time of counting.
  int64_t getQueryBlock() const {
    constexpr int64_t kLeastBlock = 128, kMostBlocks = 4096;
    return std::max(kLeastBlock, getSize(Queries) / kMostBlocks);
  }
  /// The keys that the band allows to any of `block`, which are real queries.
  Interval getKeys(int64_t device, Interval block) const {
    return keys.find(device, getSize(Keys),
                     queries.get(device, block.first) - maxDistance,
                     queries.get(device, block.end - 1) - minDistance);
  }
  /// Of the blocks that the band does not skip.
  double getFlops(int64_t device) const {
    Interval real = queries.find(device, getSize(Queries));
    double pairs = 0;
    for (int64_t first = real.first; first < real.end;) {
      Interval block{first, std::min(first + getQueryBlock(), real.end)};
      pairs += double(block.getSize()) * getKeys(device, block).getSize();
      first = block.end;
    }
    // The gradient computes the scores again, and has four more products.
    double depth = getSize(Depth), valueDepth = getSize(ValueDepth);
    return 2 * pairs * getBatchSize() *
           (isGradient() ? 3 * depth + 2 * valueDepth : depth + valueDepth);
  }

  void visit(auto &fields) {
    fields(type, biasType, sizes, strides, scale, cap, fill, minDistance,
           maxDistance, queries, keys, needsFullPrecision);
    if (fields.version >= 7)
      fields(isUnique);
  }
};

} // namespace spmd_runtime

#endif // SPMD_ATTENTION_H
