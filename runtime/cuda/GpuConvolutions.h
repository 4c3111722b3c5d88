//===- GpuConvolutions.h - A rank's convolutions on a GPU -------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_GPUCONVOLUTIONS_H
#define SPMD_RUNTIME_CUDA_GPUCONVOLUTIONS_H

#include "../Backend.h"
#include "Cudnn.h"
#include "Gpu.h"

namespace spmd_runtime::cuda {

/// Each goes to cuDNN if that takes it. Otherwise its windows are unfolded,
/// some rows at a time, for plain products.
class GpuConvolutions {
public:
  /// Allocates its scratch memory from `owner`, which also runs those products.
  GpuConvolutions(const Manifest &manifest, Device &owner, const Gpu &gpu,
                  CUstream stream, const std::string &searchPath,
                  bool allowsTf32);

  /// Whether `product` is more than a batch of matrix products.
  static bool isNeededFor(const Product &product);
  /// `product` must be one of the manifest's.
  void convolve(const Product &product, const void *lhs, const void *rhs,
                void *result);

  /// A tensor as the program has it, and as a library wants it.
  struct Staging {
    Ints sizes, given, wanted;
    /// Where its copy goes in the scratch memory.
    int64_t offset = 0;
  };
  struct CudnnPlan {
    CudnnConvolution shape;
    std::array<Staging, 3> tensors;
    int64_t workspaceOffset = 0;
  };

private:
  /// Copies `range` of the elements of a box, in row-major order.
  void copy(const Ints &sizes, int64_t width, const void *source,
            Placement from, void *target, Placement to, Range range) const;
  void runByCudnn(const CudnnPlan &plan, CudnnConvolution::Pointers given);
  void runUnfolded(const Product &product, const void *lhs, const void *rhs,
                   void *result);

  Device &owner;
  const Gpu &gpu;
  CUstream stream;
  std::unique_ptr<Cudnn> cudnn;
  std::map<const Product *, CudnnPlan> plans;
  char *scratch;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_GPUCONVOLUTIONS_H
