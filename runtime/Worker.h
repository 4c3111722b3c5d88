//===- Worker.h - The threads of the runtime --------------------*- C++ -*-===//
//
// Threads are kept for the life of the process and lent for one step, so a
// hundred compiled programs need no more of them than one does.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_WORKER_H
#define SPMD_RUNTIME_WORKER_H

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace spmd_runtime {

/// A thread that runs tasks in order, for one client at a time.
class Worker {
public:
  /// Threads of different roles are scheduled differently, so never swap.
  enum class Role { Rank, Courier, SpareCore };
  /// Waits for a worker's tasks, and gives it back.
  struct Return {
    void operator()(Worker *worker) const;
  };
  using Lease = std::unique_ptr<Worker, Return>;

  /// An idle worker, or else a new one, whose thread starts with its first
  /// task.
  static Lease borrow(Role role);

  /// Returns the ticket of `task`, which must not throw. Tickets count from 1.
  /// If it `spins`, the thread stays awake a little for the next task.
  int64_t submit(std::function<void()> task, bool spins = false);
  /// Waits for the tasks up to `ticket`.
  void await(int64_t ticket);
  void awaitAll() { await(submitted); }

private:
  explicit Worker(Role role) : role(role) {}
  [[noreturn]] void work();

  const Role role;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<std::function<void()>, bool>> tasks;
  std::atomic<int64_t> submitted = 0, finished = 0;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_WORKER_H
