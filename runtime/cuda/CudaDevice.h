//===- CudaDevice.h - A rank on a GPU ---------------------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_CUDADEVICE_H
#define SPMD_RUNTIME_CUDA_CUDADEVICE_H

#include "Cublas.h"
#include "GpuAttention.h"
#include "GpuConvolutions.h"
#include "Rendezvous.h"
#include "Transport.h"

namespace spmd_runtime::cuda {

/// Kernels and products go to one stream and collectives to another. Starting a
/// collective makes the second wait for the first, and waiting for it the
/// reverse, so the host runs ahead of both.
class CudaDevice final : public Device {
public:
  struct Links {
    std::unique_ptr<Transport> transport;
    RoundPlan::Predicate isNative;
    /// Whether a step may be captured as a graph.
    bool allowsGraphs;
    /// Null unless the process has other ranks, on other GPUs.
    std::shared_ptr<Rendezvous> rendezvous;
  };
  CudaDevice(const Setup &setup, int64_t device, std::shared_ptr<Gpu> gpu,
             Links links);
  ~CudaDevice() override;

  void connect() override;
  int64_t getMemory() const override { return gpu->totalBytes / gpu->numRanks; }
  Block allocateBlock(int64_t bytes) override;
  const void *share(const void *data, int64_t bytes) override;
  void read(const char *memory, int64_t bytes,
            const std::function<void(const char *)> &use) override;
  void write(char *memory, int64_t bytes,
             const std::function<void(char *)> &use) override;
  void copy(char *target, const char *source, int64_t bytes) override;
  void run(const std::function<void()> &step, bool mayReplay,
           Activity &activity) override;
  void abort() override;
  void retire() override { links.transport->retire(); }
  void mark() override;
  std::vector<double> takeMarks() override;

  void clear(char *memory, int64_t bytes) override;
  void start(int64_t collective, void *const *buffers) override;
  void wait(int64_t collective) override;
  void multiply(const Product &product, const void *lhs, const void *rhs,
                void *result, const Epilogue &) override;
  bool multiplyFused(const Product &product, const void *lhs, const void *rhs,
                     const FusedEpilogue &epilogue) override;
  void attend(int64_t attention, void *const *tensors) override;
  int64_t fetch(const void *scalar, int64_t bytes) override;
  void fetchAll(const char *memory, int64_t bytes,
                const std::function<void(const char *)> &use) override;
  void launch(int64_t kernel, int64_t blocks, int64_t threads,
              std::span<int64_t> parameters) override;

private:
  CUevent createEvent(unsigned flags = CU_EVENT_DISABLE_TIMING);
  /// Whether every rank can capture its step. All must, or none.
  bool agreeToCapture();
  void capture(const std::function<void()> &step);
  /// Waits for the compute stream by polling, since NCCL may never return.
  void drain();
  void upload(char *memory, const void *data, int64_t bytes);

  const SpmdProgram &program;
  const Manifest &manifest;
  const ProcessGroup &processes;
  const Health &health;
  const int64_t device;
  const bool allowsTf32;
  const std::string libraryPath;
  std::shared_ptr<Gpu> gpu;
  Links links;
  RoundPlan plan;

  CUstream compute = nullptr, communication = nullptr;
  /// For point-to-point calls, so that the others do not queue behind them.
  /// It is null if the transport takes only one.
  CUstream transfers = nullptr;
  std::unique_ptr<Cublas> cublas;
  std::unique_ptr<GpuAttention> attentions;
  std::unique_ptr<GpuConvolutions> convolutions;
  char *staging = nullptr;
  /// Pinned, so that a copy to it does not block.
  int64_t *fetched = nullptr;
  std::vector<CUevent> events, marks;
  CUevent isReady = nullptr;
  /// For each collective.
  std::vector<CUevent> isDone;

  /// That of the thread in `run`, and otherwise null.
  Activity *activity = nullptr;
  /// The collectives that are not known to be done, oldest first.
  std::deque<int64_t> pending;
  /// What the last step that was not replayed queued and fetched.
  int64_t numQueued = 0, numFetched = 0;
  int64_t numSteps = 0;
  CUgraphExec graph = nullptr;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_CUDADEVICE_H
