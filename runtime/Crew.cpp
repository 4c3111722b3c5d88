//===- Crew.cpp - A thread for each rank ----------------------------------===//

#include "Crew.h"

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

Crew::Crew(const Ints &devices, Health &health, bool spins,
           std::function<void(int64_t)> onFailure)
    : health(health), spins(spins), onFailure(std::move(onFailure)) {
  for (int64_t device : devices) {
    Member &member = members.emplace_back(device);
    try {
      member.thread = std::thread([this, &member] { work(member); });
    } catch (const std::system_error &error) {
      dismiss();
      throw Failure("cannot start the thread of " + nameRank(device) + ": " +
                    error.what());
    }
  }
}

Crew::~Crew() { dismiss(); }

void Crew::dismiss() {
  {
    std::lock_guard lock(mutex);
    isDismissed = true;
  }
  assigned.notify_all();
  for (Member &member : members)
    if (member.thread.joinable())
      member.thread.join();
}

template <typename Fn>
void Crew::spin(std::unique_lock<std::mutex> &lock, Fn isDone) const {
  if (!spins)
    return;
  lock.unlock();
  for (auto end = Clock::now() + kSpinTime; !isDone() && Clock::now() < end;)
    std::this_thread::yield();
  lock.lock();
}

void Crew::work(Member &member) {
  std::unique_lock lock(mutex);
  while (true) {
    spin(lock, [&] { return member.isBusy || isDismissed; });
    assigned.wait(lock, [&] { return member.isBusy || isDismissed; });
    if (isDismissed)
      return;
    lock.unlock();
    member.activity.operation = nullptr;
    member.activity.leave();
    try {
      task(member.device, member.activity);
    } catch (const std::exception &error) {
      health.fail(nameRank(member.device) + ", " + member.activity.describe() +
                  ": " + error.what());
    }
    if (health.hasFailed())
      onFailure(member.device);
    lock.lock();
    member.isBusy = false;
    if (--numBusy == 0)
      finished.notify_one();
  }
}

void Crew::findStalls() {
  Clock::time_point now = Clock::now();
  for (Member &member : members) {
    // A rank may compute for as long as it likes while nobody waits for it.
    bool isAwaited = member.activity.isInside || numBusy < members.size();
    int64_t progress = member.activity.progress;
    if (!member.isBusy || !isAwaited || progress != member.seenProgress)
      std::tie(member.seenProgress, member.seenAt) = std::pair(progress, now);
    else if (now - member.seenAt > health.timeout + kGrace)
      health.fail(nameRank(member.device) + ", " + member.activity.describe() +
                  ": no progress in " + health.describeTimeout());
  }
}

void Crew::run(std::function<void(int64_t, Activity &)> next) {
  health.throwIfFailed();
  std::unique_lock lock(mutex);
  task = std::move(next);
  numBusy = members.size();
  Clock::time_point lastHealthy = Clock::now();
  for (Member &member : members) {
    member.isBusy = true;
    member.seenAt = lastHealthy;
  }
  assigned.notify_all();
  spin(lock, [&] { return numBusy == 0; });
  while (
      !finished.wait_for(lock, kPollInterval, [&] { return numBusy == 0; })) {
    findStalls();
    if (!health.hasFailed())
      lastHealthy = Clock::now();
    else if (Clock::now() - lastHealthy > kGrace)
      break;
  }
  health.throwIfFailed();
}

std::string Crew::describe() const {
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
