//===- Memory.h - Give buffers their homes ----------------------*- C++ -*-===//

#ifndef SPMD_LIB_SCHEDULE_MEMORY_H
#define SPMD_LIB_SCHEDULE_MEMORY_H

#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// What scheduling knows about buffers that must or may share a home.
struct Sharing {
  /// Pairs that must share, as a loop's carried value does at each end.
  SmallVector<std::pair<unsigned, unsigned>> ties;
  /// A task that reads `source` only where it then writes `target`.
  struct InPlace {
    unsigned task, source, target;
  };
  /// These may share.
  SmallVector<InPlace> inPlace;
  /// The tasks among those that are plain copies.
  DenseSet<unsigned> copies;
  /// Pairs of a task and a buffer that it uses without naming it.
  SmallVector<std::pair<unsigned, unsigned>> touches;
  /// The arguments that may be overwritten.
  DenseSet<unsigned> donated;
  /// The rows that hold nothing from some task until they are written, each
  /// with that task.
  DenseMap<unsigned, unsigned> vacantRows;
};

/// Lets buffers share a home where their lives allow, which removes copies, and
/// packs the rest into one arena. Results are in the arena too, so until one is
/// made, its memory serves temporaries.
void planMemory(Schedule &schedule, const Sharing &sharing);

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_MEMORY_H
