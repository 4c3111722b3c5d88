//===- CudnnGraph.cpp - Build and run a graph of cuDNN operations ---------===//

#include "CudnnGraph.h"

#include <bit>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;
using Layout = CudnnGraph::Layout;
using Value = CudnnGraph::Value;

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Layout Layout::getDense(Dims sizes, cudnnDataType_t type) {
  return {type,
          sizes,
          {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}};
}

Layout Layout::transpose() const {
  Layout result = *this;
  std::swap(result.sizes[2], result.sizes[3]);
  std::swap(result.strides[2], result.strides[3]);
  return result;
}

Value CudnnGraph::describe(const Layout &layout, bool isConstant) {
  return {
      layout,
      Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
          .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, ++lastId)
          .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, layout.type)
          .setArray(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64,
                    layout.sizes.size(), layout.sizes.data())
          .setArray(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
                    layout.strides.size(), layout.strides.data())
          .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64,
               CudnnShape::kAlignment)
          .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN,
               !layout.argument && !isConstant)
          .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, isConstant)
          .finalize()};
}

Value CudnnGraph::addTensor(const Layout &layout) {
  Value value = describe(layout, /*isConstant=*/false);
  if (layout.argument)
    places[lastId] = *layout.argument;
  return value;
}

Value CudnnGraph::addConstant(cudnnDataType_t type, int32_t bits) {
  Value value =
      describe(Layout::getDense({1, 1, 1, 1}, type), /*isConstant=*/true);
  constants[lastId] = {bits};
  return value;
}

Value CudnnGraph::addConstant(float value) {
  return addConstant(CUDNN_DATA_FLOAT, std::bit_cast<int32_t>(value));
}

Value CudnnGraph::addConstant(int32_t value) {
  return addConstant(CUDNN_DATA_INT32, value);
}

//===----------------------------------------------------------------------===//
// Operations
//===----------------------------------------------------------------------===//

Value CudnnGraph::finish(Descriptor &operation, Descriptor::Name name,
                         const Layout &result) {
  Value value = addTensor(result);
  operations.push_back(operation.link(name, {value.descriptor}).finalize());
  return value;
}

static Descriptor describeFunction(cudnnPointwiseMode_t mode,
                                   cudnnDataType_t precision) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, precision);
}

Value CudnnGraph::addPointwise(Descriptor function,
                               const std::vector<Value> &operands,
                               const Layout &result) {
  constexpr Descriptor::Name kOperandNames[] = {
      CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
      CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
      CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                 {function.finalize()});
  for (size_t i = 0; i < operands.size(); ++i)
    operation.link(kOperandNames[i], {operands[i].descriptor});
  return finish(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
}

Value CudnnGraph::apply(cudnnPointwiseMode_t mode,
                        const std::vector<Value> &operands,
                        cudnnDataType_t type) {
  return addPointwise(describeFunction(mode, type), operands,
                      Layout::getDense(operands.front().layout.sizes, type));
}

Value CudnnGraph::apply(cudnnPointwiseMode_t mode,
                        const std::vector<Value> &operands,
                        const Layout &result) {
  return addPointwise(describeFunction(mode, CUDNN_DATA_FLOAT), operands,
                      result);
}

Value CudnnGraph::getIndices(const Value &like, int64_t axis,
                             cudnnDataType_t type) {
  return addPointwise(
      describeFunction(CUDNN_POINTWISE_GEN_INDEX, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, axis),
      {like}, Layout::getDense(like.layout.sizes, type));
}

void CudnnGraph::add(const CudnnConvolution &shape) {
  constexpr int64_t kNoPadding[2] = {};
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
           CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
           CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t(2))
      .setArray(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, 2,
                shape.steps.data())
      .setArray(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, 2,
                shape.dilations.data())
      .setArray(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 2,
                kNoPadding)
      .setArray(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, 2,
                kNoPadding)
      .finalize();

  struct Names {
    cudnnBackendDescriptorType_t kind;
    Descriptor::Name window, alpha, beta, tensors[3];
  };
  constexpr Names kForward{
      CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}};
  constexpr Names kFilterGradient{
      CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}};
  const Names &names = shape.isFilterGradient ? kFilterGradient : kForward;
  Descriptor operation(names.kind);
  operation.link(names.window, {window})
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0f)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0f);
  for (int role = 0; role < 3; ++role)
    operation.link(names.tensors[role],
                   {addTensor({getDataType(shape.type), shape.sizes[role],
                               shape.strides[role], role})
                        .descriptor});
  operations.push_back(operation.finalize());
}

Value CudnnGraph::multiply(const Value &lhs, const Value &rhs,
                           const Layout &result) {
  Descriptor function(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  function.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
               CUDNN_DATA_FLOAT);
  return finish(
      Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
          .link(CUDNN_ATTR_OPERATION_MATMUL_DESC, {function.finalize()})
          .link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, {lhs.descriptor})
          .link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, {rhs.descriptor}),
      CUDNN_ATTR_OPERATION_MATMUL_CDESC, result);
}

Value CudnnGraph::reduce(cudnnReduceTensorOp_t combiner, const Value &input,
                         const Layout &result) {
  Descriptor function(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  function
      .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
           combiner)
      .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
           CUDNN_DATA_FLOAT);
  return finish(
      Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
          .link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, {function.finalize()})
          .link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, {input.descriptor}),
      CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result);
}

Value CudnnGraph::transpose(const Value &input, cudnnDataType_t type) {
  Layout swapped = input.layout.transpose();
  return finish(
      Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
          .link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, {input.descriptor}),
      CUDNN_ATTR_OPERATION_RESHAPE_YDESC,
      {type, swapped.sizes, swapped.strides});
}

//===----------------------------------------------------------------------===//
// Compiling and running
//===----------------------------------------------------------------------===//

static bool isAcceptable(const Descriptor &configuration,
                         const CudnnGraph::Limits &limits) {
  std::vector<Descriptor> engines = configuration.queryLinks(
      CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  int64_t count =
      engines.at(0).query(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                          CUDNN_TYPE_NUMERICAL_NOTE, std::size(notes), notes);
  return std::none_of(notes, notes + count, [&](auto note) {
    return (!limits.allowsAtomics &&
            note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) ||
           (!limits.allowsTensorCores &&
            (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE ||
             note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
  });
}

std::optional<int64_t> CudnnGraph::compile(cudnnHandle_t handle,
                                           const Limits &limits) {
  constexpr int64_t kMostCandidates = 64;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
  if (!graph.tryFinalize())
    return std::nullopt;
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A);
  if (!heuristics.tryFinalize())
    return std::nullopt;

  for (const Descriptor &configuration : heuristics.queryLinks(
           CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
           kMostCandidates)) {
    Descriptor candidate(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    candidate.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
        .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
    if (!isAcceptable(configuration, limits) || !candidate.tryFinalize())
      continue;
    int64_t bytes = 0;
    candidate.query(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                    1, &bytes);
    if (bytes > limits.mostBytes)
      continue;
    plan = candidate;
    return bytes;
  }
  return std::nullopt;
}

void CudnnGraph::run(cudnnHandle_t handle, void *const *arguments,
                     void *workspace) {
  std::vector<int64_t> ids;
  std::vector<void *> pointers;
  for (auto [id, place] : places) {
    ids.push_back(id);
    pointers.push_back(arguments[place]);
  }
  for (auto &[id, constant] : constants) {
    ids.push_back(id);
    pointers.push_back(&constant);
  }
  Descriptor bindings(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  bindings
      .setArray(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                ids.size(), ids.data())
      .setArray(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                pointers.size(), pointers.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
  CALL_CUDNN(cudnnBackendExecute, handle, plan->get(), bindings.get());
}
