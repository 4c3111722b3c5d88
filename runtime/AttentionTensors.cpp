//===- AttentionTensors.cpp - The tensors of a call of attention ----------===//

#include "AttentionTensors.h"
#include "Backend.h"

using namespace spmd_runtime;
using enum Attention::Tensor;
using enum Attention::Loop;

ElementType spmd_runtime::getWideType(const Attention &attention) {
  return std::max(attention.type, ElementType::F32);
}

ElementType spmd_runtime::getType(const Attention &attention,
                                  Attention::Tensor tensor) {
  switch (tensor) {
  case Maximum:
  case Sum:
    return getWideType(attention);
  case Bias:
  case BiasGradient:
    return attention.biasType;
  case QuerySegments:
  case KeySegments:
    return ElementType::I32;
  default:
    return tensor >= FirstMask ? ElementType::Bool : attention.type;
  }
}

MatrixLoops spmd_runtime::getLoops(Attention::Tensor tensor) {
  switch (tensor) {
  case Query:
  case QueryGradient:
    return {Queries, Depth};
  case Key:
  case KeyGradient:
    return {Keys, Depth};
  case Value:
  case ValueGradient:
    return {Keys, ValueDepth};
  case Output:
  case OutputGradient:
    return {Queries, ValueDepth};
  default:
    return {Queries, Keys};
  }
}

Interval spmd_runtime::getRealIndices(const Attention &attention,
                                      int64_t device, Attention::Loop loop) {
  int64_t size = attention.getSize(loop);
  if (loop == Queries)
    return attention.queries.find(device, size);
  return loop == Keys ? attention.keys.find(device, size) : Interval{0, size};
}

bool spmd_runtime::hasKeysForAll(const Attention &attention, int64_t device,
                                 Interval queries) {
  // The queries that have keys are consecutive.
  auto hasKeys = [&](int64_t query) {
    return attention.getKeys(device, {query, query + 1}).getSize() > 0;
  };
  return hasKeys(queries.first) && hasKeys(queries.end - 1);
}

static bool hasPadding(const Attention &attention, int64_t device) {
  return std::ranges::any_of(std::array{Queries, Keys}, [&](auto loop) {
    return getRealIndices(attention, device, loop).getSize() <
           attention.getSize(loop);
  });
}

std::vector<Attention::Tensor>
spmd_runtime::getResults(const Attention &attention) {
  std::vector<Attention::Tensor> results = {Output, Maximum, Sum};
  if (attention.isGradient())
    results = {QueryGradient, KeyGradient, ValueGradient, BiasGradient};
  std::erase_if(results, [&](auto tensor) { return !attention.has(tensor); });
  return results;
}

void spmd_runtime::prepareResults(const Attention &attention, int64_t device,
                                  void *const *tensors, Device &owner) {
  if (!attention.isGradient() && !hasPadding(attention, device))
    return;
  for (Attention::Tensor tensor : getResults(attention)) {
    int64_t bytes = getByteWidth(getType(attention, tensor));
    for (size_t loop = 0; loop < attention.sizes.size(); ++loop)
      bytes *= attention.strides[tensor][loop] ? attention.sizes[loop] : 1;
    if (bytes != 0)
      owner.clear(static_cast<char *>(tensors[tensor]), bytes);
  }
}
