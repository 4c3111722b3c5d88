//===- Cudnn.h - Attention and convolutions in cuDNN ------------*- C++ -*-===//
//
// cuDNN is optional, both to build and to run, so this names none of its types.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_CUDA_CUDNN_H
#define SPMD_RUNTIME_CUDA_CUDNN_H

#include "CudnnCall.h"

#include <cuda.h>

#include <memory>
#include <string>

namespace spmd_runtime::cuda {

/// A convolution of two dimensions with no padding, or its filter's gradient.
struct CudnnConvolution {
  enum Role { Image, Filter, Output };
  using Dims = std::array<int64_t, 4>;
  using Pointers = std::array<void *, 3>;
  auto operator<=>(const CudnnConvolution &) const = default;

  ElementType type;
  bool isFilterGradient, allowsTf32;
  /// For each role, in the order NCHW.
  std::array<Dims, 3> sizes, strides;
  std::array<int64_t, 2> steps, dilations;
};

/// A handle, for one stream.
class Cudnn {
public:
  /// The tensors of a slice. The maximum and the sum are dense. A gradient
  /// reads their log-sum-exp from the first, and uses the second as scratch.
  /// After them come the dense f32 sums of an atomic gradient.
  static constexpr int64_t kAtomicSums = Attention::Bias;
  using Pointers = std::array<void *, kAtomicSums + 1>;

  /// Null if cuDNN is missing, too old, switched off, or cannot use this GPU.
  static std::unique_ptr<Cudnn> create(CUstream stream,
                                       const std::string &searchPath);
  virtual ~Cudnn() = default;

  /// Compiles kernels for `shape`, and returns the bytes of their workspace, or
  /// nothing if cuDNN has none that suit.
  virtual std::optional<int64_t> compile(const CudnnShape &shape) = 0;
  virtual void run(const CudnnShape &shape, const Pointers &tensors,
                   void *workspace) = 0;
  /// The same two, for a convolution.
  virtual std::optional<int64_t> compile(const CudnnConvolution &shape) = 0;
  virtual void run(const CudnnConvolution &shape,
                   const CudnnConvolution::Pointers &tensors,
                   void *workspace) = 0;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_CUDNN_H
