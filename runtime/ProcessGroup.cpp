//===- ProcessGroup.cpp - The processes of a session ----------------------===//

#include "ProcessGroup.h"
#include "Elements.h"
#include "Libraries.h"
#include "spmd/Launcher.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <sched.h>
#include <unistd.h>

using namespace spmd_runtime;

/// Process 0 knows who is missing, so it should be the first to give up.
static constexpr Seconds kHeadStart{1};

Ints ProcessGroup::getOwnDevices(int64_t numDevices) const {
  Ints devices(getSize() > 1 ? 1 : numDevices);
  std::iota(devices.begin(), devices.end(), getIndex());
  return devices;
}

void ProcessGroup::exchange(std::span<const SpmdMessage> messages,
                            Seconds timeout) const {
  // MPI counts in `int`.
  constexpr int64_t kMostBytes = 1 << 30;
  std::vector<SpmdMessage> pieces;
  for (const SpmdMessage &message : messages)
    for (int64_t done = 0; done < message.bytes; done += kMostBytes)
      pieces.push_back({message.peer, static_cast<char *>(message.data) + done,
                        std::min(kMostBytes, message.bytes - done),
                        message.isSend});
  if (pieces.empty())
    return;
  if (const char *error = processes->exchange(processes->context, pieces.data(),
                                              pieces.size(), timeout.count()))
    throw Failure(error);
}

void ProcessGroup::exchange(std::span<const SpmdMessage> messages) const {
  exchange(messages, health.timeout);
}

void ProcessGroup::broadcast(void *data, int64_t bytes) const {
  std::vector<char> tokens(getSize());
  if (getIndex() != 0) {
    SpmdMessage messages[] = {{0, &tokens[0], 1, true},
                              {0, &tokens[1], 1, false},
                              {0, data, bytes, false}};
    return exchange(messages, health.timeout + kHeadStart);
  }
  std::vector<SpmdMessage> arrivals, answers;
  for (int64_t peer = 1; peer < getSize(); ++peer) {
    arrivals.push_back({peer, &tokens[peer], 1, false});
    answers.push_back({peer, &tokens[peer], 1, true});
    answers.push_back({peer, data, bytes, true});
  }
  exchange(arrivals);
  exchange(answers);
}

void ProcessGroup::agreeOn(const std::string &call) const {
  // Messages of one size match whatever the calls are.
  using Text = std::array<char, 128>;
  std::vector<Text> calls(getIndex() == 0 ? getSize() : 1);
  call.copy(calls[0].data(), sizeof(Text) - 1);
  struct {
    int64_t stray = 0;
    Text expected, found;
  } verdict;
  std::vector<SpmdMessage> questions, answers;
  for (int64_t peer = 1; peer < std::ssize(calls); ++peer) {
    questions.push_back({peer, &calls[peer], sizeof(Text), /*isSend=*/false});
    answers.push_back({peer, &verdict, sizeof(verdict), /*isSend=*/true});
  }
  if (getIndex() == 0) {
    exchange(questions);
    auto stray = std::ranges::find_if(
        calls, [&](const Text &other) { return other != calls[0]; });
    if (stray != calls.end())
      verdict = {stray - calls.begin(), calls[0], *stray};
    exchange(answers);
  } else {
    SpmdMessage messages[] = {{0, &calls[0], sizeof(Text), /*isSend=*/true},
                              {0, &verdict, sizeof(verdict), /*isSend=*/false}};
    exchange(messages, health.timeout + kHeadStart);
  }
  if (verdict.stray)
    throw Failure(std::string("rank 0 is ") + verdict.expected.data() +
                  ", but " + nameRank(verdict.stray) + " is " +
                  verdict.found.data() +
                  "; every process must make the same calls, in the same order "
                  "and with the same values");
}

std::vector<Ints> ProcessGroup::allGather(const Ints &words) const {
  // Process p contributes `sizes[p]` words to `all`.
  auto gather = [&](const Ints &own, const Ints &sizes) {
    Ints all = own;
    all.resize(std::reduce(sizes.begin(), sizes.end()));
    std::vector<SpmdMessage> messages;
    if (getIndex() != 0)
      messages.push_back({0, all.data(), 8 * std::ssize(own), true});
    int64_t *next = all.data();
    for (int64_t peer = 1; getIndex() == 0 && peer < getSize(); ++peer)
      messages.push_back({peer, next += sizes[peer - 1], 8 * sizes[peer]});
    exchange(messages);
    broadcast(all.data(), 8 * all.size());
    return all;
  };
  Ints sizes = gather({std::ssize(words)}, Ints(getSize(), 1));
  Ints all = gather(words, sizes);
  std::vector<Ints> lists;
  for (auto next = all.begin(); int64_t size : sizes) {
    lists.emplace_back(next, next + size);
    next += size;
  }
  return lists;
}

int64_t spmd_runtime::countCores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : 1;
}

int64_t spmd_runtime::getMachineId() {
  char name[256] = {};
  gethostname(name, sizeof(name) - 1);
  return hashBytes(name, sizeof(name));
}

bool spmd_runtime::isLaunchedByMpi() {
  std::optional<Launcher> launcher = findLauncher();
  return launcher && launcher->count != 1;
}

const SpmdProcesses *spmd_runtime::joinMpi(double timeoutSeconds) {
  static const SpmdProcesses processes = [&] {
    std::filesystem::path path = getRuntimeFolder() / "libSpmdMpi.so";
    if (!std::filesystem::exists(path))
      throw MissingPackages(
          "this build has no MPI support, as " + path.string() +
              " is missing, so it has to be built from source",
          "libopenmpi-dev openmpi-bin");
    // MPI's own plug-ins expect its symbols to be global.
    Library plugin =
        Library::fromPackage(path, "MPI", "openmpi-bin", /*isGlobal=*/true);
    SpmdProcesses joined;
    using Join = const char *(SpmdProcesses *, double);
    if (const char *error =
            plugin.get<Join>("spmdJoinMpi")(&joined, timeoutSeconds))
      throw Failure(error);
    return joined;
  }();
  // An MPI that does not know the launcher takes each process to be alone.
  if (std::optional<Launcher> launcher = findLauncher();
      launcher &&
      (launcher->count.value_or(processes.count) != processes.count ||
       launcher->rank >= processes.count))
    throw Failure(std::string("the launcher set ") + launcher->variable + "=" +
                  std::getenv(launcher->variable) + ", but MPI counts " +
                  std::to_string(processes.count) +
                  " in all, so it does not know this launcher; use this MPI's "
                  "own mpirun, or srun --mpi=pmix");
  return &processes;
}
