//===- Cudnn.cpp - Attention and convolutions in cuDNN --------------------===//

#include "Cudnn.h"
#include "../Health.h"
#include "CudnnGraph.h"

#include <cstdlib>
#include <variant>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

namespace {
class LoadedCudnn final : public Cudnn {
public:
  explicit LoadedCudnn(cudnnHandle_t handle) : handle(handle) {}

  std::optional<int64_t> compile(const CudnnShape &shape) override {
    return compileOnce(
        shape, {.mostBytes = shape.isAtomic ? INT64_MAX
                                            : CudnnShape::kMostWorkspaceBytes,
                .allowsAtomics = shape.isAtomic});
  }
  std::optional<int64_t> compile(const CudnnConvolution &shape) override {
    return compileOnce(shape,
                       {.allowsTensorCores = shape.type != ElementType::F32 ||
                                             shape.allowsTf32});
  }
  void run(const CudnnShape &shape, const Pointers &tensors,
           void *workspace) override {
    compiled.at(shape).graph.run(handle.get(), tensors.data(), workspace);
  }
  void run(const CudnnConvolution &shape,
           const CudnnConvolution::Pointers &tensors,
           void *workspace) override {
    compiled.at(shape).graph.run(handle.get(), tensors.data(), workspace);
  }

private:
  std::optional<int64_t> compileOnce(const auto &shape,
                                     const CudnnGraph::Limits &limits);

  struct Destroy {
    void operator()(cudnnHandle_t handle) const { CUDNN(cudnnDestroy)(handle); }
  };
  struct Compiled {
    CudnnGraph graph;
    std::optional<int64_t> workspaceBytes;
  };
  std::unique_ptr<cudnnContext, Destroy> handle;
  /// Compiling is slow, and a model's layers have the same shapes.
  std::map<std::variant<CudnnShape, CudnnConvolution>, Compiled> compiled;
};
} // namespace

std::optional<int64_t>
LoadedCudnn::compileOnce(const auto &shape, const CudnnGraph::Limits &limits) {
  auto [found, isNew] = compiled.try_emplace(shape);
  auto &[graph, workspaceBytes] = found->second;
  if (isNew) {
    graph.add(shape);
    workspaceBytes = graph.compile(handle.get(), limits);
  }
  return workspaceBytes;
}

static bool loadCudnn(const std::string &searchPath) try {
  // The gradient of earlier releases mishandles a partial block of keys.
  constexpr size_t kLeastVersion = 91600;
  getCudnn(searchPath.c_str());
  return CUDNN(cudnnGetVersion)() >= kLeastVersion;
} catch (const Failure &) {
  return false;
}

std::unique_ptr<Cudnn> Cudnn::create(CUstream stream,
                                     const std::string &searchPath) {
  cudnnHandle_t handle;
  if (std::getenv("SPMD_NO_CUDNN") || !loadCudnn(searchPath) ||
      CUDNN(cudnnCreate)(&handle) != CUDNN_STATUS_SUCCESS)
    return nullptr;
  auto cudnn = std::make_unique<LoadedCudnn>(handle);
  CALL_CUDNN(cudnnSetStream, handle, stream);
  return cudnn;
}
