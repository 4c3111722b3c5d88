//===- GpuAttention.cpp - A rank's calls of attention on a GPU ------------===//
//
// For cuDNN, the scratch memory holds a slice's maxima, then its sums, then any
// sums of atomic additions, and then the workspace.
//
//===----------------------------------------------------------------------===//

#include "GpuAttention.h"
#include "../Alignment.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;
using enum Attention::Tensor;

/// Of the maxima, or of the sums.
static int64_t getStatisticBytes(const CudnnShape &shape) {
  constexpr int64_t kAlignment = 256;
  int64_t bytes = shape.batch * shape.heads * shape.queries * sizeof(float);
  return roundUp(bytes, kAlignment);
}

static int64_t getWorkspaceOffset(const CudnnShape &shape) {
  return (2 + shape.isAtomic * shape.depth) * getStatisticBytes(shape);
}

GpuAttention::GpuAttention(const Manifest &manifest, int64_t device,
                           Device &owner, const Gpu &gpu, CUstream stream,
                           const std::string &searchPath)
    : manifest(manifest), device(device), owner(owner), gpu(gpu),
      stream(stream) {
  bool isDeterministic = std::getenv("SPMD_DETERMINISTIC");
  for (const Attention &attention : manifest.attentions)
    plans.push_back(
        {CudnnCall::match(attention, device,
                          attention.isUnique && !isDeterministic),
         Tiling::plan(attention, device, GpuTiles::kLimits, /*numWorkers=*/1)});
  if (std::ranges::any_of(
          plans, [](const Plan &plan) { return plan.fused.has_value(); }))
    cudnn = Cudnn::create(stream, searchPath);

  int64_t bytes = 0;
  for (auto &[fused, passes] : plans) {
    for (const Tiling &pass : passes)
      bytes = std::max(bytes, pass.scratchBytes);
    if (auto workspace =
            fused && cudnn ? cudnn->compile(fused->shape) : std::nullopt)
      bytes = std::max(bytes, getWorkspaceOffset(fused->shape) + *workspace);
    else
      fused.reset();
  }
  scratch = owner.allocate(bytes);
}

void GpuAttention::runSlice(const CudnnCall &call, int64_t slice,
                            void *const *tensors, GpuTiles &tiles) {
  const CudnnShape &shape = call.shape;
  auto locate = [&](Attention::Tensor tensor, ElementType type) {
    return static_cast<char *>(tensors[tensor]) +
           call.getOffset(tensor, slice) * getByteWidth(type);
  };
  Cudnn::Pointers pointers = {};
  for (const auto &[tensor, strides] : shape.strides)
    pointers[tensor] = locate(tensor, shape.type);
  pointers[Maximum] = scratch;
  pointers[Sum] = scratch + getStatisticBytes(shape);
  pointers[Cudnn::kAtomicSums] = scratch + 2 * getStatisticBytes(shape);

  // A statistic as cuDNN has it, and as the program has it.
  auto getDense = [&](Attention::Tensor tensor) {
    return Tile{static_cast<char *>(pointers[tensor]),
                ElementType::F32,
                shape.batch,
                shape.heads,
                shape.queries,
                shape.heads * shape.queries,
                shape.queries,
                1};
  };
  auto getGiven = [&](Attention::Tensor tensor) {
    Tile tile = getDense(tensor);
    tile.data = locate(tensor, tile.type);
    tile.batchStride = call.batch.strides[tensor];
    tile.rowStride = call.getQueryHeads().strides[tensor];
    tile.columnStride = call.queries.strides[tensor];
    return tile;
  };
  if (shape.isGradient())
    tiles.run(LogSum{getDense(Maximum), getGiven(Maximum), getGiven(Sum)});
  cudnn->run(shape, pointers, scratch + getWorkspaceOffset(shape));
  for (Attention::Tensor tensor : {Maximum, Sum})
    if (!shape.isGradient() && tensors[tensor])
      tiles.run(Update{getGiven(tensor), getDense(tensor)});
}

static bool isAligned(const CudnnShape &shape, void *const *tensors) {
  return std::ranges::all_of(shape.strides, [&](const auto &entry) {
    return toDevice(tensors[entry.first]) % CudnnShape::kAlignment == 0;
  });
}

int64_t GpuAttention::attend(int64_t number, void *const *tensors) {
  const auto &[fused, passes] = plans[number];
  prepareResults(manifest.attentions[number], device, tensors, owner);
  GpuTiles tiles(owner, gpu, stream);
  if (fused && isAligned(fused->shape, tensors)) {
    for (int64_t slice = 0; slice < fused->getNumSlices(); ++slice)
      runSlice(*fused, slice, tensors, tiles);
    return fused->getNumSlices() + tiles.getNumLaunches();
  }
  for (const Tiling &pass : passes)
    for (int64_t task = 0, end = pass.getNumTasks(); task < end; ++task)
      attendInTiles(pass, task, tensors, scratch, tiles);
  return tiles.getNumLaunches();
}
