//===- AttentionTensors.h - The tensors of a call of attention --*- C++ -*-===//

#ifndef SPMD_RUNTIME_ATTENTIONTENSORS_H
#define SPMD_RUNTIME_ATTENTIONTENSORS_H

#include "spmd/Attention.h"

namespace spmd_runtime {

class Device;

/// The type in which `attention` accumulates.
ElementType getWideType(const Attention &attention);
ElementType getType(const Attention &attention, Attention::Tensor tensor);

/// The loops along which a tensor is a matrix, at each point of the batch.
struct MatrixLoops {
  Attention::Loop rows, columns;
};
MatrixLoops getLoops(Attention::Tensor tensor);

/// Of `Queries`, `Keys` or a depth, the indices that are no padding.
Interval getRealIndices(const Attention &attention, int64_t device,
                        Attention::Loop loop);
/// Whether the band allows some key to each of `queries`.
bool hasKeysForAll(const Attention &attention, int64_t device,
                   Interval queries);

/// The tensors that the call writes.
std::vector<Attention::Tensor> getResults(const Attention &attention);
/// Clears the results that tiles would add to, or leave in part unwritten.
void prepareResults(const Attention &attention, int64_t device,
                    void *const *tensors, Device &owner);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_ATTENTIONTENSORS_H
