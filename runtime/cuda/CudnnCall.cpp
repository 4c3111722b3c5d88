//===- CudnnCall.cpp - Attention in the terms of cuDNN --------------------===//

#include "CudnnCall.h"
#include "../AttentionTensors.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;
using enum Attention::Tensor;
using enum Attention::Loop;
using CallLoop = CudnnCall::Loop;

/// In elements of 16 bits.
static constexpr int64_t kAlignment = CudnnShape::kAlignment / 2;
static constexpr int64_t kMostDepth = 128;

/// The tensors of the call that have a depth.
static std::vector<Attention::Tensor> getMatrices(const Attention &attention) {
  if (!attention.isGradient())
    return {Query, Key, Value, Output};
  return {Query,          Key,           Value,       Output,
          OutputGradient, QueryGradient, KeyGradient, ValueGradient};
}

static bool belongsToKeys(Attention::Tensor tensor) {
  return getLoops(tensor).rows == Keys;
}

/// Whether the call has nothing but a band, on matrices that cuDNN can read.
static bool isPlain(const Attention &attention) {
  if (getByteWidth(attention.type) != 2 || attention.cap != 0 ||
      !(attention.scale > 0) || attention.has(Bias) ||
      attention.has(QuerySegments) || attention.strides.size() > FirstMask)
    return false;
  return std::ranges::all_of(getMatrices(attention), [&](auto tensor) {
    if (!attention.has(tensor))
      return false;
    auto [rows, columns] = getLoops(tensor);
    const int64_t *strides =
        &attention.strides[tensor][attention.getBatchRank()];
    int64_t depth = attention.getSize(columns);
    return depth > 0 && depth <= kMostDepth && depth % kAlignment == 0 &&
           strides[columns] == 1 &&
           (attention.getSize(rows) == 1 ||
            (strides[rows] > 0 && strides[rows] % kAlignment == 0));
  });
}

static CallLoop getLoop(const Attention &attention, size_t index) {
  CallLoop loop{attention.sizes[index]};
  for (size_t tensor = 0; tensor < loop.strides.size(); ++tensor)
    if (attention.has(Attention::Tensor(tensor)))
      loop.strides[tensor] = attention.strides[tensor][index];
  return loop;
}

/// Keeps the real queries, and the keys that the band allows them.
static bool matchBand(const Attention &attention, int64_t device,
                      CudnnCall &call) {
  Interval queries = getRealIndices(attention, device, Queries);
  // cuDNN has its own answer for a row that allows nothing.
  if (queries.getSize() == 0 || !hasKeysForAll(attention, device, queries))
    return false;
  Interval keys = attention.getKeys(device, queries);
  call.queries = getLoop(attention, attention.getBatchRank() + Queries);
  call.keys = getLoop(attention, attention.getBatchRank() + Keys);
  call.queries.size = queries.getSize();
  call.keys.size = keys.getSize();
  call.firstQuery = queries.first;
  call.firstKey = keys.first;

  int64_t corner = attention.queries.get(device, queries.first) -
                   attention.keys.get(device, keys.first);
  if (int64_t lead = corner - attention.minDistance; lead < keys.getSize() - 1)
    call.shape.lead = lead;
  if (int64_t window = attention.maxDistance - corner + 1;
      window < queries.getSize())
    call.shape.window = window;
  return keys.getSize() > 1 &&
         (!call.shape.window || queries.getSize() <= keys.getSize());
}

/// Whether `outer` and `group` make one loop over the heads of the queries.
static bool canJoin(const CallLoop &outer, const CallLoop &group) {
  return group.size == 1 ||
         std::ranges::all_of(std::array{Query, Output, Maximum, Sum,
                                        OutputGradient, QueryGradient},
                             [&](auto tensor) {
                               return outer.strides[tensor] ==
                                      group.size * group.strides[tensor];
                             });
}

static bool matchBatch(const Attention &attention, CudnnCall &call) {
  for (size_t index = 0; index < attention.getBatchRank(); ++index) {
    CallLoop loop = getLoop(attention, index);
    if (loop.size == 1)
      continue;
    bool isGroup = loop.strides[Key] == 0;
    for (Attention::Tensor tensor : getMatrices(attention)) {
      int64_t stride = loop.strides[tensor];
      if (isGroup && belongsToKeys(tensor)
              ? stride != 0
              : stride <= 0 || stride % kAlignment != 0)
        return false;
    }
    if (loop.size == 0 || (isGroup && call.group.size > 1))
      return false;
    (isGroup ? call.group : call.slices.emplace_back()) = loop;
  }
  // The longest loops leave the fewest slices.
  std::ranges::stable_sort(call.slices, std::greater(), &CallLoop::size);
  auto take = [&](CallLoop &target, auto suits) {
    auto found = std::ranges::find_if(call.slices, suits);
    if (found == call.slices.end())
      return;
    target = *found;
    call.slices.erase(found);
  };
  take(call.heads,
       [&](const CallLoop &loop) { return canJoin(loop, call.group); });
  take(call.batch, [](const CallLoop &) { return true; });
  return true;
}

/// A bound on the workspace for each query head of a gradient, which cuDNN
/// keeps in whole blocks.
static int64_t estimateWorkspace(const Attention &attention,
                                 const CudnnCall &call) {
  auto pad = [](int64_t size) { return (size + 127) / 128 * 128; };
  int64_t queries = pad(call.queries.size), keys = pad(call.keys.size);
  return (call.shape.isAtomic ? 0 : 2 * queries * keys) +
         4 * (queries + keys) *
             (attention.getSize(Depth) + attention.getSize(ValueDepth));
}

/// Moves factors of the heads and the batch to the slices, until a slice has
/// at most `mostHeads` query heads.
static bool limitHeads(CudnnCall &call, int64_t mostHeads) {
  int64_t room = mostHeads / call.group.size;
  // This workspace is only a few times the size of the group's own tensors.
  if (room == 0 && !call.shape.isAtomic)
    return false;
  room = std::max<int64_t>(room, 1);
  for (CallLoop *loop : {&call.heads, &call.batch}) {
    int64_t kept = std::min(loop->size, room);
    while (loop->size % kept != 0)
      --kept;
    CallLoop &rest = call.slices.emplace_back(*loop);
    rest.size /= kept;
    for (int64_t &stride : rest.strides)
      stride *= kept;
    loop->size = kept;
    room /= kept;
  }
  return true;
}

static void describeSlice(const Attention &attention, CudnnCall &call) {
  CudnnShape &shape = call.shape;
  shape.type = attention.type;
  shape.batch = call.batch.size;
  shape.heads = call.heads.size * call.group.size;
  shape.keyHeads = call.heads.size;
  shape.queries = call.queries.size;
  shape.keys = call.keys.size;
  shape.depth = attention.getSize(Depth);
  shape.valueDepth = attention.getSize(ValueDepth);
  shape.scale = attention.scale;
  for (Attention::Tensor tensor : getMatrices(attention)) {
    // cuDNN wants a positive stride even for a loop of size 1.
    int64_t extent = attention.getSize(getLoops(tensor).columns);
    auto getStride = [&](const CallLoop &loop, int64_t size) {
      int64_t stride = size == 1 ? extent : loop.strides[tensor];
      extent = std::max(extent, stride * size);
      return stride;
    };
    auto &[batch, head, row] = shape.strides[tensor];
    if (belongsToKeys(tensor)) {
      row = getStride(call.keys, shape.keys);
      head = getStride(call.heads, shape.keyHeads);
    } else {
      row = getStride(call.queries, shape.queries);
      head = getStride(call.getQueryHeads(), shape.heads);
    }
    batch = getStride(call.batch, shape.batch);
  }
}

std::optional<CudnnCall> CudnnCall::match(const Attention &attention,
                                          int64_t device, bool allowsAtomics) {
  CudnnCall call;
  call.shape.isAtomic = allowsAtomics && attention.isGradient();
  if (!isPlain(attention) || !matchBand(attention, device, call) ||
      !matchBatch(attention, call))
    return std::nullopt;
  if (attention.isGradient() &&
      !limitHeads(call, CudnnShape::kMostWorkspaceBytes /
                            estimateWorkspace(attention, call)))
    return std::nullopt;
  describeSlice(attention, call);
  return call;
}

int64_t CudnnCall::getNumSlices() const {
  int64_t count = 1;
  for (const Loop &loop : slices)
    count *= loop.size;
  return count;
}

int64_t CudnnCall::getOffset(Attention::Tensor tensor, int64_t slice) const {
  int64_t offset =
      firstQuery * queries.strides[tensor] + firstKey * keys.strides[tensor];
  for (const Loop &loop : slices) {
    offset += slice % loop.size * loop.strides[tensor];
    slice /= loop.size;
  }
  return offset;
}
