//===- RankThreads.cpp - A thread for each rank ---------------------------===//

#include "RankThreads.h"

using namespace spmd_runtime;

/// How much longer than a wait the supervisor holds on. A rank that waits knows
/// for whom, and so has the better message.
static constexpr std::chrono::seconds kGrace{1};

void Activity::rename(const char *name, int64_t index) {
  operation.store(name, std::memory_order_relaxed);
  number.store(index, std::memory_order_relaxed);
}

void Activity::enter(const char *name, int64_t index) {
  rename(name, index);
  isInside.store(true, std::memory_order_relaxed);
  noteProgress();
}

void Activity::leave() { isInside.store(false, std::memory_order_relaxed); }

std::string Activity::describe() const {
  const char *name = operation;
  int64_t index = number;
  if (!name)
    return "computing";
  return (isInside ? "in " : "computing after ") + std::string(name) +
         (index < 0 ? "" : " " + std::to_string(index));
}

RankThreads::RankThreads(const Ints &devices, Health &health, bool spins)
    : health(health), spins(spins) {
  for (int64_t device : devices)
    members.emplace_back(device);
}

void RankThreads::start(Member &member) {
  member.stalled = {};
  member.thread = Worker::borrow(Worker::Role::Rank);
  member.isBusy = true;
  ++numBusy;
  try {
    member.thread->submit([this, &member] { work(member); }, spins);
  } catch (const std::system_error &error) {
    member.isBusy = false;
    --numBusy;
    health.fail("cannot start the thread of " + nameRank(member.device) + ": " +
                error.what());
  }
}

void RankThreads::work(Member &member) {
  member.activity.operation = nullptr;
  member.activity.leave();
  try {
    task(member.device, member.activity);
  } catch (const std::exception &error) {
    health.fail(nameRank(member.device) + ", " + member.activity.describe() +
                ": " + error.what());
  }
  if (health.hasFailed() && onFailure)
    onFailure(member.device);
  std::lock_guard lock(mutex);
  member.isBusy = false;
  if (--numBusy == 0)
    finished.notify_one();
}

void RankThreads::findStalls() {
  for (Member &member : members) {
    // A rank may compute for as long as it likes while nobody waits for it.
    bool isAwaited = member.activity.isInside || numBusy < members.size();
    int64_t progress = member.activity.progress;
    if (!member.isBusy || !isAwaited || progress != member.seenProgress)
      std::tie(member.seenProgress, member.stalled) =
          std::pair(progress, Stopwatch());
    else if (member.stalled.read() > health.timeout + kGrace)
      health.fail(nameRank(member.device) + ", " + member.activity.describe() +
                  ": no progress in " + health.describeTimeout());
  }
}

void RankThreads::run(Task next, std::function<void(int64_t)> nextOnFailure) {
  health.throwIfFailed();
  task = std::move(next);
  onFailure = std::move(nextOnFailure);
  for (Member &member : members)
    start(member);
  auto isDone = [&] { return numBusy == 0; };
  if (spins)
    spinUntil(isDone);
  std::unique_lock lock(mutex);
  for (Stopwatch unhealthy; !finished.wait_for(lock, kPollInterval, isDone);) {
    findStalls();
    if (!health.hasFailed())
      unhealthy = {};
    else if (unhealthy.read() > kGrace)
      break;
  }
  lock.unlock();
  // In reverse, so that each rank gets the same thread again.
  for (auto member = members.rbegin(); member != members.rend(); ++member)
    if (!member->isBusy)
      member->thread.reset();
  health.throwIfFailed();
}

std::string RankThreads::describe() const {
  constexpr int kMostNamed = 4;
  std::string text;
  int named = 0;
  for (const Member &member : members)
    if (member.isBusy && named++ < kMostNamed)
      text += (text.empty() ? "" : "; ") + nameRank(member.device) + ", " +
              member.activity.describe();
  if (named > kMostNamed)
    text += "; and " + std::to_string(named - kMostNamed) + " more ranks";
  return text;
}
