//===- LayerSplit.cpp - Share the layers among the stages -----------------===//

#include "Spmd/Transforms/Stages.h"

using namespace mlir;
using namespace mlir::spmd;

/// An uneven split moves weights between stages, so it has to gain this much.
static constexpr double kLeastGain = 1.02;

EndWork::EndWork(const LayerLoops &layers) {
  Operation *forward = layers.forward, *backward = layers.backward;
  double layer =
      (getTotalWork(forward) + (backward ? getTotalWork(backward) : 0)) /
      layers.count;
  double *current = &embedding;
  for (Operation &op : *forward->getBlock()) {
    if (&op == forward || &op == backward)
      current = &op == forward ? &loss : &embedding;
    else
      *current += getTotalWork(&op) / layer;
  }
}

LayerSplit::LayerSplit(int64_t numLayers, int64_t numStages, int64_t interleave,
                       EndWork ends, bool sharesLoss) {
  int64_t numChunks = numStages * interleave;
  SmallVector<double> extra(numChunks);
  extra.front() += ends.embedding;
  extra.back() += sharesLoss ? 0 : ends.loss;
  auto getCriticalWork = [&](ArrayRef<int64_t> counts) {
    SmallVector<double> rounds(interleave);
    for (auto [chunk, count] : llvm::enumerate(counts))
      rounds[chunk / numStages] =
          std::max(rounds[chunk / numStages], count + extra[chunk]);
    // Stages are in different rounds at any time, so a large chunk also holds
    // up some of the small ones.
    double largest = interleave * *llvm::max_element(counts),
           sum = llvm::sum_of(rounds);
    return sum + std::max(largest - sum, 0.0) / 2;
  };

  for (int64_t chunk : llvm::seq(numChunks))
    layers.push_back(numLayers / numChunks + (chunk < numLayers % numChunks));
  criticalWork = getCriticalWork(layers);

  // Each layer goes to the chunk with the least work. Among equals that is the
  // last, whose round has the loss.
  SmallVector<int64_t> balanced(numChunks);
  SmallVector<double> work = extra;
  for (int64_t layer = 0; layer < numLayers; ++layer) {
    auto least = llvm::min_element(llvm::reverse(work));
    ++*least;
    ++balanced[work.rend() - least - 1];
  }
  if (double shorter = getCriticalWork(balanced);
      kLeastGain * shorter < criticalWork)
    std::tie(layers, criticalWork) = std::pair(balanced, shorter);
  criticalWork += sharesLoss ? ends.loss / numStages : 0;
}
