//===- Gpu.cpp - One GPU, and the kernels loaded on it --------------------===//

#include "Gpu.h"
#include "../Alignment.h"
#include "../Health.h"
#include "KernelArguments.h"

#include <bit>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

/// Kernels.cpp and TileKernels.cpp, compiled.
static constexpr const char *kHelperPtx =
#include "Kernels.ptx.inc"
    ;
static constexpr const char *kTilePtx =
#include "TileKernels.ptx.inc"
    ;

Gpu::Gpu(int ordinal) : ordinal(ordinal) {
  CALL_DRIVER(cuDeviceGet, &device, ordinal);
  int major = 0;
  CALL_DRIVER(cuDeviceGetAttribute, &major,
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  if (major < 8)
    throw Failure("GPU " + std::to_string(ordinal) +
                  " has compute capability " + std::to_string(major) +
                  ", and the kernels need 8 or more");
  CALL_DRIVER(cuDeviceTotalMem, &totalBytes, device);
  CALL_DRIVER(cuDevicePrimaryCtxRetain, &context, device);
}

Gpu::~Gpu() {
  if (isStuck)
    return;
  for (Scope scope(*this); CUmodule module : modules)
    DRIVER(cuModuleUnload)(module);
  DRIVER(cuDevicePrimaryCtxRelease)(device);
}

CUmodule Gpu::loadModule(const char *ptx) {
  char log[1024] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER,
                            CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, reinterpret_cast<void *>(sizeof(log) - 1)};
  CUmodule module;
  try {
    CALL_DRIVER(cuModuleLoadDataEx, &module, ptx, 2, options, values);
  } catch (const Failure &error) {
    throw Failure(error.what() + std::string(*log ? ": " : "") + log);
  }
  return modules.emplace_back(module);
}

static CUfunction loadKernel(CUmodule module, const std::string &name) {
  CUfunction kernel;
  CALL_DRIVER(cuModuleGetFunction, &kernel, module, name.c_str());
  CALL_DRIVER(cuFuncLoad, kernel);
  return kernel;
}

void Gpu::load(const char *ptx, const Manifest &manifest) {
  std::lock_guard lock(loading);
  if (!modules.empty())
    return;
  CUmodule helpers = loadModule(kHelperPtx);
  copyKernel = loadKernel(helpers, "spmdCopyKernel");
  foldKernel = loadKernel(helpers, "spmdFoldKernel");
  productKernel = loadKernel(helpers, "spmdProductKernel");
  if (!manifest.attentions.empty()) {
    CUmodule tiles = loadModule(kTilePtx);
    tileKernels = {loadKernel(tiles, "spmdUpdateKernel"),
                   loadKernel(tiles, "spmdRestrictionKernel"),
                   loadKernel(tiles, "spmdSoftmaxKernel"),
                   loadKernel(tiles, "spmdGradientKernel"),
                   loadKernel(tiles, "spmdLogSumKernel")};
  }
  CUmodule program = manifest.numKernels ? loadModule(ptx) : nullptr;
  for (int64_t i = 0; i < manifest.numKernels; ++i)
    kernels.push_back(loadKernel(program, kKernelPrefix + std::to_string(i)));
}

void Gpu::launch(CUstream stream, int64_t kernel, int64_t blocks,
                 int64_t threads, std::span<int64_t> parameters) const {
  thread_local std::vector<void *> pointers;
  pointers.clear();
  for (int64_t &parameter : parameters)
    pointers.push_back(&parameter);
  CALL_DRIVER(cuLaunchKernel, kernels[kernel], blocks, 1, 1, threads, 1, 1, 0,
              stream, pointers.data(), nullptr);
}

void Gpu::launchHelper(CUstream stream, CUfunction kernel, int64_t numThreads,
                       const void *parameter) {
  constexpr int64_t kThreads = 256, kMostBlocks = 1 << 16;
  void *pointer = const_cast<void *>(parameter);
  int64_t blocks = divideUp(numThreads, kThreads);
  if (blocks > 0)
    CALL_DRIVER(cuLaunchKernel, kernel, std::min(blocks, kMostBlocks), 1, 1,
                kThreads, 1, 1, 0, stream, &pointer, nullptr);
}

/// Puts a loop around `nest`, or joins it to the outermost one.
template <int N>
static void wrap(Nest<N> &nest, int64_t size, const int64_t (&strides)[N]) {
  bool joins = nest.depth > 0;
  for (int i = 0; i < N && joins; ++i)
    joins = strides[i] ==
            nest.strides[nest.depth - 1][i] * nest.sizes[nest.depth - 1];
  if (size == 1)
    return;
  if (joins) {
    nest.sizes[nest.depth - 1] *= size;
    return;
  }
  if (nest.depth == kMaxLoops)
    throw Failure("a tensor has too many dimensions for the GPU");
  std::copy_n(strides, N, nest.strides[nest.depth]);
  nest.sizes[nest.depth++] = size;
}

void Gpu::copy(CUstream stream, const Copy &copy, const Memory &memory) const {
  int64_t width = copy.width;
  CopyArguments arguments{memory[copy.source] + copy.from.offset * width,
                          memory[copy.target] + copy.to.offset * width, width,
                          copy.range.first, copy.range.count};
  Nest<2> &nest = arguments.nest;
  for (size_t dim = copy.sizes.size(); dim-- > 0;)
    wrap(nest, copy.sizes[dim],
         {copy.from.strides[dim] * width, copy.to.strides[dim] * width});

  // Dense runs move in the widest unit that everything is aligned to.
  if (nest.strides[0][0] == width && nest.strides[0][1] == width) {
    uint64_t bits = 16 | toDevice(arguments.source) |
                    toDevice(arguments.target) | nest.sizes[0] * width |
                    arguments.first * width | arguments.count * width;
    for (int64_t loop = 1; loop < nest.depth; ++loop)
      bits |= nest.strides[loop][0] | nest.strides[loop][1];
    arguments.unit = nest.strides[0][0] = nest.strides[0][1] =
        1 << std::countr_zero(bits);
    for (int64_t *count : {nest.sizes, &arguments.first, &arguments.count})
      *count /= arguments.unit / width;
  }
  launchHelper(stream, copyKernel, arguments.count, &arguments);
}

void Gpu::fold(CUstream stream, const Fold &fold, const Memory &memory) const {
  FoldArguments arguments{
      fold.type,        fold.combiner,       memory[fold.terms],
      memory[fold.own], memory[fold.target], fold.pitch,
      fold.numTerms,    fold.self,           fold.count};
  launchHelper(stream, foldKernel, arguments.count, &arguments);
}

void Gpu::multiply(CUstream stream, const Product &product, const void *lhs,
                   const void *rhs, void *result) const {
  ProductArguments arguments{product.inputType,
                             product.resultType,
                             lhs,
                             rhs,
                             result,
                             /*count=*/1,
                             product.k.size,
                             product.k.lhs,
                             product.k.rhs,
                             product.accumulates};
  auto add = [&](const Loop &loop) {
    wrap(arguments.nest, loop.size, {loop.lhs, loop.rhs, loop.result});
    arguments.count *= loop.size;
  };
  bool isRowMajor = product.n.result <= product.m.result;
  add(isRowMajor ? product.n : product.m);
  add(isRowMajor ? product.m : product.n);
  std::ranges::for_each(product.batch, add);
  launchHelper(stream, productKernel, arguments.count, &arguments);
}
