//===- Worker.cpp - A thread that runs tasks in order ---------------------===//

#include "Worker.h"

using namespace spmd_runtime;

Worker::~Worker() {
  if (!thread.joinable())
    return;
  submit(nullptr);
  thread.join();
}

int64_t Worker::submit(std::function<void()> task) {
  if (!thread.joinable())
    thread = std::thread([this] { work(); });
  {
    std::lock_guard lock(mutex);
    tasks.push_back(std::move(task));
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
  std::unique_lock lock(mutex);
  while (true) {
    changed.wait(lock, [&] { return !tasks.empty(); });
    std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    if (!task)
      return;
    lock.unlock();
    task();
    lock.lock();
    ++finished;
    changed.notify_all();
  }
}
