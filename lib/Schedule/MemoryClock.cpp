//===- MemoryClock.cpp - Time, measured in bytes stored -------------------===//

#include "Spmd/Schedule/MemoryClock.h"
#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// A few tensors of like size come and go within any one block of a model. A
/// wait that sees more than this many has left its block.
static constexpr double kLongWait = 4;

MemoryClock::MemoryClock(Block &body) {
  walkProgram(body, [&](Operation *op) {
    positions.try_emplace(op, positions.size());
    storedBefore.push_back(storedBefore.back());
    if (isInlinable(op) || sharesMemory(op))
      return;
    for (Value result : llvm::make_filter_range(op->getResults(), isTensor))
      storedBefore.back() += getNumBytes(result.getType());
  });
}

bool MemoryClock::isLongWait(int64_t first, int64_t last, int64_t bytes) const {
  return getStoredBytes(first, last) > kLongWait * bytes;
}
