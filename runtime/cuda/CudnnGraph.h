//===- CudnnGraph.h - Build and run a graph of cuDNN operations -*- C++ -*-===//

#ifndef SPMD_RUNTIME_CUDA_CUDNNGRAPH_H
#define SPMD_RUNTIME_CUDA_CUDNNGRAPH_H

#include "Cudnn.h"
#include "CudnnApi.h"

#include <array>
#include <map>
#include <optional>

namespace spmd_runtime::cuda {

class CudnnGraph {
public:
  using Dims = std::array<int64_t, 4>;
  /// Where an operation puts its result. Without an `argument`, the tensor is
  /// virtual: it exists only inside a kernel.
  struct Layout {
    static Layout getDense(Dims sizes, cudnnDataType_t type = CUDNN_DATA_FLOAT);
    /// Swaps the last two dimensions.
    Layout transpose() const;

    cudnnDataType_t type;
    Dims sizes, strides;
    /// Its place among the pointers that `run` takes.
    std::optional<int64_t> argument;
  };
  struct Value {
    Layout layout;
    Descriptor descriptor;
  };

  static cudnnDataType_t getDataType(ElementType type) {
    return type == ElementType::F16    ? CUDNN_DATA_HALF
           : type == ElementType::BF16 ? CUDNN_DATA_BFLOAT16
                                       : CUDNN_DATA_FLOAT;
  }

  /// Each makes a whole graph.
  void add(const CudnnShape &shape);
  void add(const CudnnConvolution &shape);

  Value addTensor(const Layout &layout);
  Value addConstant(float value);
  Value addConstant(int32_t value);

  /// The result is virtual, with the sizes of the first operand.
  Value apply(cudnnPointwiseMode_t mode, const std::vector<Value> &operands,
              cudnnDataType_t type = CUDNN_DATA_FLOAT);
  Value apply(cudnnPointwiseMode_t mode, const std::vector<Value> &operands,
              const Layout &result);
  /// Each element's index along `axis`.
  Value getIndices(const Value &like, int64_t axis, cudnnDataType_t type);
  Value multiply(const Value &lhs, const Value &rhs, const Layout &result);
  Value reduce(cudnnReduceTensorOp_t combiner, const Value &input,
               const Layout &result);
  Value transpose(const Value &input, cudnnDataType_t type);

  /// Atomic additions would let replicas differ, and tensor cores round f32.
  struct Limits {
    int64_t mostBytes = CudnnShape::kMostWorkspaceBytes;
    bool allowsAtomics = false, allowsTensorCores = true;
  };
  /// Picks the best engine within `limits`. Returns the bytes of its workspace,
  /// or nothing if there is no such engine.
  std::optional<int64_t> compile(cudnnHandle_t handle, const Limits &limits);
  void run(cudnnHandle_t handle, void *const *arguments, void *workspace);

private:
  struct alignas(CudnnShape::kAlignment) Constant {
    int32_t bits;
  };

  Value describe(const Layout &layout, bool isConstant);
  Value addConstant(cudnnDataType_t type, int32_t bits);
  Value addPointwise(Descriptor function, const std::vector<Value> &operands,
                     const Layout &result);
  /// Gives `operation` its result, and adds it to the graph.
  Value finish(Descriptor &operation, Descriptor::Name name,
               const Layout &result);

  std::vector<Descriptor> operations;
  int64_t lastId = 0;
  /// By the identifier of the tensor, its place among the arguments or its
  /// bits.
  std::map<int64_t, int64_t> places;
  std::map<int64_t, Constant> constants;
  std::optional<Descriptor> plan;
};

} // namespace spmd_runtime::cuda

#endif // SPMD_RUNTIME_CUDA_CUDNNGRAPH_H
