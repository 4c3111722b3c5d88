//===- RankThreads.h - A thread for each rank -------------------*- C++ -*-===//
//
// The calling thread only supervises, so it can report a rank that never
// returns.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_RANKTHREADS_H
#define SPMD_RUNTIME_RANKTHREADS_H

#include "Health.h"
#include "Worker.h"
#include "spmd/Manifest.h"

#include <condition_variable>
#include <deque>
#include <functional>

namespace spmd_runtime {

/// What a rank is doing. Only its own thread writes it.
class Activity {
public:
  /// `name` must be a literal. A negative `index` is left out.
  void enter(const char *name, int64_t index = -1);
  /// Says better what it is in, which is no progress.
  void rename(const char *name, int64_t index = -1);
  /// Goes back to the program's own code.
  void leave();
  void noteProgress() { ++progress; }
  /// As "in all_reduce 7", or "computing after product 2".
  std::string describe() const;

private:
  friend class RankThreads;
  std::atomic<const char *> operation = nullptr;
  std::atomic<int64_t> number = -1, progress = 0;
  std::atomic<bool> isInside = false;
};

class RankThreads {
public:
  using Task = std::function<void(int64_t device, Activity &)>;

  /// If it `spins`, no thread sleeps through a short wait, as waking takes
  /// longer. It must be leaked if it `isStuck`.
  RankThreads(const Ints &devices, Health &health, bool spins);

  /// Runs `task` for all devices at once, and throws the first failure. A
  /// rank's thread then calls `onFailure`, if any rank has failed by then.
  void run(Task task, std::function<void(int64_t device)> onFailure);
  /// Whether a thread is still in a task that has failed.
  bool isStuck() const { return numBusy != 0; }
  /// Names the first few ranks that are in a task.
  std::string describe() const;

private:
  struct Member {
    int64_t device;
    Activity activity;
    std::atomic<bool> isBusy = false;
    /// The supervisor's time since it last saw `activity` change.
    int64_t seenProgress = 0;
    Stopwatch stalled;
    Worker::Lease thread;
  };

  void start(Member &member);
  void work(Member &member);
  void findStalls();

  Health &health;
  const bool spins;
  Task task;
  std::function<void(int64_t)> onFailure;
  std::mutex mutex;
  std::condition_variable finished;
  std::atomic<size_t> numBusy = 0;
  /// Last, since a lease waits for its thread, which uses all of the above.
  std::deque<Member> members;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_RANKTHREADS_H
