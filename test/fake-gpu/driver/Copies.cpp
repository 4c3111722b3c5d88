//===- Copies.cpp - The driver's allocations and copies -------------------===//

#include "core/Stream.h"

#include <cstring>

using namespace llvm;
using namespace fakegpu;

static uint64_t getAddress(const void *pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

static void checkBuffer(Call &call, const char *role, Range range, int owner) {
  if (auto problem = call.machine.memory.diagnose(range, owner))
    call.fail(CUDA_ERROR_INVALID_VALUE, Twine(role) + ": " + *problem);
}

/// Checks the host's side of a copy, and returns whether it is page-locked.
static bool checkHostBuffer(Call &call, const char *role, Range range) {
  call.require(range.begin && !Memory::isDeviceAddress(range.begin),
               CUDA_ERROR_INVALID_VALUE, Twine(role) + " is not host memory");
  if (!call.machine.memory.find(range.begin))
    return false;
  checkBuffer(call, role, range, kHost);
  return true;
}

/// Returns the address, or 0 if `call` fails.
static uint64_t allocate(Call &call, int owner, size_t size) {
  forbidDuringCapture(call);
  if (!call.require(size > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0"))
    return 0;
  Memory &memory = call.machine.memory;
  bool fits = owner == kHost ||
              size <= call.machine.bytesPerDevice - memory.getBytesInUse(owner);
  Allocation *allocation = fits ? memory.allocate(owner, size) : nullptr;
  call.require(allocation, CUDA_ERROR_OUT_OF_MEMORY,
               "no room for " + Twine(size) + " bytes");
  return allocation ? allocation->range.begin : 0;
}

static void release(Call &call, int owner, uint64_t address) {
  synchronizeDevice(call);
  std::shared_ptr<Allocation> found = call.machine.memory.find(address);
  bool isOwn = found && found->range.begin == address && found->device == owner;
  if (address && call.require(isOwn, CUDA_ERROR_INVALID_VALUE,
                              "the pointer is not a live allocation of this "
                              "kind and context"))
    call.machine.memory.free(address);
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) {
  DriverCall call(__func__);
  if (uint64_t address = allocate(call, call.device, size))
    *pointer = address;
  return call.getStatus();
}

CUresult cuMemFree(CUdeviceptr pointer) {
  DriverCall call(__func__);
  release(call, call.device, pointer);
  return call.getStatus();
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
  DriverCall call(__func__);
  if (uint64_t address = allocate(call, kHost, size))
    *pointer = reinterpret_cast<void *>(address);
  return call.getStatus();
}

CUresult cuMemFreeHost(void *pointer) {
  DriverCall call(__func__);
  release(call, kHost, getAddress(pointer));
  return call.getStatus();
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size,
                           CUstream handle) {
  DriverCall call(__func__);
  std::shared_ptr<Stream> stream = getOwnStream(call, handle);
  if (call.failed() || size == 0)
    return call.getStatus();
  Range to{target, target + size};
  Range from{getAddress(source), getAddress(source) + size};
  checkBuffer(call, "the destination", to, call.device);
  bool isLocked = checkHostBuffer(call, "the source", from);
  if (call.failed())
    return call.getStatus();

  // Pageable memory is staged before the call returns.
  std::optional<std::string> staged;
  if (!isLocked && !stream->isCapturing())
    staged.emplace(static_cast<const char *>(source), size);
  stream->enqueue(call, call.name, [=, staged = std::move(staged)](Task &task) {
    const void *in = staged ? staged->data() : source;
    if (isLocked) {
      Machine::get().deliver(task.after);
      in = task.use(from, Read, kHost, "the source");
    }
    char *out = task.use(to, Write, task.device, "the destination");
    if (in && out)
      std::memcpy(out, in, size);
    return Step::Done;
  });
  return call.getStatus();
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size,
                           CUstream handle) {
  DriverCall call(__func__);
  std::shared_ptr<Stream> stream = getOwnStream(call, handle);
  if (call.failed() || size == 0)
    return call.getStatus();
  Range to{getAddress(target), getAddress(target) + size};
  Range from{source, source + size};
  checkBuffer(call, "the source", from, call.device);
  bool isLocked = checkHostBuffer(call, "the destination", to);
  if (call.failed())
    return call.getStatus();

  stream->enqueue(call, call.name, [=](Task &task) {
    const char *in = task.use(from, Read, task.device, "the source");
    if (in && !isLocked)
      std::memcpy(target, in, size);
    else if (in && task.use(to, Write, kHost, "the destination"))
      Machine::get().deliverLater(task, to.begin, {in, size});
    return Step::Done;
  });
  // Despite its name, a copy to pageable memory holds the host until it ends.
  if (!isLocked && !stream->isCapturing()) {
    call.machine.waitFor(stream->clock);
    call.checkStickyError();
  }
  return call.getStatus();
}

static void copyBetween(Call &call, uint64_t target, int targetDevice,
                        uint64_t source, int sourceDevice, size_t size,
                        CUstream handle) {
  std::shared_ptr<Stream> stream = getOwnStream(call, handle);
  if (call.failed() || size == 0)
    return;
  Range to{target, target + size}, from{source, source + size};
  checkBuffer(call, "the destination", to, targetDevice);
  checkBuffer(call, "the source", from, sourceDevice);
  if (!call.require(!to.overlaps(from), CUDA_ERROR_INVALID_VALUE,
                    "the source and the destination overlap"))
    return;
  stream->enqueue(call, call.name, [=](Task &task) {
    const char *in = task.use(from, Read, sourceDevice, "the source");
    char *out = task.use(to, Write, targetDevice, "the destination");
    if (in && out)
      std::memcpy(out, in, size);
    return Step::Done;
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size,
                           CUstream stream) {
  DriverCall call(__func__);
  copyBetween(call, target, call.device, source, call.device, size, stream);
  return call.getStatus();
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext targetContext,
                           CUdeviceptr source, CUcontext sourceContext,
                           size_t size, CUstream stream) {
  DriverCall call(__func__);
  int to = getDevice(targetContext), from = getDevice(sourceContext);
  call.require(to != kHost && from != kHost, CUDA_ERROR_INVALID_CONTEXT,
               "a context is invalid");
  copyBetween(call, target, to, source, from, size, stream);
  return call.getStatus();
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size,
                         CUstream handle) {
  DriverCall call(__func__);
  std::shared_ptr<Stream> stream = getOwnStream(call, handle);
  if (call.failed() || size == 0)
    return call.getStatus();
  Range to{target, target + size};
  checkBuffer(call, "the destination", to, call.device);
  if (call.failed())
    return call.getStatus();
  stream->enqueue(call, call.name, [=](Task &task) {
    if (char *out = task.use(to, Write, task.device, "the destination"))
      std::memset(out, value, size);
    return Step::Done;
  });
  return call.getStatus();
}
