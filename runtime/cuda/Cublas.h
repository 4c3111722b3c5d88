//===- Cublas.h - Matrix products on a GPU ----------------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_CUBLAS_H
#define SPMD_RUNTIME_CUDA_CUBLAS_H

#include "../Contraction.h"
#include "Api.h"

#include <memory>

namespace spmd_runtime::cuda {

/// A handle, for one stream.
class Cublas {
public:
  /// What NVIDIA advises for an H100. Without it, a product may allocate.
  static constexpr int64_t kWorkspaceBytes = 32 << 20;

  Cublas(CUstream stream, void *workspace, bool allowsTf32);

  static bool isNeeded(const Manifest &manifest);
  static bool canMultiply(const Product &product);
  void multiply(const Product &product, const void *lhs, const void *rhs,
                void *result) const;
  /// Does nothing and returns false if cuBLASLt has no kernel for that.
  bool multiply(const Product &product, const void *lhs, const void *rhs,
                const FusedEpilogue &epilogue) const;

private:
  static cudaDataType getDataType(ElementType type);
  cublasComputeType_t getComputeType(const Product &product) const;

  struct Destroy {
    void operator()(cublasHandle_t handle) const {
      CUBLAS(cublasDestroy)(handle);
    }
  };
  std::unique_ptr<cublasContext, Destroy> handle;
  CUstream stream;
  void *workspace;
  bool allowsTf32;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_CUBLAS_H
