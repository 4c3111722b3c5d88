//===- Api.h - Call NVIDIA's libraries without linking them -----*- C++ -*-===//
//
// `CALL_DRIVER(cuMemAlloc, &pointer, bytes)` finds the function under the
// versioned name that the header gives it, and throws if it fails.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_CUDA_API_H
#define SPMD_RUNTIME_CUDA_API_H

#include "../Libraries.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <nccl.h>

namespace spmd_runtime::cuda {

/// Each loads its library on the first call, which gives the search path.
const Library &getDriver(const char *searchPath = nullptr);
const Library &getCublas(const char *searchPath = nullptr);
const Library &getNccl(const char *searchPath = nullptr);

void check(const char *call, CUresult result);
void check(const char *call, cublasStatus_t status);
/// A call that is still in progress has not failed.
void check(const char *call, ncclResult_t result);

inline CUdeviceptr toDevice(const void *pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

} // namespace spmd_runtime::cuda

#define QUOTE_SYMBOL(name) #name
#define FIND_FUNCTION(library, name)                                           \
  [] {                                                                         \
    static auto *function =                                                    \
        spmd_runtime::cuda::library().get<decltype(name)>(QUOTE_SYMBOL(name)); \
    return function;                                                           \
  }()

#define DRIVER(name) FIND_FUNCTION(getDriver, name)
#define CUBLAS(name) FIND_FUNCTION(getCublas, name)
#define NCCL(name) FIND_FUNCTION(getNccl, name)
#define CALL_DRIVER(name, ...) cuda::check(#name, DRIVER(name)(__VA_ARGS__))
#define CALL_CUBLAS(name, ...) cuda::check(#name, CUBLAS(name)(__VA_ARGS__))
#define CALL_NCCL(name, ...) cuda::check(#name, NCCL(name)(__VA_ARGS__))

#endif // SPMD_RUNTIME_CUDA_API_H
