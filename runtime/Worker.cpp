//===- Worker.cpp - The threads of the runtime ----------------------------===//

#include "Worker.h"
#include "Health.h"

#include <map>
#include <pthread.h>
#include <thread>
#include <vector>

using namespace spmd_runtime;

namespace {
struct Pool {
  std::mutex mutex;
  std::map<Worker::Role, std::vector<Worker *>> idle;
};
} // namespace

/// It is never destroyed, since its threads run until the process ends.
static Pool &getPool() {
  static Pool *pool;
  static std::once_flag isMade;
  std::call_once(isMade, [] {
    auto replace = [] { pool = new Pool; };
    replace();
    // A forked child has none of the threads.
    pthread_atfork(nullptr, nullptr, replace);
  });
  return *pool;
}

Worker::Lease Worker::borrow(Role role) {
  Pool &pool = getPool();
  std::lock_guard lock(pool.mutex);
  std::vector<Worker *> &idle = pool.idle[role];
  if (idle.empty())
    return Lease(new Worker(role));
  Lease worker(idle.back());
  idle.pop_back();
  return worker;
}

void Worker::Return::operator()(Worker *worker) const {
  worker->awaitAll();
  Pool &pool = getPool();
  std::lock_guard lock(pool.mutex);
  pool.idle[worker->role].push_back(worker);
}

int64_t Worker::submit(std::function<void()> task, bool spins) {
  if (submitted == 0)
    std::thread([this] { work(); }).detach();
  {
    std::lock_guard lock(mutex);
    tasks.emplace_back(std::move(task), spins);
  }
  changed.notify_all();
  return ++submitted;
}

void Worker::await(int64_t ticket) {
  if (finished >= ticket)
    return;
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return finished >= ticket; });
}

void Worker::work() {
  while (true) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return !tasks.empty(); });
    auto [task, spins] = std::move(tasks.front());
    tasks.pop_front();
    lock.unlock();
    task();
    lock.lock();
    ++finished;
    lock.unlock();
    changed.notify_all();
    if (spins)
      spinUntil([&] { return submitted > finished; });
  }
}
