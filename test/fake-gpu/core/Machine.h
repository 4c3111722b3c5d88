//===- Machine.h - The GPUs and their queues of work ------------*- C++ -*-===//
//
// Calls put tasks on queues, and one thread runs each task once everything in
// its clock is complete. The same clocks show when two uses of a byte are
// unordered, so a race is reported whichever way it happened to fall.
//
// One mutex guards the state of all the libraries.
//
//===----------------------------------------------------------------------===//

#ifndef FAKE_GPU_CORE_MACHINE_H
#define FAKE_GPU_CORE_MACHINE_H

#include "core/Clock.h"
#include "core/Memory.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/Twine.h"

#include <cuda.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>

namespace fakegpu {

/// Writes a line about the call or task `name` to standard error.
void report(llvm::StringRef name, int device, const llvm::Twine &message);

/// The number in the environment variable `name`, or else `value`.
uint64_t getSetting(const char *name, uint64_t value);

class Task;

/// Work that is not `Done` is tried again, at once if it `Moved`.
enum class Step { Done, Moved, Blocked };
/// Each replay of a graph runs a copy, so captures may hold its progress.
using Work = std::function<Step(Task &)>;

class Task {
public:
  Task(llvm::StringRef name, Work work, Clock after, int device, unsigned queue,
       uint64_t tick)
      : name(name), work(std::move(work)), after(std::move(after)),
        device(device), queue(queue), tick(tick) {}

  /// Returns the allocation of `owner` that holds `range`. If there is none,
  /// faults, blaming `user`, and returns null.
  Allocation *locate(Range range, int owner, const llvm::Twine &user);
  /// Like `locate`, but notes the use and returns the bytes.
  char *use(Range range, Use use, int owner, const llvm::Twine &user);
  /// Reports `message` and leaves the device in a lasting state of error.
  void fault(CUresult error, const llvm::Twine &message);

  /// Outlives the task.
  const llvm::StringRef name;
  Work work;
  const Clock after;
  const int device;
  const unsigned queue;
  const uint64_t tick;

private:
  friend class Machine;
  std::map<std::shared_ptr<Allocation>, Visit> visits;
};

struct Queue {
  unsigned id;
  int device;
  uint64_t numIssued = 0;
  std::deque<Task> tasks;
};

/// A GPU together with its primary context.
struct Device {
  unsigned numRetains = 0;
  /// Counts resets, each of which invalidates the context's handles.
  unsigned generation = 0;
  CUresult stickyError = CUDA_SUCCESS;
  Clock issued;
  /// Whether this process has ever made a communicator for it.
  bool hasCommunicator = false;
  /// By the GPU of a peer, how many NCCL operations it has launched with that.
  std::map<int, int64_t> numExchanges;
  bool hasLoadedGemm = false;
};

/// How long to wait; for ever, if empty.
using Patience = std::optional<std::chrono::microseconds>;
/// A query waits a little before it says "not ready", so that the threads that
/// poll leave the cores to the one that works.
constexpr Patience kQueryPatience = std::chrono::milliseconds(1);

class Machine {
public:
  static Machine &get();

  Queue &addQueue(int device);
  /// Runs `work` after the tasks in `clock`, and adds the new task to `clock`.
  void enqueue(Queue &queue, llvm::StringRef name, Work work, Clock &clock);

  /// Lets go of the mutex until `isOver` holds, or `patience` runs out.
  bool waitUntil(llvm::function_ref<bool()> isOver, Patience patience = {});
  /// Waits for the tasks in `clock`. If they complete, the host knows it, and
  /// they precede whatever it issues next.
  bool waitFor(Clock clock, Patience patience = {});
  bool isComplete(const Clock &clock) const { return complete.includes(clock); }
  /// Has blocked work tried again.
  void wake() { hasWork.notify_one(); }

  /// Holds back what `task` copied to page-locked memory until the host has
  /// waited for it, so that reading it early always goes wrong.
  void deliverLater(const Task &task, uint64_t address, llvm::StringRef bytes);
  /// Makes the held-back writes of the tasks in `clock`.
  void deliver(const Clock &clock);

  std::mutex mutex;
  bool initialized = false;
  std::vector<Device> devices;
  uint64_t bytesPerDevice;
  Memory memory;
  /// Never reused, so that stale handles stay invalid.
  uintptr_t lastHandle = 0x1000;

private:
  struct Waiter {
    llvm::function_ref<bool()> isOver;
    std::condition_variable wakeUp;
  };
  struct Delivery {
    unsigned queue;
    uint64_t tick, address;
    std::string bytes;
  };

  Machine();
  [[noreturn]] void runQueues();
  Step runFirstTask(Queue &queue);

  std::deque<Queue> queues;
  /// Tasks that are complete; those that the host knows to be; and those that
  /// precede every task still to run.
  Clock complete, known, settled;
  std::condition_variable hasWork;
  std::list<Waiter> waiters;
  std::list<Delivery> deliveries;
};

/// Lets go of the machine's mutex during a long computation.
struct Unlocked {
  Unlocked() { Machine::get().mutex.unlock(); }
  ~Unlocked() { Machine::get().mutex.lock(); }
};

} // namespace fakegpu

#endif // FAKE_GPU_CORE_MACHINE_H
