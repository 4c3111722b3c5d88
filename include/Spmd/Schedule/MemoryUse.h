//===- MemoryUse.h - What a schedule holds, and when ------------*- C++ -*-===//

#ifndef SPMD_SCHEDULE_MEMORYUSE_H
#define SPMD_SCHEDULE_MEMORYUSE_H

#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

struct MemoryUse {
  explicit MemoryUse(const Schedule &schedule);

  /// At each task, arguments included. The arena has gaps, so the most may be
  /// less than the schedule's peak.
  std::vector<int64_t> liveBytes;
  /// The first task at which the most is live.
  unsigned peakTask = 0;

  struct Live {
    Value value;
    int64_t bytes;
  };
  /// The largest first.
  std::vector<Live> liveAtPeak;
};

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_MEMORYUSE_H
