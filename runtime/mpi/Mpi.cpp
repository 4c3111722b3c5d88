//===- Mpi.cpp - Messages between processes, by MPI -----------------------===//
//
// This is a plug-in, so that nothing else needs MPI. It only moves bytes: MPI's
// own reductions lack bf16, may saturate narrow integers, and lose NaNs.
//
//===----------------------------------------------------------------------===//

#include "../Stopwatch.h"
#include "spmd/runtime.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <mpi.h>
#include <sstream>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace std::chrono_literals;
using namespace spmd_runtime;

static MPI_Comm communicator;
/// After an error, requests may be left that would take later messages, so it
/// is final.
static std::string lastError;

static const char *describe(int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  lastError = "MPI failed: " + std::string(text, length);
  return lastError.c_str();
}

static bool isFinalized() {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag;
}

static constexpr const char *kFinalized = "the program has called MPI_Finalize";

static const char *exchange(void *, const SpmdMessage *messages, int64_t count,
                            double seconds) {
  if (!lastError.empty())
    return lastError.c_str();
  if (isFinalized())
    return kFinalized;
  std::vector<MPI_Request> requests(count);
  // A message that finds its receive posted is not buffered.
  for (bool sends : {false, true}) {
    for (int64_t i = 0; i < count; ++i) {
      auto [peer, data, bytes, isSend] = messages[i];
      if (bool(isSend) != sends)
        continue;
      if (int code = sends ? MPI_Isend(data, bytes, MPI_BYTE, peer, 0,
                                       communicator, &requests[i])
                           : MPI_Irecv(data, bytes, MPI_BYTE, peer, 0,
                                       communicator, &requests[i]))
        return describe(code);
    }
  }
  Stopwatch stopwatch;
  for (int64_t i = 0; i < count;) {
    int isDone = 0;
    if (int code = MPI_Test(&requests[i], &isDone, MPI_STATUS_IGNORE))
      return describe(code);
    Seconds waited = stopwatch.read();
    if (isDone) {
      ++i;
    } else if (waited.count() > seconds) {
      std::ostringstream text;
      text << "rank " << messages[i].peer << " has not answered in " << seconds
           << " s";
      return (lastError = text.str()).c_str();
    } else if (waited > 5ms) {
      std::this_thread::sleep_for(20us);
    } else {
      std::this_thread::yield();
    }
  }
  return nullptr;
}

static int initialize(double seconds) {
  // Starting waits for every process, and cannot be interrupted.
  std::promise<void> hasStarted;
  std::jthread watchdog([&, started = hasStarted.get_future()] {
    // The others may still be compiling, which a short time-out is not about.
    seconds = std::max(seconds, 60.0);
    for (Stopwatch waited; waited.read().count() < seconds;)
      if (started.wait_for(kPollInterval) == std::future_status::ready)
        return;
    std::fprintf(stderr, "not every process has started MPI in %g s\n",
                 seconds);
    _exit(1);
  });
  int provided;
  int code =
      MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  hasStarted.set_value();
  // Finalizing waits for the others. Without it, the launcher ends them.
  if (code == MPI_SUCCESS)
    on_exit(
        [](int status, void *) {
          if (status == 0 && lastError.empty() && !isFinalized())
            MPI_Finalize();
        },
        nullptr);
  return code;
}

extern "C" SPMD_API const char *spmdJoinMpi(SpmdProcesses *processes,
                                            double seconds) {
  int isInitialized = 0, threading = 0, index = 0, count = 0;
  if (isFinalized())
    return kFinalized;
  MPI_Initialized(&isInitialized);
  if (int code = isInitialized ? MPI_SUCCESS : initialize(seconds))
    return describe(code);
  MPI_Query_thread(&threading);
  if (threading < MPI_THREAD_SERIALIZED)
    return "MPI must be initialized with at least MPI_THREAD_SERIALIZED";
  if (int code = MPI_Comm_dup(MPI_COMM_WORLD, &communicator))
    return describe(code);
  MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
  MPI_Comm_rank(communicator, &index);
  MPI_Comm_size(communicator, &count);
  *processes = {index, count, exchange, nullptr};
  return nullptr;
}
