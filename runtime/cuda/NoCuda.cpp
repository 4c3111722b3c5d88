//===- NoCuda.cpp - The back end of a build without CUDA ------------------===//

#include "../Backend.h"

spmd_runtime::Devices spmd_runtime::createCudaDevices(const Setup &) {
  throw Failure("this build has no CUDA back end, as it found no cuda.h, "
                "cublas_v2.h and nccl.h; install the CUDA toolkit and NCCL, "
                "and build again");
}
