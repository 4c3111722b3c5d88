//===- Evaluation.cpp - Elementwise work, for a GPU -----------------------===//
//
// Neighbouring threads write neighbouring runs of up to 16 bytes. In a
// transpose, a thread takes several such runs side by side, so that it reads
// runs too, and turns its block in registers.
//
//===----------------------------------------------------------------------===//

#include "GpuEmitter.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;
using Digit = GpuEmitter::Digit;
using Digits = GpuEmitter::Digits;

/// The threads of a warp, and then the warps of a block, along the loop that is
/// written and along the loop that is read.
static constexpr int64_t kPatches[][2] = {{4, 8}, {4, 2}};
/// A longer formula would not fit in registers for a whole block.
static constexpr size_t kMostOpsInBlock = 16;

static Digit &findDigit(Digits &digits, int64_t loop) {
  return *llvm::find_if(digits, [&](Digit each) { return each.loop == loop; });
}

/// Gives each warp and each block a patch of the two `loops`, so that both use
/// whole lines of the cache. Returns the loops that may run past their ends.
static Shape formPatches(Digits &digits, ArrayRef<int64_t> loops) {
  Digits patch;
  Shape ragged;
  for (ArrayRef<int64_t> sides : kPatches) {
    for (auto [loop, most] : llvm::zip(loops, sides)) {
      Digit &digit = findDigit(digits, loop);
      int64_t side = std::min(digit.size, most);
      patch.push_back({loop, side, digit.scale});
      if (digit.size % side != 0 && !llvm::is_contained(ragged, loop))
        ragged.push_back(loop);
      digit = {loop, int64_t(llvm::divideCeil(digit.size, side)),
               digit.scale * side};
    }
  }
  digits.insert(digits.begin(), patch.begin(), patch.end());
  return ragged;
}

void spmd::emitGpuEvaluation(GpuEmitter &gpu) {
  const Task &task = gpu.task;
  Digits digits = GpuEmitter::getDigits(gpu.getTargetOrder(), task.sizes), runs;
  int64_t count = llvm::product_of(task.sizes);
  if (count >= GpuEmitter::kFullOccupancy / 4)
    runs.push_back(digits[0].formRuns(gpu.getLongestRun()));
  Shape ragged;
  if (std::optional<int64_t> cross = gpu.findCrossLoop()) {
    if (count >= GpuEmitter::kFullOccupancy &&
        task.group.ops.size() <= kMostOpsInBlock)
      runs.push_back(findDigit(digits, *cross).formRuns(4));
    ragged = formPatches(digits, {digits[0].loop, *cross});
  }

  gpu.forEachThread(GpuEmitter::countValues(digits), [&](Value number) {
    Indices first = gpu.decode(number, digits, gpu.getZeros(task.sizes.size()));
    Value isInside = buildNumber(gpu.b, gpu.b.getI1Type(), 1);
    for (int64_t loop : ragged)
      isInside =
          gpu.both(isInside, gpu.isBelow(gpu.elements.evaluate(first[loop]),
                                         task.sizes[loop]));
    gpu.emitIf(isInside, [&] { gpu.evaluateBlock(first, runs); });
  });
}
