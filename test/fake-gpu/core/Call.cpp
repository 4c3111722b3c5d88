//===- Call.cpp - What every entry point has in common --------------------===//

#include "core/Call.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"

#include <fcntl.h>
#include <unistd.h>

using namespace llvm;
using namespace fakegpu;

namespace {
/// Picks out one call, as an environment variable's `function:N[:device]`.
class Trigger {
public:
  explicit Trigger(const char *variable) {
    StringRef text = std::getenv(variable);
    if (text.empty())
      return;
    auto [name, numbers] = text.split(':');
    auto [count, place] = numbers.split(':');
    function = getStem(name);
    if (count.getAsInteger(10, remaining) || remaining <= 0 ||
        (!place.empty() && place.getAsInteger(10, device)))
      reportFatalUsageError(Twine(variable) + " is '" + text +
                            "', not function:N[:device]");
  }

  bool fires(const Call &call) {
    return getStem(call.name) == function &&
           (device == kHost || device == call.device) && --remaining == 0;
  }

private:
  /// Drops suffixes such as `_v2` and `_64`.
  static StringRef getStem(StringRef name) { return name.split('_').first; }

  StringRef function;
  int64_t remaining = 0;
  int device = kHost;
};
} // namespace

static int openLog() {
  const char *path = std::getenv("FAKE_GPU_LOG");
  if (!path || !*path)
    return -1;
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file < 0)
    reportFatalUsageError(Twine("cannot open FAKE_GPU_LOG, ") + path);
  return file;
}

static void logCall(const Call &call) {
  static int file = openLog();
  if (file < 0)
    return;
  // One write for each line keeps the lines of several processes whole.
  std::string line = (call.name + " " + Twine(call.device) + "\n").str();
  std::ignore = write(file, line.data(), line.size());
}

int &fakegpu::getCurrentDevice() {
  static thread_local int device = kHost;
  return device;
}

int fakegpu::getDevice(CUcontext context) {
  for (auto [index, device] : enumerate(Machine::get().devices))
    if (context == reinterpret_cast<CUcontext>(&device))
      return index;
  return kHost;
}

Call::Call(StringRef function, int driverFailure)
    : machine(Machine::get()), name(function.split("_v").first),
      lock(machine.mutex), driverFailure(driverFailure) {}

void Call::begin(Needs needs, int onDevice) {
  static Trigger failure("FAKE_GPU_FAIL"), stall("FAKE_GPU_STALL");
  device = onDevice;
  logCall(*this);
  stalls = stall.fires(*this);
  require(!failure.fires(*this), CUDA_ERROR_UNKNOWN,
          "failing as FAKE_GPU_FAIL asks");
  if (needs == Needs::Nothing)
    return;
  require(machine.initialized, CUDA_ERROR_NOT_INITIALIZED,
          "cuInit has not succeeded");
  if (needs == Needs::Context &&
      require(device != kHost, CUDA_ERROR_INVALID_CONTEXT,
              "no context is current on this thread") &&
      require(machine.devices[device].numRetains > 0,
              CUDA_ERROR_CONTEXT_IS_DESTROYED,
              "the current context was released"))
    checkStickyError();
}

void Call::checkStickyError() {
  // The task at fault has already said why.
  CUresult error = machine.devices[device].stickyError;
  if (error && !failed())
    status = driverFailure ? driverFailure : error;
}

void Call::setStatus(int error, const Twine &text) {
  if (failed())
    return;
  status = error;
  message = text.str();
  report(name, device, message);
}
