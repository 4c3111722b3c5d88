//===- Worker.h - A thread that runs tasks in order -------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_HOST_WORKER_H
#define SPMD_RUNTIME_HOST_WORKER_H

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace spmd_runtime {

/// Its thread starts with its first task. It has one client at a time.
class Worker {
public:
  ~Worker();

  /// Returns the ticket of `task`, which must not throw. Tickets count from 1.
  int64_t submit(std::function<void()> task);
  int64_t getLastTicket() const { return submitted; }
  /// Waits for the tasks up to `ticket`.
  void await(int64_t ticket);

private:
  void work();

  std::mutex mutex;
  std::condition_variable changed;
  /// An empty task ends the thread.
  std::deque<std::function<void()>> tasks;
  int64_t submitted = 0;
  std::atomic<int64_t> finished = 0;
  std::thread thread;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_WORKER_H
