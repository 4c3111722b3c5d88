//===- CudnnApi.h - Call cuDNN without linking it ---------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_CUDNNAPI_H
#define SPMD_RUNTIME_CUDA_CUDNNAPI_H

#include "Api.h"

#include <cudnn_graph.h>

#include <memory>
#include <vector>

namespace spmd_runtime::cuda {

/// As `getCublas`.
const Library &getCudnn(const char *searchPath = nullptr);
void check(const char *call, cudnnStatus_t status);

/// What cuDNN's graph interface is made of. It gets its attributes, and is then
/// finalized. It keeps alive the descriptors that it refers to.
class Descriptor {
public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind);
  cudnnBackendDescriptor_t get() const { return state->handle; }

  template <typename T>
  Descriptor &set(Name name, Type type, const T &value) {
    return setArray(name, type, 1, &value);
  }
  Descriptor &setArray(Name name, Type type, int64_t count, const void *values);
  Descriptor &link(Name name, const std::vector<Descriptor> &others);
  Descriptor &finalize();
  /// For the steps at which cuDNN may decline a graph.
  bool tryFinalize();

  /// Fills at most `count` values, and returns how many there are.
  int64_t query(Name name, Type type, int64_t count, void *values) const;
  /// At most `count` descriptors of this kind, which cuDNN fills in.
  std::vector<Descriptor>
  queryLinks(Name name, cudnnBackendDescriptorType_t kind, int64_t count) const;

private:
  struct State {
    ~State();
    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<Descriptor> links;
  };
  std::shared_ptr<State> state;
};

} // namespace spmd_runtime::cuda

#define CUDNN(name) FIND_FUNCTION(getCudnn, name)
#define CALL_CUDNN(name, ...) cuda::check(#name, CUDNN(name)(__VA_ARGS__))

#endif // SPMD_RUNTIME_CUDA_CUDNNAPI_H
