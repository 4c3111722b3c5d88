//===- Ragged.cpp - Work whose sizes are data -----------------------------===//

#include "Ragged.h"

#include <algorithm>
#include <cstring>

using namespace spmd_runtime;

static std::vector<int32_t> fetchCounts(Device &device, const void *memory,
                                        int64_t size) {
  std::vector<int32_t> counts(size);
  if (memory && size != 0)
    device.fetchAll(static_cast<const char *>(memory), size * sizeof(int32_t),
                    [&](const char *bytes) {
                      std::memcpy(counts.data(), bytes, size * sizeof(int32_t));
                    });
  return counts;
}

Run spmd_runtime::getRun(const Collective &collective, const char *runs,
                         int64_t i) {
  const auto *starts = reinterpret_cast<const int32_t *>(runs),
             *ends = starts + collective.group.getSize();
  return {starts[i] * collective.getRowBytes(),
          (ends[i] - starts[i]) * collective.getRowBytes()};
}

int64_t FetchedRuns::fetch(Device &device, int64_t rank,
                           const Collective &collective, void *const *given) {
  const Ragged &ragged = collective.ragged.front();
  int64_t size = collective.group.getSize();
  auto fetchRuns = [&](const void *memory, int64_t numRows) {
    std::vector<int32_t> runs = fetchCounts(device, memory, 2 * size);
    for (int64_t i = 0; i < size; ++i)
      if (runs[i] < 0 || runs[i] > runs[size + i] || runs[size + i] > numRows)
        throw Failure("the run of member " + std::to_string(i) +
                      " is from row " + std::to_string(runs[i]) +
                      " up to row " + std::to_string(runs[size + i]) +
                      ", in a tensor of " + std::to_string(numRows));
    return runs;
  };
  sends = fetchRuns(given[2], ragged.sourceRows);
  receives = fetchRuns(given[3], ragged.targetRows);
  buffers = {given[0], given[1], sends.data(), receives.data()};
  int64_t self = ragged.members.getCoordinate(rank), rows = 0;
  if (sends[size + self] - sends[self] !=
      receives[size + self] - receives[self])
    throw Failure("it sends itself another number of rows than it receives");
  for (int64_t i = 0; i < size; ++i)
    rows += i == self ? 0 : sends[size + i] - sends[i];
  return rows * collective.getRowBytes();
}

int64_t spmd_runtime::multiplyGroups(Device &device, const Product &product,
                                     void *const *tensors) {
  const Loop &batch = product.batch.at(0), &groups = product.batch.at(1);
  std::vector<int32_t> sizes = fetchCounts(device, tensors[3],
                                           batch.size * groups.size),
                       starts = fetchCounts(device, tensors[4], batch.size);
  bool sumsRows = groups.result != 0;
  const Loop &all = sumsRows ? product.k : product.m;
  Product part = product;
  part.batch.clear();
  int64_t inWidth = getByteWidth(product.inputType),
          outWidth = getByteWidth(product.resultType), flops = 0;
  for (int64_t i = 0; i < batch.size; ++i) {
    auto *result =
        static_cast<char *>(tensors[0]) + i * batch.result * outWidth;
    auto clear = [&](int64_t first, int64_t count) {
      if (count != 0)
        device.clear(result + first * outWidth, count * outWidth);
    };
    int64_t row = std::clamp<int64_t>(starts[i], 0, all.size);
    clear(0, row * all.result);
    for (int64_t group = 0; group < groups.size; ++group) {
      int64_t size = std::clamp<int64_t>(sizes[i * groups.size + group], 0,
                                         all.size - row);
      (sumsRows ? part.k : part.m).size = size;
      auto locate = [&](int tensor, int64_t Loop::*stride) {
        return static_cast<const char *>(tensors[tensor]) +
               (i * (batch.*stride) + group * (groups.*stride) +
                row * (all.*stride)) *
                   inWidth;
      };
      if (size == 0)
        clear(group * groups.result, groups.result);
      else
        device.multiply(part, locate(1, &Loop::lhs), locate(2, &Loop::rhs),
                        result + (group * groups.result + row * all.result) *
                                     outWidth,
                        /*epilogue=*/{});
      flops += part.getFlops();
      row += size;
    }
    clear(row * all.result, (all.size - row) * all.result);
  }
  return flops;
}
