//===- Machine.cpp - The GPUs and their queues of work --------------------===//

#include "core/Machine.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"

#include <csignal>
#include <cstdio>
#include <thread>

using namespace llvm;
using namespace fakegpu;
using namespace std::chrono_literals;

void fakegpu::report(StringRef name, int device, const Twine &message) {
  std::string place =
      device == kHost ? "" : " on GPU " + std::to_string(device);
  std::string line = ("fake-gpu: " + name + place + ": " + message).str();
  std::fprintf(stderr, "%s\n", line.c_str());
}

Allocation *Task::locate(Range range, int owner, const Twine &user) {
  Memory &memory = Machine::get().memory;
  if (std::optional<std::string> problem = memory.diagnose(range, owner)) {
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, user + ": " + *problem);
    return nullptr;
  }
  // The entry also keeps the bytes alive while the mutex is let go.
  std::shared_ptr<Allocation> allocation = memory.find(range.begin);
  visits.try_emplace(allocation, Visit{name, tick});
  return allocation.get();
}

char *Task::use(Range range, Use use, int owner, const Twine &user) {
  Allocation *allocation = locate(range, owner, user);
  if (!allocation)
    return nullptr;
  visits[Machine::get().memory.find(range.begin)].ranges[use].push_back(range);
  return allocation->getBytes(range.begin);
}

void Task::fault(CUresult error, const Twine &message) {
  CUresult &stickyError = Machine::get().devices[device].stickyError;
  if (stickyError)
    return;
  stickyError = error;
  report(name, device, message);
}

uint64_t fakegpu::getSetting(const char *name, uint64_t value) {
  const char *text = std::getenv(name);
  if (text && StringRef(text).getAsInteger(10, value))
    reportFatalUsageError(Twine(name) + " is '" + text + "', not a number");
  return value;
}

Machine::Machine()
    : devices(getSetting("FAKE_GPU_COUNT", 8)),
      bytesPerDevice(getSetting("FAKE_GPU_MEMORY", uint64_t(8) << 30)) {
  // Signals such as Ctrl-C are for the program's own threads.
  sigset_t all, earlier;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &all, &earlier);
  std::thread([] { get().runQueues(); }).detach();
  pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
}

Machine &Machine::get() {
  // Never destroyed, since its thread runs until the process ends.
  static Machine *machine = new Machine;
  return *machine;
}

Queue &Machine::addQueue(int device) {
  return queues.emplace_back(Queue{unsigned(queues.size()), device});
}

void Machine::enqueue(Queue &queue, StringRef name, Work work, Clock &clock) {
  clock.join(known);
  queue.tasks.emplace_back(name, std::move(work), clock, queue.device, queue.id,
                           ++queue.numIssued);
  clock.advance(queue.id, queue.numIssued);
  devices[queue.device].issued.advance(queue.id, queue.numIssued);
  wake();
}

bool Machine::waitUntil(function_ref<bool()> isOver, Patience patience) {
  auto waiter = waiters.emplace(waiters.end());
  waiter->isOver = isOver;
  std::unique_lock lock(mutex, std::adopt_lock);
  if (patience)
    waiter->wakeUp.wait_for(lock, *patience, isOver);
  else
    waiter->wakeUp.wait(lock, isOver);
  lock.release();
  waiters.erase(waiter);
  return isOver();
}

bool Machine::waitFor(Clock clock, Patience patience) {
  if (!waitUntil([&] { return isComplete(clock); }, patience))
    return false;
  known.join(clock);
  deliver(known);
  return true;
}

void Machine::deliverLater(const Task &task, uint64_t address,
                           StringRef bytes) {
  deliveries.push_back({task.queue, task.tick, address, bytes.str()});
}

void Machine::deliver(const Clock &clock) {
  deliveries.remove_if([&](const Delivery &delivery) {
    if (delivery.tick > clock[delivery.queue])
      return false;
    if (std::shared_ptr<Allocation> target = memory.find(delivery.address))
      llvm::copy(delivery.bytes, target->getBytes(delivery.address));
    return true;
  });
}

Step Machine::runFirstTask(Queue &queue) {
  Task &task = queue.tasks.front();
  // A device in error drops its work.
  Step step = devices[queue.device].stickyError ? Step::Done : task.work(task);
  for (auto &[allocation, visit] : std::exchange(task.visits, {}))
    if (std::optional<std::string> race =
            allocation->record(std::move(visit), queue.id, task.after, settled))
      task.fault(CUDA_ERROR_LAUNCH_FAILED, *race);
  if (step == Step::Done) {
    complete.advance(queue.id, task.tick);
    queue.tasks.pop_front();
  }
  for (Waiter &waiter : waiters)
    if (waiter.isOver())
      waiter.wakeUp.notify_one();
  return step;
}

void Machine::runQueues() {
  std::unique_lock lock(mutex);
  std::chrono::microseconds pause = 0us;
  while (true) {
    bool moved = false, idle = true;
    // Queues may be added while a task runs.
    for (size_t i = 0; i < queues.size(); ++i) {
      Queue &queue = queues[i];
      if (queue.tasks.empty())
        continue;
      idle = false;
      if (devices[queue.device].stickyError ||
          isComplete(queue.tasks.front().after))
        moved |= runFirstTask(queue) != Step::Blocked;
    }
    if (moved) {
      pause = 0us;
    } else if (idle) {
      settled = known;
      hasWork.wait(lock);
    } else {
      // Only polling shows that a peer in another process has arrived.
      pause = std::min(pause + 20us, 2000us);
      hasWork.wait_for(lock, pause);
    }
  }
}
