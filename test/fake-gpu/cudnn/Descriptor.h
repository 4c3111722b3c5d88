//===- Descriptor.h - The objects of cuDNN's graph interface ----*- C++ -*-===//

#ifndef FAKE_GPU_CUDNN_DESCRIPTOR_H
#define FAKE_GPU_CUDNN_DESCRIPTOR_H

#include "cudnn/Graph.h"

namespace fakegpu::cudnn {

struct Descriptor {
  using Name = cudnnBackendAttributeName_t;

  /// An attribute's elements, each widened to a word.
  const std::vector<int64_t> &getAll(Name name) const { return words.at(name); }
  /// An attribute that was not set is 0.
  template <typename T = int64_t>
  T get(Name name) const {
    return words.contains(name) ? T(getAll(name).front()) : T();
  }
  const Descriptor &follow(Name name) const { return *links.at(name).front(); }

  cudnnBackendDescriptorType_t kind;
  bool isFinal = false;
  std::map<Name, std::vector<int64_t>> words;
  std::map<Name, std::vector<std::shared_ptr<const Descriptor>>> links;

  // A graph has these, and passes them on to its engines and plans.
  std::shared_ptr<const Operations> graph;
  std::optional<Fusion> fusion;
  /// Its place among the engines that the heuristics offer.
  int64_t rank = 0;
};

/// Returns null, and fails `call`, unless `handle` is a live descriptor.
std::shared_ptr<Descriptor> getDescriptor(Call &call,
                                          cudnnBackendDescriptor_t handle);
/// Fails `call` unless `handle` is live, and of the current GPU.
void checkHandle(Call &call, cudnnHandle_t handle);

/// Reads the operations of a graph's descriptor, or fails `call`.
Operations readGraph(Call &call, const Descriptor &graph);

} // namespace fakegpu::cudnn

#endif // FAKE_GPU_CUDNN_DESCRIPTOR_H
