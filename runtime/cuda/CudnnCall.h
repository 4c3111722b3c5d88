//===- CudnnCall.h - Attention in the terms of cuDNN ------------*- C++ -*-===//
//
// cuDNN's tensors have a batch, heads, a sequence and a depth. A call with more
// loops than that, or one that would need too much workspace, is run in slices.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_CUDA_CUDNNCALL_H
#define SPMD_RUNTIME_CUDA_CUDNNCALL_H

#include "spmd/Attention.h"

#include <array>
#include <map>
#include <optional>

namespace spmd_runtime::cuda {

/// What cuDNN needs to know in order to compile a slice.
struct CudnnShape {
  /// What cuDNN needs of every pointer and stride, in bytes.
  static constexpr int64_t kAlignment = 16;
  static constexpr int64_t kMostWorkspaceBytes = 256 << 20;

  bool isGradient() const {
    return strides.contains(Attention::OutputGradient);
  }
  auto operator<=>(const CudnnShape &) const = default;

  ElementType type;
  int64_t batch, heads, keyHeads, queries, keys, depth, valueDepth;
  float scale;
  /// Whether the gradient of the queries is summed in f32 by atomic additions.
  /// Their order varies, but the scores' gradient then need not be stored.
  bool isAtomic = false;
  /// Query i may see key j if `i - window < j <= i + lead`.
  std::optional<int64_t> lead, window;
  /// Along the batch, the heads and the sequence, for all but the maximum and
  /// the sum, which are dense.
  std::map<Attention::Tensor, std::array<int64_t, 3>> strides;
};

struct CudnnCall {
  /// A loop, and the stride of each tensor along it.
  struct Loop {
    int64_t size = 1;
    std::array<int64_t, Attention::Bias> strides = {};
  };

  /// Nothing, if cuDNN cannot compute exactly what `attention` asks for.
  static std::optional<CudnnCall> match(const Attention &attention,
                                        int64_t device, bool allowsAtomics);

  /// The loop whose strides lead from one query head to the next.
  const Loop &getQueryHeads() const { return group.size > 1 ? group : heads; }
  int64_t getNumSlices() const;
  /// Where a slice of `tensor` starts, in elements.
  int64_t getOffset(Attention::Tensor tensor, int64_t slice) const;

  CudnnShape shape;
  /// Within a slice. Each of `heads` has a key head and a group of query heads.
  Loop batch, heads, group, queries, keys;
  std::vector<Loop> slices;
  /// What is before these is padding, or outside the band.
  int64_t firstQuery, firstKey;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_CUDNNCALL_H
