//===- ProcessGroup.h - The processes of a session --------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_PROCESSGROUP_H
#define SPMD_RUNTIME_PROCESSGROUP_H

#include "Health.h"
#include "spmd/Manifest.h"
#include "spmd/runtime.h"

#include <span>

namespace spmd_runtime {

/// Either one process drives every device, or process i drives device i.
class ProcessGroup {
public:
  /// Null stands for one process.
  ProcessGroup(const SpmdProcesses *processes, const Health &health)
      : processes(processes), health(health) {}

  int64_t getIndex() const { return processes ? processes->index : 0; }
  int64_t getSize() const { return processes ? processes->count : 1; }
  int64_t getOwner(int64_t device) const { return getSize() > 1 ? device : 0; }
  Ints getOwnDevices(int64_t numDevices) const;

  /// Messages may be of any size.
  void exchange(std::span<const SpmdMessage> messages) const;
  /// No process returns before all have called it.
  void broadcast(void *data, int64_t bytes) const;
  /// Throws, in every process, unless all are at the same `call`, such as
  /// "running step 3 of program 1". It goes before any other message of that
  /// call, which a process that is elsewhere would take for its own.
  void agreeOn(const std::string &call) const;
  /// The `words` of every process, in order.
  std::vector<Ints> allGather(const Ints &words) const;

private:
  void exchange(std::span<const SpmdMessage> messages, Seconds timeout) const;

  const SpmdProcesses *processes;
  const Health &health;
};

/// The cores that this process may use.
int64_t countCores();
/// The same for all the processes of one machine.
int64_t getMachineId();
/// Whether `mpirun` or its like may have started others beside this process.
bool isLaunchedByMpi();
/// Loads MPI and joins its processes, once. They must be all that the launcher
/// started.
const SpmdProcesses *joinMpi(double timeoutSeconds);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_PROCESSGROUP_H
