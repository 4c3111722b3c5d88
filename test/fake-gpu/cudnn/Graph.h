//===- Graph.h - A graph of cuDNN operations --------------------*- C++ -*-===//

#ifndef FAKE_GPU_CUDNN_GRAPH_H
#define FAKE_GPU_CUDNN_GRAPH_H

#include "core/Call.h"

#include <cudnn_graph.h>

#include <array>

namespace fakegpu::cudnn {

using DnnCall = LibraryCall<cudnnStatus_t, CUDNN_STATUS_EXECUTION_FAILED>;
using Dims = std::array<int64_t, 4>;

struct Tensor {
  bool operator==(const Tensor &) const = default;
  bool isInMemory() const { return !isVirtual && !isByValue; }
  int64_t getElementSize() const {
    return type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16 ? 2 : 4;
  }

  int64_t id;
  cudnnDataType_t type;
  Dims sizes, strides;
  int64_t alignment;
  bool isVirtual, isByValue;
};

struct Operation {
  enum Kind {
    Convolve,
    FilterGradient,
    Matmul,
    Transpose,
    ReduceMax,
    ReduceAdd,
    // The pointwise ones.
    Index,
    Identity,
    Exp,
    Add,
    Sub,
    Mul,
    Div,
    AtLeast,
    Above,
    Select
  };

  Kind kind;
  std::vector<Tensor> inputs;
  Tensor output;
  /// Only for `Index`.
  int64_t axis = -1;
  /// Only for the first two, whose first input is the image.
  std::array<int64_t, 2> steps = {}, dilations = {};
};

/// Each operation comes after those whose results it reads.
using Operations = std::vector<Operation>;

/// What an engine knows about a graph that it takes.
struct Fusion {
  int64_t workspaceBytes;
  /// Whether the graph itself asks for atomic additions.
  bool isAtomic = false;
};

/// Nothing, unless the graph is a convolution, or attention or its gradient in
/// a form that cuDNN fuses. The reason is then in `problem`.
std::optional<Fusion> recognize(const Operations &graph, std::string &problem);

/// By identifier, the address of each tensor in memory, and the value of each
/// that is passed by value.
struct Bindings {
  std::map<int64_t, uint64_t> addresses;
  std::map<int64_t, double> values;
  Range workspace;
};
void evaluate(const Operations &graph, const Bindings &bindings, Task &task);

} // namespace fakegpu::cudnn

#endif // FAKE_GPU_CUDNN_GRAPH_H
