//===- ProcessGroup.cpp - The processes of a session ----------------------===//

#include "ProcessGroup.h"
#include "Elements.h"
#include "Libraries.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <sched.h>
#include <unistd.h>

using namespace spmd_runtime;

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
    // Process 0 knows who is missing, so it should be the first to give up.
    SpmdMessage messages[] = {{0, &tokens[0], 1, true},
                              {0, &tokens[1], 1, false},
                              {0, data, bytes, false}};
    return exchange(messages, health.timeout + Seconds(1));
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
  return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMI_SIZE") ||
         std::getenv("PMIX_RANK");
}

const SpmdProcesses *spmd_runtime::joinMpi(double timeoutSeconds) {
  static const SpmdProcesses processes = [&] {
    std::filesystem::path path = getRuntimeFolder() / "libSpmdMpi.so";
    if (!std::filesystem::exists(path))
      throw Failure("this build has no MPI support, as " + path.string() +
                    " is missing; install libopenmpi-dev and build again");
    // MPI's own plug-ins expect its symbols to be global.
    Library plugin(path, "MPI", "install openmpi-bin", /*isGlobal=*/true);
    SpmdProcesses joined;
    using Join = const char *(SpmdProcesses *, double);
    if (const char *error =
            plugin.get<Join>("spmdJoinMpi")(&joined, timeoutSeconds))
      throw Failure(error);
    return joined;
  }();
  return &processes;
}
