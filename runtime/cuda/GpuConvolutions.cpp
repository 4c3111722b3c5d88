//===- GpuConvolutions.cpp - A rank's convolutions on a GPU ---------------===//
//
// cuDNN wants each tensor dense and aligned, and all three with their channels
// either first or last. One that is not, as a filter from JAX never is, goes
// through scratch memory.
//
//===----------------------------------------------------------------------===//

#include "GpuConvolutions.h"
#include "../Alignment.h"
#include "Cublas.h"

#include <numeric>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;
using Staging = GpuConvolutions::Staging;
using CudnnPlan = GpuConvolutions::CudnnPlan;
using enum CudnnConvolution::Role;

static int64_t align(int64_t bytes) { return roundUp(bytes, 256); }

/// The dimensions of a `Staging` for cuDNN. The groups join the channels of an
/// image, and the first dimension of a filter.
enum Dim { Outer, Group, Channel, Height, Width };

static void chooseLayout(CudnnPlan &plan, int role, bool hasChannelsLast) {
  Staging &tensor = plan.tensors[role];
  std::array order = hasChannelsLast
                         ? std::array{Outer, Height, Width, Group, Channel}
                         : std::array{Outer, Group, Channel, Height, Width};
  if (role == Filter)
    std::rotate(order.begin(), std::ranges::find(order, Group),
                std::ranges::find(order, Group) + 1);
  tensor.wanted.resize(order.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;)
    tensor.wanted[order[i]] =
        std::exchange(stride, stride * tensor.sizes[order[i]]);
  const Ints &sizes = tensor.sizes, &strides = tensor.wanted;
  plan.shape.sizes[role] = {sizes[Outer], sizes[Channel], sizes[Height],
                            sizes[Width]};
  plan.shape.sizes[role][role == Filter ? 0 : 1] *= sizes[Group];
  plan.shape.strides[role] = {strides[Outer], strides[Channel], strides[Height],
                              strides[Width]};
}

static std::optional<CudnnPlan> describeForCudnn(const Product &product,
                                                 bool allowsTf32) {
  using enum ElementType;
  if (product.convolution.empty() || product.accumulates ||
      product.getFlops() == 0 || product.inputType != product.resultType ||
      product.inputType < F16 || product.inputType > F32 ||
      product.convolution[0].windows.size() > 2)
    return std::nullopt;
  auto [groups, images, inputs, outputs, windows] = product.convolution[0];
  windows.insert(windows.begin(), 2 - windows.size(), {});
  bool isGradient = windows[0].offsets.size * windows[1].offsets.size >
                    windows[0].positions.size * windows[1].positions.size;
  Stride strides[] = {&Loop::lhs, &Loop::rhs, &Loop::result};
  if (isGradient) {
    std::swap(images, inputs);
    std::swap(strides[Filter], strides[Output]);
    for (auto &[positions, offsets] : windows)
      std::swap(positions, offsets);
  }

  CudnnPlan plan{{product.inputType, isGradient,
                  allowsTf32 && !product.needsFullPrecision}};
  auto add = [&](int role, std::initializer_list<Loop> loops) {
    for (const Loop &loop : loops) {
      plan.tensors[role].sizes.push_back(loop.size);
      plan.tensors[role].given.push_back(loop.*strides[role]);
    }
  };
  add(Image, {images, groups, inputs});
  add(Filter,
      {outputs, groups, inputs, windows[0].offsets, windows[1].offsets});
  add(Output,
      {images, groups, outputs, windows[0].positions, windows[1].positions});
  for (size_t i = 0; auto [positions, offsets] : windows) {
    auto getStride = [](Loop loop) { return loop.size > 1 ? loop.lhs : 0; };
    if (getStride(positions) < 0 || getStride(offsets) < 0)
      return std::nullopt;
    int64_t pitch = std::max<int64_t>(
        std::gcd(getStride(positions), getStride(offsets)), 1);
    int64_t step = std::max<int64_t>(getStride(positions) / pitch, 1),
            dilation = std::max<int64_t>(getStride(offsets) / pitch, 1);
    if ((positions.size > 1 && positions.lhs == 0) ||
        (offsets.size > 1 && offsets.lhs == 0))
      return std::nullopt;
    add(Image,
        {{(positions.size - 1) * step + (offsets.size - 1) * dilation + 1,
          pitch}});
    plan.shape.steps[i] = step;
    plan.shape.dilations[i++] = dilation;
  }
  bool hasChannelsLast =
      inputs.size == 1 ? outputs.*strides[Output] == 1 : inputs.lhs == 1;
  for (int role : {Image, Filter, Output}) {
    chooseLayout(plan, role, hasChannelsLast);
    plan.tensors[role].offset = plan.workspaceOffset;
    plan.workspaceOffset += align(getProduct(plan.tensors[role].sizes) *
                                  getByteWidth(product.inputType));
  }
  return plan;
}

namespace {
/// The scratch memory holds the right operand, then a piece of the left one,
/// and then that piece of the result. Depth is innermost in the first two.
struct Unfolding {
  explicit Unfolding(const Product &product) : loops(product) {
    constexpr int64_t kLeastBytes = 64 << 20;
    int64_t depthBytes = loops.depth.getSize() * getByteWidth(loops.inputType),
            rowBytes = loops.columns.getSize() * getByteWidth(loops.resultType);
    leftOffset = align(loops.columns.getSize() * depthBytes);
    numRows = std::min(std::max(kLeastBytes, leftOffset) /
                               std::max<int64_t>(depthBytes + rowBytes, 1) +
                           1,
                       loops.rows.getSize());
    resultOffset = leftOffset + align(numRows * depthBytes);
    bytes = resultOffset + numRows * rowBytes;
  }

  Contraction loops;
  int64_t numRows, leftOffset, resultOffset, bytes;
};
} // namespace

bool GpuConvolutions::isNeededFor(const Product &product) {
  return product.isConvolution &&
         (!product.sums.empty() || !product.convolution.empty() ||
          !Cublas::canMultiply(product));
}

GpuConvolutions::GpuConvolutions(const Manifest &manifest, Device &owner,
                                 const Gpu &gpu, CUstream stream,
                                 const std::string &searchPath, bool allowsTf32)
    : owner(owner), gpu(gpu), stream(stream),
      cudnn(Cudnn::create(stream, searchPath)) {
  int64_t bytes = 0;
  for (const Product &product : manifest.products) {
    if (!isNeededFor(product))
      continue;
    std::optional<CudnnPlan> plan = describeForCudnn(product, allowsTf32);
    if (std::optional<int64_t> workspace =
            plan && cudnn ? cudnn->compile(plan->shape) : std::nullopt) {
      bytes = std::max(bytes, plan->workspaceOffset + *workspace);
      plans.emplace(&product, std::move(*plan));
    } else {
      bytes = std::max(bytes, Unfolding(product).bytes);
    }
  }
  scratch = owner.allocate(bytes);
}

void GpuConvolutions::copy(const Ints &sizes, int64_t width, const void *source,
                           Placement from, void *target, Placement to,
                           Range range) const {
  char *buffers[] = {static_cast<char *>(const_cast<void *>(source)),
                     static_cast<char *>(target)};
  gpu.copy(stream,
           {sizes, width, {0}, std::move(from), {1}, std::move(to), range},
           {buffers});
}

void GpuConvolutions::runByCudnn(const CudnnPlan &plan,
                                 CudnnConvolution::Pointers given) {
  int written = plan.shape.isFilterGradient ? Filter : Output;
  std::swap(given[written], given[Output]);
  CudnnConvolution::Pointers used = given;
  auto stage = [&](int role) {
    const auto &[sizes, own, wanted, offset] = plan.tensors[role];
    int64_t width = getByteWidth(plan.shape.type);
    Range all{0, getProduct(sizes)};
    if (role == written)
      copy(sizes, width, used[role], {0, wanted}, given[role], {0, own}, all);
    else
      copy(sizes, width, given[role], {0, own}, used[role], {0, wanted}, all);
  };
  for (int role : {Image, Filter, Output}) {
    const Staging &tensor = plan.tensors[role];
    bool suits = toDevice(given[role]) % CudnnShape::kAlignment == 0;
    for (size_t dim = 0; dim < tensor.sizes.size(); ++dim)
      suits &=
          tensor.sizes[dim] == 1 || tensor.given[dim] == tensor.wanted[dim];
    if (suits)
      continue;
    used[role] = scratch + tensor.offset;
    if (role != written)
      stage(role);
  }
  cudnn->run(plan.shape, used, scratch + plan.workspaceOffset);
  if (used[written] != given[written])
    stage(written);
}

void GpuConvolutions::runUnfolded(const Product &product, const void *lhs,
                                  const void *rhs, void *result) {
  auto [loops, numRows, leftOffset, resultOffset, bytes] = Unfolding(product);
  int64_t numColumns = loops.columns.getSize(), depth = loops.depth.getSize();
  for (int64_t point = 0; point < loops.batch.getSize(); ++point) {
    // Copies some `rows` of a matrix of two nests to or from dense memory.
    auto move = [&](const LoopNest &outer, const LoopNest &inner, Stride stride,
                    Interval rows, const void *tensor, char *dense,
                    bool writesTensor) {
      Ints sizes;
      Placement own{loops.batch.getOffset(point, stride)};
      for (const LoopNest *nest : {&outer, &inner}) {
        for (const Loop &loop : nest->getLoops()) {
          sizes.push_back(loop.size);
          own.strides.push_back(loop.*stride);
        }
      }
      Range range{rows.first * inner.getSize(),
                  rows.getSize() * inner.getSize()};
      Placement packed{-range.first, getRowMajorStrides(sizes)};
      int64_t width = getByteWidth(stride == &Loop::result ? loops.resultType
                                                           : loops.inputType);
      if (writesTensor)
        copy(sizes, width, dense, packed, const_cast<void *>(tensor), own,
             range);
      else
        copy(sizes, width, tensor, own, dense, packed, range);
    };
    move(loops.columns, loops.depth, &Loop::rhs, loops.columns.getInterval(),
         rhs, scratch, /*writesTensor=*/false);
    for (int64_t first = 0; first < loops.rows.getSize(); first += numRows) {
      Interval rows{first, std::min(first + numRows, loops.rows.getSize())};
      auto moveResult = [&](bool writesTensor) {
        move(loops.rows, loops.columns, &Loop::result, rows, result,
             scratch + resultOffset, writesTensor);
      };
      move(loops.rows, loops.depth, &Loop::lhs, rows, lhs, scratch + leftOffset,
           /*writesTensor=*/false);
      if (product.accumulates)
        moveResult(/*writesTensor=*/false);
      owner.multiply({.inputType = product.inputType,
                      .resultType = product.resultType,
                      .m = {rows.getSize(), depth, 0, numColumns},
                      .n = {numColumns, 0, depth, 1},
                      .k = {depth, 1, 1, 0},
                      .accumulates = product.accumulates,
                      .needsFullPrecision = product.needsFullPrecision},
                     scratch + leftOffset, scratch, scratch + resultOffset,
                     /*epilogue=*/{});
      moveResult(/*writesTensor=*/true);
    }
  }
}

void GpuConvolutions::convolve(const Product &product, const void *lhs,
                               const void *rhs, void *result) {
  if (auto plan = plans.find(&product); plan != plans.end())
    runByCudnn(plan->second,
               {const_cast<void *>(lhs), const_cast<void *>(rhs), result});
  else
    runUnfolded(product, lhs, rhs, result);
}
