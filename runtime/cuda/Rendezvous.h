//===- Rendezvous.h - Keep the ranks of a process in step -------*- C++ -*-===//
//
// cuBLAS and NCCL load a kernel at its first use. That takes a lock of the
// process and waits for the GPU, whose collective may be waiting for a rank
// that now cannot launch its own. So while kernels may still be loaded, no rank
// goes on from an exchange until the rest of its group has queued it too.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_CUDA_RENDEZVOUS_H
#define SPMD_RUNTIME_CUDA_RENDEZVOUS_H

#include "../Health.h"
#include "spmd/Manifest.h"

namespace spmd_runtime::cuda {

class Rendezvous {
public:
  explicit Rendezvous(const Manifest &manifest)
      : manifest(manifest), numRounds(manifest.collectives.size()),
        arrivals(manifest.devices * manifest.collectives.size()) {}

  /// Ranks may need different numbers of rounds, and all meet after the most.
  void addRounds(int64_t collective, int64_t count) {
    numRounds[collective] = std::max(numRounds[collective], count);
  }
  int64_t getNumRounds(int64_t collective) const {
    return numRounds[collective];
  }

  /// Whether step number `step` may be the first to use some kernel. After a
  /// step that branched on data, any may.
  bool isNeededIn(int64_t step) const {
    return step == 0 || step > firstBranchingStep;
  }
  void noteBranchIn(int64_t step) {
    if (step < firstBranchingStep)
      firstBranchingStep = step;
  }

  /// Waits until the group of `device` has queued as many rounds as it has.
  void meet(int64_t collective, int64_t device, const Health &health) {
    const Axes &group = manifest.collectives[collective].group;
    std::atomic<int64_t> *counts = &arrivals[collective * manifest.devices];
    int64_t own = ++counts[device];
    for (int64_t i = 0; i < group.getSize(); ++i) {
      int64_t member = group.getMember(device, i);
      for (Deadline deadline(health); counts[member] < own;)
        deadline.pause(nameRank(member));
    }
  }

private:
  const Manifest &manifest;
  Ints numRounds;
  std::vector<std::atomic<int64_t>> arrivals;
  std::atomic<int64_t> firstBranchingStep = INT64_MAX;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_RENDEZVOUS_H
