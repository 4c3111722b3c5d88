//===- Transport.h - How the ranks on GPUs exchange data --------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_TRANSPORT_H
#define SPMD_RUNTIME_CUDA_TRANSPORT_H

#include "../Backend.h"
#include "Gpu.h"

namespace spmd_runtime::cuda {

/// One rank's end. Every call is made with its GPU's context current.
class Transport {
public:
  virtual ~Transport() = default;

  /// What follows may be captured in `graph`, which an abort destroys.
  virtual void connect(CUgraphExec *graph) = 0;
  /// Whether point-to-point calls may have a stream of their own. All other
  /// calls share one.
  virtual bool takesTwoStreams() const = 0;
  /// Queues the messages and the native calls of `round`.
  virtual void exchange(const Collective &collective, const Round &round,
                        const Memory &memory, CUstream stream) = 0;
  /// Throws if something that was queued has failed.
  virtual void poll() {}
  /// Ends what is queued after a failure, without waiting for peers.
  virtual void abort() {}
  /// As `Device::retire`.
  virtual void retire() {}
  /// Whether a failure, in any session, has retired what this one uses.
  virtual bool isRetired() const { return false; }
};

using Transports = std::vector<std::unique_ptr<Transport>>;

/// NCCL, for the ranks of this process, each of which has its own GPU.
Transports createNcclTransports(const Setup &setup,
                                std::span<const std::shared_ptr<Gpu>> gpus);
/// Whether NCCL's own collective gives what `part` asks for.
bool isNativeToNccl(const Collective &collective, const Part &part);

/// Device copies, between ranks of one process. Rank i is on `gpus[i]`.
Transports createCopyTransports(const Setup &setup,
                                std::span<const std::shared_ptr<Gpu>> gpus);

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_TRANSPORT_H
