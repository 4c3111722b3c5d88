//===- Watch.cpp - End the process with a message -------------------------===//

#include "Watch.h"
#include "Spmd/Support/WriteFile.h"
#include "spmd/Launcher.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

#include <atomic>
#include <csignal>
#include <mutex>
#include <semaphore.h>
#include <thread>
#include <unistd.h>

using namespace llvm;

namespace mlir::spmd {

static StringRef tool;
static sem_t signalled;
static std::atomic<int> caughtSignal;
static std::mutex taskMutex;
static const char *currentTask = "starting";
static const Session *currentSession;

std::optional<int64_t> getLaunchedRank() {
  std::optional<spmd_runtime::Launcher> launcher = spmd_runtime::findLauncher();
  return launcher ? std::optional(launcher->rank) : std::nullopt;
}

[[noreturn]] static void exitAtOnce(int status) {
  sys::RunInterruptHandlers();
  _exit(status);
}

static void printError(std::string message) {
  if (auto rank = getLaunchedRank(); rank && !message.starts_with("rank "))
    message = "rank " + std::to_string(*rank) + ": " + message;
  // One write, so that the lines of several processes do not mix.
  errs().SetBuffered();
  WithColor::error(errs(), tool) << message << "\n";
  errs().flush();
}

static std::string describeTask() {
  std::lock_guard lock(taskMutex);
  std::string activity = currentSession ? currentSession->getActivity() : "";
  return activity.empty() ? currentTask : activity;
}

void startWatching(StringRef toolName) {
  tool = toolName;
  sem_init(&signalled, 0, 0);
  std::thread([] {
    sys::RetryAfterSignal(-1, sem_wait, &signalled);
    printError(describeTask() +
               (caughtSignal == SIGINT ? ": interrupted" : ": terminated"));
    exitAtOnce(128 + caughtSignal);
  }).detach();
  for (int number : {SIGINT, SIGTERM})
    std::signal(number, [](int caught) {
      caughtSignal = caught;
      sem_post(&signalled);
    });
  reportWriteErrors(tool);
  install_bad_alloc_error_handler([](void *, const char *, bool) {
    fail(describeTask() + ": out of memory");
  });
}

void setTask(const char *task, const Session *session) {
  std::lock_guard lock(taskMutex);
  currentTask = task;
  currentSession = session;
}

void printNote(const Twine &message) {
  if (getLaunchedRank().value_or(0) == 0)
    WithColor::note(errs(), tool) << message << "\n";
}

void printWarning(const Twine &message) {
  if (getLaunchedRank().value_or(0) == 0)
    WithColor::warning(errs(), tool) << message << "\n";
}

void fail(const Twine &message) {
  printError(message.str());
  exitWithFailure();
}

void exitWithFailure() {
  outs().flush();
  exitAtOnce(1);
}

} // namespace mlir::spmd
