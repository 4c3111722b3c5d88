//===- CudnnTests.cpp - The checks of cuDNN's graph interface -------------===//
//
// The runtime's conformance suite covers the graphs that are accepted.
//
//===----------------------------------------------------------------------===//

#include "tests/Harness.h"

#include <cudnn_graph.h>

using namespace fakegpu;
using Handle = cudnnBackendDescriptor_t;
using Dims = std::array<int64_t, 4>;

static Handle create(cudnnBackendDescriptorType_t kind) {
  Handle handle;
  EXPECT_OK(cudnnBackendCreateDescriptor(kind, &handle));
  return handle;
}

template <typename T>
static cudnnStatus_t set(Handle handle, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, T value) {
  return cudnnBackendSetAttribute(handle, name, type, 1, &value);
}

static cudnnStatus_t link(Handle handle, cudnnBackendAttributeName_t name,
                          Handle other) {
  return set(handle, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other);
}

static Handle makeTensor(int64_t id, Dims sizes, bool isVirtual = false) {
  Handle tensor = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  Dims strides = {512, 64, 8, 1};
  EXPECT_OK(set(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id));
  EXPECT_OK(set(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                CUDNN_DATA_HALF));
  EXPECT_OK(set(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64,
                int64_t(16)));
  EXPECT_OK(
      set(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, isVirtual));
  EXPECT_OK(cudnnBackendSetAttribute(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS,
                                     CUDNN_TYPE_INT64, 4, sizes.data()));
  EXPECT_OK(cudnnBackendSetAttribute(tensor, CUDNN_ATTR_TENSOR_STRIDES,
                                     CUDNN_TYPE_INT64, 4, strides.data()));
  EXPECT_OK(cudnnBackendFinalize(tensor));
  return tensor;
}

/// A graph of one product, which is not yet finalized.
static Handle makeProduct(Handle lhs, Handle rhs, Handle result) {
  Handle function = create(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  EXPECT_OK(set(function, CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
                CUDNN_DATA_FLOAT));
  EXPECT_OK(cudnnBackendFinalize(function));
  Handle product = create(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  EXPECT_OK(link(product, CUDNN_ATTR_OPERATION_MATMUL_DESC, function));
  EXPECT_OK(link(product, CUDNN_ATTR_OPERATION_MATMUL_ADESC, lhs));
  EXPECT_OK(link(product, CUDNN_ATTR_OPERATION_MATMUL_BDESC, rhs));
  EXPECT_OK(link(product, CUDNN_ATTR_OPERATION_MATMUL_CDESC, result));
  EXPECT_OK(cudnnBackendFinalize(product));

  cudnnHandle_t library;
  EXPECT_OK(cudnnCreate(&library));
  Handle graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  EXPECT_OK(
      set(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library));
  EXPECT_OK(link(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, product));
  return graph;
}

static constexpr Dims kSquare = {1, 1, 8, 8};

ISOLATED_TEST(Cudnn, ChecksAttributes) {
  Handle tensor = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  EXPECT_REJECTED(set(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT32, 1),
                  CUDNN_STATUS_BAD_PARAM, "has another type");
  EXPECT_REJECTED(
      set(tensor, CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, int64_t(1)),
      CUDNN_STATUS_BAD_PARAM, "not one that this descriptor has");
  EXPECT_REJECTED(cudnnBackendFinalize(tensor), CUDNN_STATUS_BAD_PARAM,
                  "is not set");
  EXPECT_REJECTED(link(create(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR),
                       CUDNN_ATTR_OPERATION_MATMUL_ADESC, tensor),
                  CUDNN_STATUS_BAD_PARAM, "needs a finalized descriptor");
  EXPECT_REJECTED(set(makeTensor(1, kSquare), CUDNN_ATTR_TENSOR_UNIQUE_ID,
                      CUDNN_TYPE_INT64, int64_t(2)),
                  CUDNN_STATUS_BAD_PARAM, "after finalizing");
  EXPECT_OK(cudnnBackendDestroyDescriptor(tensor));
  EXPECT_REJECTED(cudnnBackendFinalize(tensor), CUDNN_STATUS_BAD_PARAM,
                  "was destroyed");
}

ISOLATED_TEST(Cudnn, ChecksGraphs) {
  Gpu gpu;
  Handle lhs = makeTensor(1, kSquare), result = makeTensor(3, kSquare);
  auto finalizeWith = [&](Handle rhs) {
    return cudnnBackendFinalize(makeProduct(lhs, rhs, result));
  };
  EXPECT_OK(finalizeWith(makeTensor(2, kSquare)));
  EXPECT_REJECTED(finalizeWith(makeTensor(2, {1, 1, 4, 8})),
                  CUDNN_STATUS_BAD_PARAM, "does not fit");
  EXPECT_REJECTED(finalizeWith(makeTensor(1, {1, 1, 4, 8})),
                  CUDNN_STATUS_BAD_PARAM, "has two descriptions");
  EXPECT_REJECTED(finalizeWith(makeTensor(2, kSquare, /*isVirtual=*/true)),
                  CUDNN_STATUS_BAD_PARAM, "no earlier operation makes it");
  Handle graph = makeProduct(lhs, lhs, result);
  Gpu other;
  EXPECT_REJECTED(cudnnBackendFinalize(graph), CUDNN_STATUS_BAD_PARAM,
                  "was created on GPU");
}

ISOLATED_TEST(Cudnn, OffersNoEngineForAnotherGraph) {
  Gpu gpu;
  Handle graph = makeProduct(makeTensor(1, kSquare), makeTensor(2, kSquare),
                             makeTensor(3, kSquare));
  EXPECT_OK(cudnnBackendFinalize(graph));
  Handle heuristics = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  EXPECT_OK(link(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph));
  EXPECT_OK(set(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE,
                CUDNN_HEUR_MODE_A));
  EXPECT_REJECTED(cudnnBackendFinalize(heuristics), CUDNN_STATUS_SUCCESS,
                  "no engine takes the graph");
  int64_t count = -1;
  EXPECT_OK(cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                     CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count,
                                     nullptr));
  EXPECT_EQ(count, 0);
}
