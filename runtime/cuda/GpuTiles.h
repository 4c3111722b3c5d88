//===- GpuTiles.h - Tiles of attention on a GPU -----------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_GPUTILES_H
#define SPMD_RUNTIME_CUDA_GPUTILES_H

#include "../Backend.h"
#include "../TiledAttention.h"
#include "Gpu.h"
#include "KernelArguments.h"

namespace spmd_runtime::cuda {

/// Queues each operation on the stream that `device` multiplies on.
class GpuTiles final : public TileEngine {
public:
  /// A kernel needs millions of scores to outlast its launch.
  static constexpr TileLimits kLimits{.queries = 512,
                                      .keys = 1024,
                                      .scratchBytes = 64 << 20,
                                      .multipliesNarrowTypes = true};

  GpuTiles(Device &device, const Gpu &gpu, CUstream stream)
      : device(device), gpu(gpu), stream(stream) {}

  void run(const Multiplication &multiplication) override;
  void run(const Update &update) override;
  void run(const Restriction &restriction) override;
  void run(const SoftmaxStep &step) override;
  void run(const GradientStep &step) override;
  void run(const LogSum &logSum);
  /// Looking would make the host wait, and keep the step out of a graph.
  bool isKnownZero(const Tile &) override { return false; }

  /// Not counting products.
  int64_t getNumLaunches() const { return numLaunches; }

private:
  void launch(CUfunction kernel, int64_t numThreads, const void *operation);

  Device &device;
  const Gpu &gpu;
  CUstream stream;
  int64_t numLaunches = 0;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_GPUTILES_H
