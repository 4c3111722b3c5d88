//===- Crew.h - A thread for each rank --------------------------*- C++ -*-===//
//
// The calling thread only supervises, so it can report a rank that never
// returns.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_CREW_H
#define SPMD_RUNTIME_CREW_H

#include "Health.h"
#include "spmd/Manifest.h"

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>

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
  friend class Crew;
  std::atomic<const char *> operation = nullptr;
  std::atomic<int64_t> number = -1, progress = 0;
  std::atomic<bool> isInside = false;
};

class Crew {
public:
  /// A rank's thread calls `onFailure` after a task in which any rank failed.
  /// If it `spins`, no thread sleeps through a short wait, as waking takes
  /// longer.
  Crew(const Ints &devices, Health &health, bool spins,
       std::function<void(int64_t device)> onFailure);
  /// A crew that `isStuck` must be leaked instead.
  ~Crew();

  /// Runs `task` for all devices at once, and throws the first failure.
  void run(std::function<void(int64_t device, Activity &)> task);
  /// Whether a thread is still in a task that has failed.
  bool isStuck() const { return numBusy != 0; }
  /// Names the first few ranks that are in a task.
  std::string describe() const;

private:
  struct Member {
    int64_t device;
    Activity activity;
    std::atomic<bool> isBusy = false;
    /// When the supervisor last saw `activity` change.
    int64_t seenProgress = 0;
    Clock::time_point seenAt;
    std::thread thread;
  };
  void work(Member &member);
  void findStalls();
  void dismiss();
  /// Waits a little, without `lock`, for `isDone`.
  template <typename Fn>
  void spin(std::unique_lock<std::mutex> &lock, Fn isDone) const;

  Health &health;
  const bool spins;
  const std::function<void(int64_t)> onFailure;
  std::deque<Member> members;
  std::function<void(int64_t, Activity &)> task;
  std::mutex mutex;
  std::condition_variable assigned, finished;
  std::atomic<size_t> numBusy = 0;
  std::atomic<bool> isDismissed = false;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_CREW_H
