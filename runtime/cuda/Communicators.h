//===- Communicators.h - A process's NCCL communicators ---------*- C++ -*-===//
//
// Making a communicator takes seconds and memory, and ending one involves every
// rank, whereas a garbage collector ends sessions at other times in each
// process. So sessions share them, and only a failure ends them.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_CUDA_COMMUNICATORS_H
#define SPMD_RUNTIME_CUDA_COMMUNICATORS_H

#include "../Backend.h"
#include "Gpu.h"

#include <set>

namespace spmd_runtime::cuda {

/// Those of one rank. They are non-blocking and polled, since NCCL has no
/// time-out.
class Communicators {
public:
  /// Makes those that `manifest` needs and earlier programs did not. All ranks
  /// call it at once.
  void connect(const Manifest &manifest, const ncclUniqueId &id, int64_t device,
               const Health &health);
  ncclComm_t get(const Axes &group) const {
    return byGroup.at({group.strides, group.sizes});
  }
  /// Throws if one has failed.
  void poll() const;
  void abort();

  /// Where sessions keep their graphs. NCCL would wait for those on an abort,
  /// so that destroys them first.
  std::set<CUgraphExec *> graphs;

private:
  /// By the strides and sizes of a group. All the ranks have an empty key.
  std::map<std::pair<Ints, Ints>, ncclComm_t> byGroup;
};

/// Waits until the last call on `communicator` has been queued.
void settle(ncclComm_t communicator, const Health &health);

/// The communicators of this process's ranks, for one number of devices.
struct Clique {
  /// The one that the sessions of these ranks share. It is replaced in every
  /// process once any has retired it, so all processes call this at once.
  static std::shared_ptr<Clique>
  get(const Setup &setup, std::span<const std::shared_ptr<Gpu>> gpus);

  ncclUniqueId id;
  std::atomic<bool> isRetired = false;
  std::map<int64_t, Communicators> ranks;
  /// They keep the contexts alive.
  std::vector<std::unique_ptr<Gpu>> gpus;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_COMMUNICATORS_H
