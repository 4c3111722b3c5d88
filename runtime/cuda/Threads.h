//===- Threads.h - What the runtime's GPU kernels share ---------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_THREADS_H
#define SPMD_RUNTIME_CUDA_THREADS_H

#include <stdint.h>

#define KERNEL extern "C" __attribute__((nvptx_kernel, flatten)) void

namespace spmd_runtime::cuda {

/// Shares the indices below `count` among the grid. A warp gets adjacent ones.
template <typename Fn>
void forEachIndex(int64_t count, Fn body) {
  int64_t threads = __nvvm_read_ptx_sreg_ntid_x();
  for (int64_t i = __nvvm_read_ptx_sreg_ctaid_x() * threads +
                   __nvvm_read_ptx_sreg_tid_x();
       i < count; i += threads * __nvvm_read_ptx_sreg_nctaid_x())
    body(i);
}

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_THREADS_H
