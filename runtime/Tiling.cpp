//===- Tiling.cpp - How attention is cut into tasks and tiles -------------===//

#include "Tiling.h"
#include "Alignment.h"

#include <utility>

using namespace spmd_runtime;
using enum Attention::Tensor;
using enum Attention::Loop;

/// For one family. That is the gradients of 16,384 keys and values of depth 64.
static constexpr int64_t kMostAccumulatorBytes = 8 << 20;

Tiling::Tiling(const Attention &attention, int64_t device,
               const TileLimits &limits)
    : attention(attention), device(device), limits(limits),
      operandType(limits.multipliesNarrowTypes ? attention.type
                                               : getWideType(attention)) {
  sortLoops();
  if (attention.isGradient())
    for (Attention::Tensor tensor : getResults(attention))
      addAccumulator(tensor);
  layOutScratch();
}

void Tiling::sortLoops() {
  for (size_t loop = 0; loop < attention.getBatchRank(); ++loop) {
    bool isShared =
        std::ranges::any_of(getResults(attention), [&](auto result) {
          return attention.strides[result][loop] == 0;
        });
    (isShared ? memberLoops : familyLoops).push_back(loop);
  }
  // Where a task takes several families, the longest loop gives the largest
  // tiles. Otherwise, each task should lie next to the last one in memory.
  std::ranges::stable_sort(familyLoops, {}, [&](size_t loop) {
    return limits.scratchBytes > 0 ? -attention.sizes[loop]
                                   : attention.strides[Query][loop];
  });
}

void Tiling::addAccumulator(Attention::Tensor tensor) {
  auto [rows, columns] = getLoops(tensor);
  size_t rank = attention.getBatchRank();
  std::vector<size_t> loops = {rank + columns, rank + rows};
  loops.insert(loops.end(), memberLoops.begin(), memberLoops.end());

  // Each block of queries adds to the gradients of the keys and values.
  bool hasSeveralTerms = rows == Keys;
  Accumulator accumulator{0, 1, Ints(attention.sizes.size())};
  for (size_t loop : loops) {
    if (attention.strides[tensor][loop] == 0) {
      hasSeveralTerms |= attention.sizes[loop] > 1;
      continue;
    }
    accumulator.strides[loop] = accumulator.elementsPerFamily;
    accumulator.elementsPerFamily *=
        loop == rank + Queries || loop == rank + Keys
            ? getTaskSize(Attention::Loop(loop - rank))
            : attention.sizes[loop];
  }
  if (hasSeveralTerms && getType(attention, tensor) < getWideType(attention))
    accumulators[tensor] = std::move(accumulator);
}

std::array<int64_t, Tiling::NumBuffers> Tiling::getBytesPerFamily() const {
  int64_t wide = getByteWidth(getWideType(attention)),
          operand = getByteWidth(operandType),
          narrow = operand < wide ? operand : 0;
  int64_t queries = std::min(attention.getSize(Queries), limits.queries),
          keys = std::min(attention.getSize(Keys), limits.keys),
          pairs = queries * keys;
  int64_t depth = attention.getSize(Depth),
          valueDepth = attention.getSize(ValueDepth);

  std::array<int64_t, NumBuffers> bytes = {};
  bytes[QueryCopy] = queries * depth * operand;
  bytes[KeyCopy] = keys * depth * operand;
  bytes[ValueCopy] = keys * valueDepth * operand;
  bytes[BiasCopy] = attention.has(Bias) ? pairs * wide : 0;
  bytes[Dots] = pairs * wide;
  bytes[Allowed] = pairs;
  bytes[Weights] = pairs * narrow;
  bytes[Maxima] = bytes[Sums] = bytes[Means] = queries * wide;
  bytes[QueryTotals] = queries * std::max(depth, valueDepth) * wide;
  bytes[ValueTotals] = valueDepth * wide;
  if (attention.isGradient()) {
    bytes[OutputGradientCopy] = queries * valueDepth * operand;
    bytes[WeightGradients] = pairs * wide;
    bytes[DotGradients] = pairs * narrow;
    bytes[BiasGradients] = attention.has(BiasGradient) ? pairs * wide : 0;
    bytes[KeyTerms] = keys * std::max(depth, valueDepth) * wide;
  }
  return bytes;
}

void Tiling::layOutScratch() {
  constexpr int64_t kAlignment = 256;
  std::array<int64_t, NumBuffers> bytes = getBytesPerFamily();
  auto layOut = [&] {
    scratchBytes = 0;
    auto reserve = [&](int64_t size) {
      size = roundUp(size, kAlignment) * familiesPerTask;
      return std::exchange(scratchBytes, scratchBytes + size);
    };
    std::ranges::transform(bytes, offsets.begin(), reserve);
    for (auto &[tensor, accumulator] : accumulators)
      accumulator.offset = reserve(accumulator.elementsPerFamily *
                                   getByteWidth(getWideType(attention)));
  };
  layOut();
  if (familyLoops.empty() || scratchBytes == 0)
    return;
  int64_t fitting = std::min(limits.scratchBytes / scratchBytes,
                             attention.sizes[familyLoops.front()]);
  familiesPerTask = std::max<int64_t>(fitting, 1);
  layOut();
}

int64_t Tiling::getTaskSize(Attention::Loop loop) const {
  int64_t size = std::max<int64_t>(attention.getSize(loop), 1);
  for (Attention::Tensor result : getResults(attention))
    if (attention.strides[result][attention.getBatchRank() + loop] == 0)
      return size;
  return std::min(size, loop == Queries ? limits.queries : limits.keys);
}

/// Even an empty interval has one part, since queries with no keys have
/// results.
static int64_t countParts(Interval whole, int64_t step) {
  return std::max<int64_t>(divideUp(whole.getSize(), step), 1);
}

int64_t Tiling::getNumTasks() const {
  if (attention.getBatchSize() == 0)
    return 0;
  int64_t count = 1;
  for (Attention::Loop loop : {Queries, Keys})
    count *=
        countParts(getRealIndices(attention, device, loop), getTaskSize(loop));
  for (int64_t step = familiesPerTask; size_t loop : familyLoops)
    count *= divideUp(attention.sizes[loop], std::exchange(step, 1));
  return count;
}

Tiling::Task Tiling::getTask(int64_t number) const {
  // Takes the next digit of `number`, as a part of `whole`.
  auto take = [&](Interval whole, int64_t step) {
    int64_t count = countParts(whole, step);
    int64_t first = whole.first + number % count * step;
    number /= count;
    return Interval{first, std::min(first + step, whole.end)};
  };
  auto takeReal = [&](Attention::Loop loop) {
    return take(getRealIndices(attention, device, loop), getTaskSize(loop));
  };
  Task task{Ints(attention.getBatchRank()), 1, takeReal(Queries),
            takeReal(Keys)};
  for (int64_t step = familiesPerTask; size_t loop : familyLoops) {
    Interval part = take({0, attention.sizes[loop]}, std::exchange(step, 1));
    task.point[loop] = part.first;
    task.numFamilies *= part.getSize();
  }
  return task;
}

bool Tiling::shouldSeparate(int64_t numWorkers) const {
  if (!attention.isGradient() || getResults(attention).size() < 2)
    return false;
  int64_t elements = 0;
  for (const auto &[tensor, accumulator] : accumulators)
    elements += accumulator.elementsPerFamily;
  if (elements * getByteWidth(getWideType(attention)) > kMostAccumulatorBytes)
    return true;
  // Separate passes for queries and keys have seven products in place of five.
  return 7 * getNumTasks() < 5 * numWorkers && getTaskSize(Keys) > limits.keys;
}

std::vector<Tiling> Tiling::plan(const Attention &attention, int64_t device,
                                 const TileLimits &limits, int64_t numWorkers) {
  std::vector<Tiling> passes;
  Attention rest = attention;
  for (Attention::Tensor gradient :
       {BiasGradient, QueryGradient, KeyGradient}) {
    if (!rest.has(gradient) ||
        !Tiling(rest, device, limits).shouldSeparate(numWorkers))
      continue;
    Attention alone = rest;
    for (Attention::Tensor result : getResults(rest))
      (result == gradient ? rest : alone).strides[result].clear();
    passes.emplace_back(alone, device, limits);
  }
  passes.emplace_back(rest, device, limits);
  return passes;
}
