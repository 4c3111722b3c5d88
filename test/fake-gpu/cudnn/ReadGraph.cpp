//===- ReadGraph.cpp - From descriptors to a checked graph ----------------===//

#include "cudnn/Descriptor.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::cudnn;
using enum Operation::Kind;

static Tensor readTensor(Call &call, const Descriptor &descriptor) {
  Tensor tensor{
      .id = descriptor.get(CUDNN_ATTR_TENSOR_UNIQUE_ID),
      .type = descriptor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE),
      .alignment = descriptor.get(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
      .isVirtual = descriptor.get<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL),
      .isByValue = descriptor.get<bool>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)};
  auto readDims = [&](Descriptor::Name name, Dims &dims) {
    const std::vector<int64_t> &given = descriptor.getAll(name);
    dims.fill(1);
    if (call.require(given.size() == dims.size() && *min_element(given) > 0,
                     CUDNN_STATUS_BAD_PARAM,
                     "tensor " + Twine(tensor.id) +
                         " needs four positive sizes and strides"))
      copy(given, dims.begin());
  };
  readDims(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.sizes);
  readDims(CUDNN_ATTR_TENSOR_STRIDES, tensor.strides);
  call.require(!tensor.isByValue ||
                   (!tensor.isVirtual && tensor.sizes == Dims{1, 1, 1, 1}),
               CUDNN_STATUS_BAD_PARAM,
               "only a real scalar can be passed by value");
  return tensor;
}

static Operation::Kind readFunction(Call &call, const Descriptor &function) {
  static const std::map<cudnnPointwiseMode_t, Operation::Kind> kinds = {
      {CUDNN_POINTWISE_GEN_INDEX, Index},
      {CUDNN_POINTWISE_IDENTITY, Identity},
      {CUDNN_POINTWISE_EXP, Exp},
      {CUDNN_POINTWISE_ADD, Add},
      {CUDNN_POINTWISE_SUB, Sub},
      {CUDNN_POINTWISE_MUL, Mul},
      {CUDNN_POINTWISE_DIV, Div},
      {CUDNN_POINTWISE_CMP_GE, AtLeast},
      {CUDNN_POINTWISE_CMP_GT, Above},
      {CUDNN_POINTWISE_BINARY_SELECT, Select}};
  auto found =
      kinds.find(function.get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE));
  call.require(found != kinds.end(), CUDNN_STATUS_NOT_SUPPORTED,
               "the stand-in lacks this pointwise mode");
  return found == kinds.end() ? Exp : found->second;
}

static Operation readOperation(Call &call, const Descriptor &descriptor) {
  auto read = [&](Operation::Kind kind, ArrayRef<Descriptor::Name> inputs,
                  Descriptor::Name output) {
    Operation operation{kind, {}, readTensor(call, descriptor.follow(output))};
    for (Descriptor::Name input : inputs)
      if (descriptor.links.contains(input))
        operation.inputs.push_back(readTensor(call, descriptor.follow(input)));
    return operation;
  };
  auto requireSingle = [&](const Descriptor &function, Descriptor::Name name) {
    call.require(function.get(name) == CUDNN_DATA_FLOAT,
                 CUDNN_STATUS_NOT_SUPPORTED, "a sum is not computed in f32");
  };
  auto addWindow = [&](Operation operation, Descriptor::Name name) {
    const Descriptor &window = descriptor.follow(name);
    requireSingle(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
    std::vector<int64_t> zeros(2);
    if (call.require(
            window.get(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                    CUDNN_CROSS_CORRELATION &&
                window.getAll(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS) == zeros &&
                window.getAll(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == zeros,
            CUDNN_STATUS_NOT_SUPPORTED,
            "the stand-in only correlates in two dimensions, with no padding"))
      for (int i : {0, 1})
        std::tie(operation.steps[i], operation.dilations[i]) = std::pair(
            window.getAll(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES).at(i),
            window.getAll(CUDNN_ATTR_CONVOLUTION_DILATIONS).at(i));
    return operation;
  };
  switch (descriptor.kind) {
  case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    return addWindow(read(Convolve,
                          {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W},
                          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y),
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
    return addWindow(read(FilterGradient,
                          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW),
                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC);
  case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
    requireSingle(descriptor.follow(CUDNN_ATTR_OPERATION_MATMUL_DESC),
                  CUDNN_ATTR_MATMUL_COMP_TYPE);
    return read(
        Matmul,
        {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
        CUDNN_ATTR_OPERATION_MATMUL_CDESC);
  case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
    return read(Transpose, {CUDNN_ATTR_OPERATION_RESHAPE_XDESC},
                CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
  case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: {
    const Descriptor &function =
        descriptor.follow(CUDNN_ATTR_OPERATION_REDUCTION_DESC);
    int64_t combiner = function.get(CUDNN_ATTR_REDUCTION_OPERATOR);
    requireSingle(function, CUDNN_ATTR_REDUCTION_COMP_TYPE);
    call.require(combiner == CUDNN_REDUCE_TENSOR_ADD ||
                     combiner == CUDNN_REDUCE_TENSOR_MAX,
                 CUDNN_STATUS_NOT_SUPPORTED,
                 "the stand-in lacks this reduction");
    return read(combiner == CUDNN_REDUCE_TENSOR_ADD ? ReduceAdd : ReduceMax,
                {CUDNN_ATTR_OPERATION_REDUCTION_XDESC},
                CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
  }
  case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: {
    const Descriptor &function =
        descriptor.follow(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    Operation operation = read(readFunction(call, function),
                               {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
                               CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    operation.axis = function.get(CUDNN_ATTR_POINTWISE_AXIS);
    return operation;
  }
  default:
    call.fail(CUDNN_STATUS_BAD_PARAM, "a descriptor is no operation");
    return {};
  }
}

/// Whether `part` is `whole` with some axes of size 1, or with fewer heads.
static bool isBroadcast(Dims part, Dims whole, bool mayGroup) {
  return all_of(seq(4), [&](int axis) {
    return part[axis] == 1 || part[axis] == whole[axis] ||
           (mayGroup && axis == 1 && whole[1] % part[1] == 0);
  });
}

static bool doShapesAgree(const Operation &operation) {
  const Tensor &first = operation.inputs.front(),
               &last = operation.inputs.back();
  auto [batch, heads, rows, columns] = operation.output.sizes;
  switch (operation.kind) {
  case Convolve:
  case FilterGradient: {
    Dims filter = last.sizes, output = operation.output.sizes;
    if (operation.kind == FilterGradient)
      std::swap(filter, output);
    return output[0] == first.sizes[0] && output[1] == filter[0] &&
           first.sizes[1] % filter[1] == 0 &&
           filter[0] % (first.sizes[1] / filter[1]) == 0 &&
           all_of(seq(2), [&](int i) {
             int64_t span = (filter[2 + i] - 1) * operation.dilations[i] + 1;
             return operation.steps[i] > 0 &&
                    output[2 + i] ==
                        (first.sizes[2 + i] - span) / operation.steps[i] + 1;
           });
  }
  case Matmul:
    return first.sizes == Dims{batch, heads, rows, last.sizes[2]} &&
           last.sizes[0] == batch && heads % last.sizes[1] == 0 &&
           last.sizes[3] == columns;
  case Transpose: {
    // A reshape keeps each element's offset.
    Dims strides = operation.output.strides;
    std::swap(strides[2], strides[3]);
    return first.sizes == Dims{batch, heads, columns, rows} &&
           first.strides == strides;
  }
  case ReduceMax:
  case ReduceAdd:
    return isBroadcast(operation.output.sizes, first.sizes, /*mayGroup=*/true);
  default:
    size_t arity = operation.kind <= Exp ? 1 : operation.kind == Select ? 3 : 2;
    return operation.inputs.size() == arity &&
           first.sizes == operation.output.sizes &&
           all_of(operation.inputs, [&](const Tensor &input) {
             return isBroadcast(input.sizes, first.sizes, /*mayGroup=*/false);
           });
  }
}

Operations cudnn::readGraph(Call &call, const Descriptor &graph) {
  auto require = [&](bool condition, const Tensor &tensor, const char *text) {
    call.require(condition, CUDNN_STATUS_BAD_PARAM,
                 "tensor " + Twine(tensor.id) + " " + text);
  };
  Operations operations;
  std::map<int64_t, Tensor> tensors;
  for (const auto &descriptor : graph.links.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const Operation &operation =
        operations.emplace_back(readOperation(call, *descriptor));
    if (call.failed())
      break;
    for (const Tensor &input : operation.inputs) {
      auto [found, isNew] = tensors.try_emplace(input.id, input);
      require(found->second == input, input, "has two descriptions");
      require(!isNew || !input.isVirtual, input,
              "is virtual, and no earlier operation makes it");
    }
    const Tensor &output = operation.output;
    require(tensors.try_emplace(output.id, output).second && !output.isByValue,
            output, "already has a value");
    require(doShapesAgree(operation), output,
            "does not fit the inputs of its operation");
  }
  return operations;
}
