//===- Evaluate.cpp - Run a graph, one operation at a time ----------------===//
//
// Nothing here knows about attention, so a graph that says the wrong thing
// gives the wrong result.
//
//===----------------------------------------------------------------------===//

#include "core/Floats.h"
#include "cudnn/Graph.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"

#include <cstring>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::cudnn;

namespace {
struct Array {
  Array() = default;
  Array(Dims sizes, double value)
      : sizes(sizes), values(sizes[0] * sizes[1] * sizes[2] * sizes[3], value) {
  }

  /// Along an axis that is shorter than in `whole`, neighbours share an
  /// element. That covers both broadcasts and groups of heads.
  float &at(Dims index, Dims whole) {
    int64_t offset = 0;
    for (int axis = 0; axis < 4; ++axis)
      offset = offset * sizes[axis] + index[axis] / (whole[axis] / sizes[axis]);
    return values[offset];
  }
  float &at(Dims index) { return at(index, sizes); }

  Dims sizes;
  std::vector<float> values;
};
} // namespace

template <typename Fn>
static void forEachIndex(Dims sizes, Fn body) {
  for (Dims i = {}; i[0] < sizes[0]; ++i[0])
    for (i[1] = 0; i[1] < sizes[1]; ++i[1])
      for (i[2] = 0; i[2] < sizes[2]; ++i[2])
        for (i[3] = 0; i[3] < sizes[3]; ++i[3])
          body(i);
}

static float applyPointwise(const Operation &operation, Dims index,
                            const float (&in)[3]) {
  switch (operation.kind) {
  case Operation::Index:
    return index[operation.axis];
  case Operation::Identity:
    return in[0];
  case Operation::Exp:
    return std::exp(in[0]);
  case Operation::Add:
    return in[0] + in[1];
  case Operation::Sub:
    return in[0] - in[1];
  case Operation::Mul:
    return in[0] * in[1];
  case Operation::Div:
    return in[0] / in[1];
  case Operation::AtLeast:
    return in[0] >= in[1];
  case Operation::Above:
    return in[0] > in[1];
  case Operation::Select:
    return in[2] != 0 ? in[0] : in[1];
  default:
    llvm_unreachable("not pointwise");
  }
}

static Array compute(const Operation &operation, ArrayRef<Array *> inputs) {
  Dims sizes = operation.output.sizes;
  Array result(sizes, operation.kind == Operation::ReduceMax ? -INFINITY : 0);
  Array &first = *inputs.front();
  switch (operation.kind) {
  case Operation::Convolve:
  case Operation::FilterGradient: {
    bool isForward = operation.kind == Operation::Convolve;
    Array &filter = isForward ? *inputs[1] : result,
          &output = isForward ? result : *inputs[1];
    int64_t perGroup = filter.sizes[0] / (first.sizes[1] / filter.sizes[1]);
    auto [down, across] = operation.steps;
    auto [tall, wide] = operation.dilations;
    forEachIndex(output.sizes, [&](Dims i) {
      forEachIndex(
          {1, filter.sizes[1], filter.sizes[2], filter.sizes[3]}, [&](Dims k) {
            float pixel = first.at(
                {i[0], i[1] / perGroup * filter.sizes[1] + k[1],
                 i[2] * down + k[2] * tall, i[3] * across + k[3] * wide});
            float &weight = filter.at({i[1], k[1], k[2], k[3]}),
                  &total = output.at(i);
            (isForward ? total : weight) +=
                pixel * (isForward ? weight : total);
          });
    });
    break;
  }
  case Operation::Matmul:
    forEachIndex(sizes, [&](Dims i) {
      int64_t depth = first.sizes[3];
      float &sum = result.at(i);
      const float *row = &first.at({i[0], i[1], i[2], 0});
      const float *column = &inputs[1]->at(
          {i[0], i[1], 0, i[3]}, {sizes[0], sizes[1], depth, sizes[3]});
      for (int64_t k = 0; k < depth; ++k)
        sum += row[k] * column[k * sizes[3]];
    });
    break;
  case Operation::Transpose:
    forEachIndex(sizes, [&](Dims i) {
      result.at(i) = first.at({i[0], i[1], i[3], i[2]});
    });
    break;
  case Operation::ReduceMax:
  case Operation::ReduceAdd:
    forEachIndex(first.sizes, [&](Dims i) {
      float &total = result.at(i, first.sizes), term = first.at(i);
      total = operation.kind == Operation::ReduceAdd ? total + term
                                                     : std::max(total, term);
    });
    break;
  default:
    forEachIndex(sizes, [&](Dims i) {
      float in[3] = {};
      for (auto [value, input] : zip(in, inputs))
        value = input->at(i, sizes);
      result.at(i) = applyPointwise(operation, i, in);
    });
  }
  return result;
}

/// Calls `use` with a value of the type that stores `tensor`'s elements.
template <typename Fn>
static void withStorage(const Tensor &tensor, Fn use) {
  if (tensor.type == CUDNN_DATA_HALF)
    return use(Half());
  if (tensor.type == CUDNN_DATA_BFLOAT16)
    return use(BFloat());
  use(float());
}

/// Copies between `array` and memory, unless that faults.
static void transfer(const Tensor &tensor, uint64_t address, Array &array,
                     Use use, Task &task) {
  std::string name = "tensor " + std::to_string(tensor.id);
  auto getRange = [&](Dims index) {
    uint64_t begin = address;
    for (auto [i, stride] : zip(index, tensor.strides))
      begin += i * stride * tensor.getElementSize();
    return Range{begin, begin + tensor.getElementSize()};
  };
  Ranges ranges;
  forEachIndex(tensor.sizes, [&](Dims i) { ranges.push_back(getRange(i)); });
  if (!normalize(ranges) && use == Write)
    return task.fault(CUDA_ERROR_LAUNCH_FAILED, name + " overlaps itself");
  Allocation *allocation =
      task.locate({address, ranges.back().end}, task.device, name);
  if (!allocation)
    return;
  for (Range range : ranges)
    task.use(range, use, task.device, name);
  withStorage(tensor, [&]<typename T>(T) {
    forEachIndex(tensor.sizes, [&](Dims i) {
      T &element =
          *reinterpret_cast<T *>(allocation->getBytes(getRange(i).begin));
      if (use == Read)
        array.at(i) = element;
      else
        element = array.at(i);
    });
  });
}

void cudnn::evaluate(const Operations &graph, const Bindings &bindings,
                     Task &task) {
  // Whatever shares memory with the workspace is lost.
  if (char *bytes =
          task.use(bindings.workspace, Write, task.device, "the workspace"))
    std::memset(bytes, kPoison,
                bindings.workspace.end - bindings.workspace.begin);

  std::map<int64_t, Array> arrays;
  for (auto [id, value] : bindings.values)
    arrays[id] = Array({1, 1, 1, 1}, value);
  for (const Operation &operation : graph) {
    std::vector<Array *> inputs;
    for (const Tensor &input : operation.inputs) {
      auto [found, isNew] = arrays.try_emplace(input.id, input.sizes, NAN);
      if (isNew)
        transfer(input, bindings.addresses.at(input.id), found->second, Read,
                 task);
      inputs.push_back(&found->second);
    }
    const Tensor &output = operation.output;
    Array &result = arrays[output.id];
    {
      Unlocked unlocked;
      result = compute(operation, inputs);
      withStorage(output, [&]<typename T>(T) {
        for (float &value : result.values)
          value = T(value);
      });
    }
    if (output.isInMemory())
      transfer(output, bindings.addresses.at(output.id), result, Write, task);
  }
}
