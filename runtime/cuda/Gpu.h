//===- Gpu.h - One GPU, and the kernels loaded on it ------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_GPU_H
#define SPMD_RUNTIME_CUDA_GPU_H

#include "../Rounds.h"
#include "Api.h"

#include <mutex>

namespace spmd_runtime::cuda {

/// The ranks on a GPU share this. Its methods need its context to be current.
class Gpu {
public:
  explicit Gpu(int ordinal);
  ~Gpu();

  /// Makes a GPU's context current, and then gives the thread its own back. If
  /// that fails, so does the next call.
  class Scope {
  public:
    explicit Scope(const Gpu &gpu)
        : isPushed(DRIVER(cuCtxPushCurrent)(gpu.context) == CUDA_SUCCESS) {}
    Scope(const Scope &) = delete;
    ~Scope() {
      if (CUcontext popped; isPushed)
        DRIVER(cuCtxPopCurrent)(&popped);
    }

  private:
    bool isPushed;
  };

  /// Loads every kernel, once. Loading one later could wait for a collective
  /// that is waiting for it.
  void load(const char *ptx, const Manifest &manifest);
  /// Gives up on releasing the GPU, whose work may never end.
  void abandon() { isStuck = true; }
  bool isAbandoned() const { return isStuck; }

  void launch(CUstream stream, int64_t kernel, int64_t blocks, int64_t threads,
              std::span<int64_t> parameters) const;
  void copy(CUstream stream, const Copy &copy, const Memory &memory) const;
  void fold(CUstream stream, const Fold &fold, const Memory &memory) const;
  /// With a thread for each result, for the types that cuBLAS lacks.
  void multiply(CUstream stream, const Product &product, const void *lhs,
                const void *rhs, void *result) const;

  /// Runs a kernel of the runtime's own, which has one parameter and loops if
  /// it gets fewer than `numThreads`.
  static void launchHelper(CUstream stream, CUfunction kernel,
                           int64_t numThreads, const void *parameter);

  /// These are loaded only for a program with attention.
  struct {
    CUfunction update, restriction, softmax, gradient, logSum;
  } tileKernels;
  const int ordinal;
  CUdevice device;
  CUcontext context;
  size_t totalBytes = 0;
  int64_t numRanks = 0;

private:
  CUmodule loadModule(const char *ptx);

  std::mutex loading;
  std::vector<CUmodule> modules;
  std::vector<CUfunction> kernels;
  CUfunction copyKernel, foldKernel, productKernel;
  bool isStuck = false;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_GPU_H
