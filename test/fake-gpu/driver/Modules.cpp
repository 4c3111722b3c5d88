//===- Modules.cpp - The driver's modules and kernel launches -------------===//

#include "core/Stream.h"
#include "ptx/Kernel.h"

#include "llvm/Support/FormatVariadic.h"

#include <cstdio>

using namespace llvm;
using namespace fakegpu;

namespace {
struct LoadedModule {
  ptx::Program *program;
  int device;
  std::map<const ptx::Function *, CUfunction> functions;
};

struct LoadedFunction {
  ptx::Program *program;
  const ptx::Function *entry;
  int device;
  /// Null until the first launch.
  const ptx::Kernel *kernel = nullptr;
};
} // namespace

static Handles<CUmodule, LoadedModule> modules("module");
static Handles<CUfunction, LoadedFunction> functions("function");

static void writeErrorLog(StringRef text, ArrayRef<CUjit_option> options,
                          void **values) {
  auto *log = find(options, CU_JIT_ERROR_LOG_BUFFER);
  auto *size = find(options, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  if (log == options.end() || size == options.end())
    return;
  // The size travels in the pointer itself, in both directions.
  void *&sizeValue = values[size - options.begin()];
  size_t capacity = unsigned(reinterpret_cast<uintptr_t>(sizeValue));
  std::snprintf(static_cast<char *>(values[log - options.begin()]), capacity,
                "%s", text.str().c_str());
  sizeValue = reinterpret_cast<void *>(std::min(capacity, text.size()));
}

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image,
                            unsigned numOptions, CUjit_option *options,
                            void **values) {
  DriverCall call(__func__);
  forbidDuringCapture(call);
  if (!call.require(image, CUDA_ERROR_INVALID_VALUE, "the image is null"))
    return call.getStatus();
  Expected<ptx::Program &> program = [&] {
    Unlocked unlocked;
    return ptx::Program::get(static_cast<const char *>(image));
  }();
  if (!program)
    call.fail(CUDA_ERROR_INVALID_PTX, toString(program.takeError()));
  else if (call.require(program->getModule().version <= 90,
                        CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                        "the PTX is newer than version 9.0"))
    *handle = modules.add(call, std::make_shared<LoadedModule>(
                                    LoadedModule{&*program, call.device}));
  writeErrorLog(call.message, {options, numOptions}, values);
  return call.getStatus();
}

CUresult cuModuleUnload(CUmodule handle) {
  DriverCall call(__func__);
  std::shared_ptr<LoadedModule> module = modules.get(call, handle);
  if (call.failed())
    return call.getStatus();
  for (auto [entry, function] : module->functions)
    functions.remove(function);
  modules.remove(handle);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule moduleHandle,
                             const char *name) {
  DriverCall call(__func__);
  std::shared_ptr<LoadedModule> module = modules.get(call, moduleHandle);
  if (call.failed())
    return call.getStatus();
  const ptx::Function *entry = module->program->getModule().find(name);
  if (!call.require(entry && entry->isEntry, CUDA_ERROR_NOT_FOUND,
                    Twine("the module has no kernel '") + name + "'"))
    return call.getStatus();
  CUfunction &function = module->functions[entry];
  if (!function)
    function =
        functions.add(call, std::make_shared<LoadedFunction>(LoadedFunction{
                                module->program, entry, module->device}));
  *handle = function;
  return CUDA_SUCCESS;
}

static std::shared_ptr<LoadedFunction> getFunction(Call &call,
                                                   CUfunction handle) {
  std::shared_ptr<LoadedFunction> function = functions.get(call, handle);
  if (function)
    call.require(function->device == call.device, CUDA_ERROR_INVALID_HANDLE,
                 "the function was loaded on GPU " + Twine(function->device));
  return function;
}

CUresult cuFuncLoad(CUfunction handle) {
  // A program loads every kernel and may launch few, so compiling can wait.
  DriverCall call(__func__);
  getFunction(call, handle);
  return call.getStatus();
}

static void compile(Call &call, LoadedFunction &function) {
  Expected<const ptx::Kernel &> kernel = [&] {
    Unlocked unlocked;
    return function.program->compile(*function.entry);
  }();
  if (kernel)
    function.kernel = &*kernel;
  else
    call.fail(CUDA_ERROR_INVALID_PTX, toString(kernel.takeError()));
}

static void checkShape(Call &call, StringRef what, ptx::Dim3 shape,
                       ptx::Dim3 limits) {
  for (int i = 0; i < 3; ++i)
    call.require(shape[i] >= 1 && shape[i] <= limits[i],
                 CUDA_ERROR_INVALID_VALUE,
                 formatv("{0} dimension {1} is {2}; it must be from 1 to {3}",
                         what, "xyz"[i], shape[i], limits[i]));
}

CUresult cuLaunchKernel(CUfunction handle, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned dynamicSharedBytes,
                        CUstream streamHandle, void **arguments, void **extra) {
  DriverCall call(__func__);
  std::shared_ptr<LoadedFunction> function = getFunction(call, handle);
  if (!call.failed() && !function->kernel)
    compile(call, *function);
  std::shared_ptr<Stream> stream = getOwnStream(call, streamHandle);
  if (call.failed())
    return call.getStatus();

  const ptx::Function &entry = *function->entry;
  ptx::Dim3 grid{gridX, gridY, gridZ}, block{blockX, blockY, blockZ};
  checkShape(call, "grid", grid, {INT32_MAX, 65535, 65535});
  checkShape(call, "block", block, {1024, 1024, 64});
  call.require(ptx::getVolume(block) <= entry.maxThreads,
               CUDA_ERROR_INVALID_VALUE,
               formatv("the block has {0} threads; {1} allows {2}",
                       ptx::getVolume(block), entry.name, entry.maxThreads));
  call.require(entry.requiredBlock.value_or(block) == block,
               CUDA_ERROR_INVALID_VALUE,
               "the block differs from the .reqntid of " + entry.name);
  call.require(dynamicSharedBytes == 0 && !extra, CUDA_ERROR_NOT_SUPPORTED,
               "the stand-in lacks dynamic shared memory and 'extra'");
  if (!call.require(arguments || entry.parameters.empty(),
                    CUDA_ERROR_INVALID_VALUE, "the arguments are null"))
    return call.getStatus();

  const ptx::Kernel *kernel = function->kernel;
  stream->enqueue(call, kernel->name,
                  [=, packed = kernel->packArguments(arguments)](Task &task) {
                    kernel->run(task, grid, block, packed);
                    return Step::Done;
                  });
  return call.getStatus();
}
