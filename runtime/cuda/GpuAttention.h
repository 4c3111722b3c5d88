//===- GpuAttention.h - A rank's calls of attention on a GPU ----*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_GPUATTENTION_H
#define SPMD_RUNTIME_CUDA_GPUATTENTION_H

#include "Cudnn.h"
#include "GpuTiles.h"

namespace spmd_runtime::cuda {

/// Gives each call to cuDNN if it can, and otherwise runs it in tiles.
class GpuAttention {
public:
  /// Compiles and allocates all that the calls need. `owner` is the device
  /// with the number `device`, and multiplies on `stream`.
  GpuAttention(const Manifest &manifest, int64_t device, Device &owner,
               const Gpu &gpu, CUstream stream, const std::string &searchPath);

  /// Returns about how many operations it queued, not counting products.
  int64_t attend(int64_t number, void *const *tensors);

private:
  struct Plan {
    std::optional<CudnnCall> fused;
    /// Even a fused call needs these if its tensors turn out to be misaligned.
    std::vector<Tiling> passes;
  };
  void runSlice(const CudnnCall &call, int64_t slice, void *const *tensors,
                GpuTiles &tiles);

  const Manifest &manifest;
  const int64_t device;
  Device &owner;
  const Gpu &gpu;
  CUstream stream;
  std::unique_ptr<Cudnn> cudnn;
  std::vector<Plan> plans;
  char *scratch;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_GPUATTENTION_H
