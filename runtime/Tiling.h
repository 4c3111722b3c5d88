//===- Tiling.h - How attention is cut into tasks and tiles -----*- C++ -*-===//
//
// Points of the batch that add to the same gradient form a family, such as the
// heads of one group. A task takes the members of a family in turn, so tasks
// write disjoint elements, and the order of every sum is fixed. A task may take
// several families side by side, as the batch of its tiles.
//
// A task takes a single block of queries if no result sums over queries, and
// likewise for keys. Computing all gradients together is the least work, but
// its tasks are whole sequences. If those are too few for the cores, or need
// too much memory, the gradients get separate passes, which each compute the
// scores.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_TILING_H
#define SPMD_RUNTIME_TILING_H

#include "AttentionTensors.h"

#include <array>
#include <map>

namespace spmd_runtime {

/// What suits a back end.
struct TileLimits {
  /// The most that a tile has of each.
  int64_t queries, keys;
  /// A task takes as many families as fit in this, and at least one.
  int64_t scratchBytes;
  /// Whether products take f16 and bf16 as they are.
  bool multipliesNarrowTypes;
};

/// One pass over the tiles, which writes some of the results.
struct Tiling {
  /// The parts of a task's scratch memory.
  enum Buffer {
    // Copies of inputs that a product or a step cannot read in place.
    QueryCopy,
    KeyCopy,
    ValueCopy,
    OutputGradientCopy,
    BiasCopy,
    // One element for each pair of a tile.
    Dots,
    Allowed,
    Weights,
    WeightGradients,
    DotGradients,
    BiasGradients,
    // One element for each query of a tile.
    Maxima,
    Sums,
    Means,
    /// The output of a block of queries, or their gradient.
    QueryTotals,
    /// A term of a gradient that a product cannot add to in place.
    KeyTerms,
    /// One row, as long as a value.
    ValueTotals,
    NumBuffers
  };
  /// Where a task's part of an f16 or bf16 gradient is summed, so that it is
  /// rounded only once.
  struct Accumulator {
    int64_t offset, elementsPerFamily;
    Ints strides;
  };
  struct Task {
    /// Its first point of the batch.
    Ints point;
    int64_t numFamilies;
    Interval queries, keys;
  };

  /// The passes that together write all results, for `numWorkers` that each run
  /// one task at a time.
  static std::vector<Tiling> plan(const Attention &attention, int64_t device,
                                  const TileLimits &limits, int64_t numWorkers);
  Tiling(const Attention &attention, int64_t device, const TileLimits &limits);

  int64_t getNumTasks() const;
  Task getTask(int64_t number) const;

  const Attention attention;
  const int64_t device;
  const TileLimits limits;
  /// The type of a product's inputs.
  const ElementType operandType;
  /// The loops of the batch within a family, and those over families.
  std::vector<size_t> memberLoops, familyLoops;
  /// How many indices of the first of `familyLoops` a task takes.
  int64_t familiesPerTask = 1;

  /// In bytes, as are those of the accumulators.
  std::array<int64_t, NumBuffers> offsets;
  std::map<Attention::Tensor, Accumulator> accumulators;
  int64_t scratchBytes;

private:
  void sortLoops();
  void addAccumulator(Attention::Tensor tensor);
  std::array<int64_t, NumBuffers> getBytesPerFamily() const;
  void layOutScratch();
  /// How many of the queries or the keys a task takes.
  int64_t getTaskSize(Attention::Loop loop) const;
  bool shouldSeparate(int64_t numWorkers) const;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_TILING_H
