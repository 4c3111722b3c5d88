//===- Devices.cpp - The driver's devices, contexts and errors ------------===//

#include "core/Call.h"

#include <cstdio>

using namespace llvm;
using namespace fakegpu;

namespace {
struct ErrorText {
  CUresult error;
  const char *name, *description;
};

/// A call that names its device, and so needs no context.
struct DeviceCall : DriverCall {
  DeviceCall(const char *function, CUdevice device)
      : DriverCall(function, Needs::Init, device) {
    require(size_t(device) < machine.devices.size(), CUDA_ERROR_INVALID_DEVICE,
            "there is no such GPU");
  }
};
} // namespace

#define ERROR(NAME, DESCRIPTION)                                               \
  {CUDA_ERROR_##NAME, "CUDA_ERROR_" #NAME, DESCRIPTION}
constexpr ErrorText kErrorTexts[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is too new for this driver"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "the operation is not allowed in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted in a capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error ended the capture"),
    ERROR(STREAM_CAPTURE_MERGE, "operation would merge two captures"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "capture began in another stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    ERROR(STREAM_CAPTURE_ISOLATION, "dependency on uncaptured work"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "capture began in another thread"),
    ERROR(CAPTURED_EVENT, "event was last recorded in a capturing stream"),
    ERROR(UNKNOWN, "unknown error"),
};
#undef ERROR

static CUresult describe(CUresult error, const char *ErrorText::*field,
                         const char **text) {
  *text = nullptr;
  for (const ErrorText &entry : kErrorTexts)
    if (entry.error == error)
      *text = entry.*field;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **text) {
  return describe(error, &ErrorText::name, text);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return describe(error, &ErrorText::description, text);
}

CUresult cuInit(unsigned flags) {
  DriverCall call(__func__, Needs::Nothing);
  if (!call.require(flags == 0, CUDA_ERROR_INVALID_VALUE, "flags must be 0"))
    return call.getStatus();
  call.machine.initialized = !call.machine.devices.empty();
  return call.machine.initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
  DriverCall call(__func__, Needs::Nothing);
  *version = getSetting("FAKE_GPU_DRIVER_VERSION", CUDA_VERSION);
  return call.getStatus();
}

CUresult cuDeviceGetCount(int *count) {
  DriverCall call(__func__, Needs::Init);
  if (!call.failed())
    *count = call.machine.devices.size();
  return call.getStatus();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  DeviceCall call(__func__, ordinal);
  if (!call.failed())
    *device = ordinal;
  return call.getStatus();
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  DeviceCall call(__func__, device);
  if (!call.failed())
    std::snprintf(name, size, "Fake GPU");
  return call.getStatus();
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  DeviceCall call(__func__, device);
  if (!call.failed())
    *bytes = call.machine.bytesPerDevice;
  return call.getStatus();
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
  DeviceCall call(__func__, device);
  if (!call.failed())
    std::snprintf(id, size, "0000:%02X:00.0", device + 1);
  return call.getStatus();
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  // Those of an H100.
  constexpr std::pair<CUdevice_attribute, int> attributes[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
  };
  DeviceCall call(__func__, device);
  if (call.failed())
    return call.getStatus();
  for (auto [known, knownValue] : attributes) {
    if (known == attribute) {
      *value = knownValue;
      return CUDA_SUCCESS;
    }
  }
  return call.fail(CUDA_ERROR_NOT_SUPPORTED,
                   "the stand-in lacks attribute " + Twine(int(attribute)));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  DeviceCall call(__func__, device);
  if (call.failed())
    return call.getStatus();
  ++call.machine.devices[device].numRetains;
  *context = reinterpret_cast<CUcontext>(&call.machine.devices[device]);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  DeviceCall call(__func__, device);
  if (call.failed())
    return call.getStatus();
  Device &state = call.machine.devices[device];
  if (call.require(state.numRetains > 0, CUDA_ERROR_INVALID_CONTEXT,
                   "the context is not retained") &&
      --state.numRetains == 0) {
    ++state.generation;
    call.machine.memory.freeAll(device);
  }
  return call.getStatus();
}

CUresult cuCtxSetCurrent(CUcontext context) {
  int device = getDevice(context);
  DriverCall call(__func__, Needs::Init, device);
  if (call.require(!context || device != kHost, CUDA_ERROR_INVALID_CONTEXT,
                   "the context is invalid"))
    getCurrentDevice() = device;
  return call.getStatus();
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  DriverCall call(__func__, Needs::Init);
  *context =
      call.device == kHost
          ? nullptr
          : reinterpret_cast<CUcontext>(&call.machine.devices[call.device]);
  return call.getStatus();
}

/// The devices of the contexts under the current one.
static thread_local std::vector<int> pushedDevices;

CUresult cuCtxPushCurrent(CUcontext context) {
  DriverCall call(__func__, Needs::Init, getDevice(context));
  if (call.require(call.device != kHost, CUDA_ERROR_INVALID_CONTEXT,
                   "the context is invalid"))
    pushedDevices.push_back(std::exchange(getCurrentDevice(), call.device));
  return call.getStatus();
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  DriverCall call(__func__, Needs::Init);
  if (!call.require(!pushedDevices.empty(), CUDA_ERROR_INVALID_CONTEXT,
                    "no context was pushed"))
    return call.getStatus();
  *context = reinterpret_cast<CUcontext>(&call.machine.devices[call.device]);
  getCurrentDevice() = pushedDevices.back();
  pushedDevices.pop_back();
  return CUDA_SUCCESS;
}
