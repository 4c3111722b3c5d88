//===- Call.h - What every entry point has in common ------------*- C++ -*-===//
//
// An entry point declares a `Call`, which takes the mutex, logs, and injects
// faults. It keeps the first failure, so checks can be listed and tested once:
//
//   DriverCall call(__func__);
//   std::shared_ptr<Stream> stream = getStream(call, handle);
//   call.require(flags == 0, CUDA_ERROR_INVALID_VALUE, "flags must be 0");
//   if (call.failed())
//     return call.getStatus();
//
//===----------------------------------------------------------------------===//

#ifndef FAKE_GPU_CORE_CALL_H
#define FAKE_GPU_CORE_CALL_H

#include "core/Machine.h"

#include <type_traits>

namespace fakegpu {

/// What must be set up before a call.
enum class Needs { Nothing, Init, Context };

/// The device whose context is current on this thread, or `kHost`.
int &getCurrentDevice();
/// The device whose primary context this is, or `kHost`.
int getDevice(CUcontext context);

class Call {
public:
  /// Reports `text`, unless the call has already failed. Returns `error`.
  template <typename Status>
  Status fail(Status error, const llvm::Twine &text) {
    bool isForeign = std::is_same_v<Status, CUresult> && driverFailure;
    setStatus(isForeign ? driverFailure : error, text);
    return error;
  }

  /// Fails unless `condition` holds. Returns whether all is still well.
  template <typename Status>
  bool require(bool condition, Status error, const llvm::Twine &text) {
    if (!condition)
      fail(error, text);
    return !failed();
  }

  bool failed() const { return status != 0; }
  /// Fails if earlier work has left the call's device in error.
  void checkStickyError();

  Machine &machine;
  /// The function's name, without the version that a header's macro adds.
  const llvm::StringRef name;
  int device = kHost;
  /// Whether the work that this call enqueues must never complete.
  bool stalls = false;
  std::string message;

protected:
  /// A library above the driver turns the driver's errors to `driverFailure`.
  Call(llvm::StringRef function, int driverFailure);
  void begin(Needs needs, int onDevice);

  int status = 0;

private:
  void setStatus(int error, const llvm::Twine &text);

  std::lock_guard<std::mutex> lock;
  int driverFailure;
};

template <typename Status, int DriverFailure>
class LibraryCall : public Call {
public:
  LibraryCall(const char *function, Needs needs = Needs::Context,
              int onDevice = getCurrentDevice())
      : Call(function, DriverFailure) {
    begin(needs, onDevice);
  }

  Status getStatus() const { return Status(status); }
};

using DriverCall = LibraryCall<CUresult, 0>;

/// The live objects of one kind, each belonging to a device's context.
template <typename Handle, typename Object>
class Handles {
public:
  explicit Handles(const char *kind) : kind(kind) {}

  Handle add(Call &call, std::shared_ptr<Object> object) {
    auto handle = reinterpret_cast<Handle>(call.machine.lastHandle += 16);
    entries[handle] = {std::move(object), call.device,
                       call.machine.devices[call.device].generation};
    return handle;
  }

  /// Returns null, and fails `call` with `error`, if `handle` is not live.
  template <typename Status = CUresult>
  std::shared_ptr<Object> get(Call &call, Handle handle,
                              Status error = CUDA_ERROR_INVALID_HANDLE) {
    auto found = entries.find(handle);
    bool isLive = found != entries.end() &&
                  call.machine.devices[found->second.device].generation ==
                      found->second.generation;
    call.require(isLive, error,
                 llvm::Twine("the ") + kind + " is invalid or was destroyed");
    return isLive ? found->second.object : nullptr;
  }

  /// The device of the object, or `kHost` if there is none.
  int getDevice(Handle handle) const {
    auto found = entries.find(handle);
    return found == entries.end() ? kHost : found->second.device;
  }

  void remove(Handle handle) { entries.erase(handle); }

private:
  struct Entry {
    std::shared_ptr<Object> object;
    int device;
    unsigned generation;
  };

  const char *kind;
  /// Never destroyed, since a program may clean up in its own destructors.
  std::map<Handle, Entry> &entries = *new std::map<Handle, Entry>;
};

} // namespace fakegpu

#endif // FAKE_GPU_CORE_CALL_H
