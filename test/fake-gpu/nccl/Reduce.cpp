//===- Reduce.cpp - NCCL's element types and reductions -------------------===//

#include "core/Floats.h"
#include "nccl/Communicator.h"

#include <cstring>

using namespace llvm;
using namespace fakegpu;

template <typename T>
static T combine(ncclRedOp_t op, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (op == ncclMax || op == ncclMin)
      return op == ncclMax ? std::max(a, b) : std::min(a, b);
    return op == ncclProd ? uint64_t(a) * b : uint64_t(a) + b;
  } else {
    // These drop NaN, as NCCL does.
    if (op == ncclMax || op == ncclMin)
      return op == ncclMax ? std::fmax(double(a), b) : std::fmin(double(a), b);
    return op == ncclProd ? a * b : a + b;
  }
}

template <typename T>
static void reduceAs(ncclRedOp_t op, size_t count,
                     ArrayRef<const char *> inputs, char *output) {
  int numRanks = inputs.size();
  for (size_t offset = 0; offset < count * sizeof(T); offset += sizeof(T)) {
    auto load = [&](const char *input) {
      T value;
      std::memcpy(&value, input + offset, sizeof(T));
      bool isScaled = op == ncclAvg && !std::is_integral_v<T>;
      return isScaled ? T(value * T(1.0 / numRanks)) : value;
    };
    T result = load(inputs.front());
    for (const char *input : inputs.drop_front())
      result = combine(op, result, load(input));
    if (op == ncclAvg && std::is_integral_v<T>)
      result = result / numRanks;
    std::memcpy(output + offset, &result, sizeof(T));
  }
}

namespace {
struct ElementType {
  StringRef name;
  size_t size;
  decltype(&reduceAs<float>) reduce;
};
} // namespace

/// In the order of `ncclDataType_t`.
constexpr ElementType kTypes[] = {
    {"i8", 1, reduceAs<int8_t>},   {"u8", 1, reduceAs<uint8_t>},
    {"i32", 4, reduceAs<int32_t>}, {"u32", 4, reduceAs<uint32_t>},
    {"i64", 8, reduceAs<int64_t>}, {"u64", 8, reduceAs<uint64_t>},
    {"f16", 2, reduceAs<Half>},    {"f32", 4, reduceAs<float>},
    {"f64", 8, reduceAs<double>},  {"bf16", 2, reduceAs<BFloat>}};

size_t nccl::getElementSize(ncclDataType_t type) {
  return size_t(type) < std::size(kTypes) ? kTypes[type].size : 0;
}

StringRef nccl::getTypeName(ncclDataType_t type) { return kTypes[type].name; }

void nccl::reduce(ncclDataType_t type, ncclRedOp_t op, size_t count,
                  ArrayRef<const char *> inputs, char *output) {
  kTypes[type].reduce(op, count, inputs, output);
}
