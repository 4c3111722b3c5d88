//===- GpuTiles.cpp - Tiles of attention on a GPU -------------------------===//

#include "GpuTiles.h"
#include "KernelArguments.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

static int64_t countElements(const Tile &tile) {
  return tile.batch * tile.rows * tile.columns;
}

void GpuTiles::launch(CUfunction kernel, int64_t numThreads,
                      const void *operation) {
  ++numLaunches;
  Gpu::launchHelper(stream, kernel, numThreads, operation);
}

void GpuTiles::run(const Update &update) {
  launch(gpu.tileKernels.update, UpdateShape(update).numThreads, &update);
}

void GpuTiles::run(const Restriction &restriction) {
  launch(gpu.tileKernels.restriction, countElements(restriction.allowed),
         &restriction);
}

void GpuTiles::run(const SoftmaxStep &step) {
  launch(gpu.tileKernels.softmax, countElements(step.sum) * kWarpSize, &step);
}

void GpuTiles::run(const GradientStep &step) {
  launch(gpu.tileKernels.gradient, countElements(step.weights), &step);
}
