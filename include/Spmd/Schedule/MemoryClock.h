//===- MemoryClock.h - Time, measured in bytes stored -----------*- C++ -*-===//
//
// Keeping a tensor costs memory only while others are stored beside it. So a
// wait is measured by the bytes that are stored during it, and not by ops. A
// layer then gets the same answers however many other layers there are.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_SCHEDULE_MEMORYCLOCK_H
#define SPMD_SCHEDULE_MEMORYCLOCK_H

#include "mlir/IR/Operation.h"

namespace mlir::spmd {

class MemoryClock {
public:
  explicit MemoryClock(Block &body);

  /// In program order, with a loop or branch after its contents.
  int64_t getPosition(Operation *op) const { return positions.lookup(op); }

  /// The bytes that the ops from position `first` up to `last` must store.
  double getStoredBytes(int64_t first, int64_t last) const {
    return storedBefore[last] - storedBefore[first];
  }

  /// Whether a tensor of `bytes` that waits from `first` to `last` is held for
  /// long, as an activation is between the forward and the backward pass.
  bool isLongWait(int64_t first, int64_t last, int64_t bytes) const;

private:
  DenseMap<Operation *, int64_t> positions;
  std::vector<double> storedBefore{0};
};

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_MEMORYCLOCK_H
