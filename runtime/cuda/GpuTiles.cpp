//===- GpuTiles.cpp - Tiles of attention on a GPU -------------------------===//

#include "GpuTiles.h"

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

void GpuTiles::run(const Multiplication &multiplication) {
  const auto &[result, lhs, rhs, accumulates, needsFullPrecision] =
      multiplication;
  Product product{lhs.type,
                  result.type,
                  {result.rows, lhs.rowStride, 0, result.rowStride},
                  {result.columns, 0, rhs.columnStride, result.columnStride},
                  {lhs.columns, lhs.columnStride, rhs.rowStride}};
  if (result.batch > 1)
    product.batch = {
        {result.batch, lhs.batchStride, rhs.batchStride, result.batchStride}};
  product.accumulates = accumulates;
  product.needsFullPrecision = needsFullPrecision;
  device.multiply(product, lhs.data, rhs.data, result.data, /*epilogue=*/{});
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

void GpuTiles::run(const LogSum &logSum) {
  launch(gpu.tileKernels.logSum, countElements(logSum.target), &logSum);
}
