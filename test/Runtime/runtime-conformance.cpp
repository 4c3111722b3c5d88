//===- runtime-conformance.cpp - Run the suite on a back end --------------===//
//
//   runtime-conformance BACKEND [--fork] [GoogleTest's flags]
//
// With --fork, each rank is a process, and they talk through sockets. Each also
// poses as a machine of its own, so NCCL lets them use one GPU.
//
//===----------------------------------------------------------------------===//

#include "Fixture.h"

#include <cstring>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

SpmdOptions spmd_runtime::gOptions{.poison = 1, .timeoutSeconds = 60};

static constexpr int kRanks = 3;
/// The end, in each rank, of its socket to each other.
static int sockets[kRanks][kRanks];
static SpmdProcesses processes{0, kRanks};

static const char *exchange(void *, const SpmdMessage *given, int64_t count,
                            double seconds) {
  std::vector<SpmdMessage> left(given, given + count);
  while (!left.empty()) {
    // Only the first message of each direction of a socket may advance.
    std::vector<pollfd> ready;
    bool isTaken[kRanks][2] = {};
    for (const SpmdMessage &message : left)
      ready.push_back(
          {std::exchange(isTaken[message.peer][message.isSend], true)
               ? -1
               : sockets[processes.index][message.peer],
           short(message.isSend ? POLLOUT : POLLIN)});
    if (poll(ready.data(), ready.size(), 1000 * seconds) <= 0)
      return "a process has not answered";
    for (size_t i = 0; i < left.size(); ++i) {
      if (!ready[i].revents)
        continue;
      auto &[peer, data, bytes, isSend] = left[i];
      ssize_t moved =
          isSend ? send(ready[i].fd, data, bytes, MSG_DONTWAIT | MSG_NOSIGNAL)
                 : recv(ready[i].fd, data, bytes, MSG_DONTWAIT);
      if (moved <= 0)
        return "a socket failed";
      data = static_cast<char *>(data) + moved;
      bytes -= moved;
    }
    std::erase_if(
        left, [](const SpmdMessage &message) { return message.bytes == 0; });
  }
  return nullptr;
}

static void forkRanks() {
  for (int a = 0; a < kRanks; ++a) {
    for (int b = 0; b < a; ++b) {
      int ends[2];
      socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
      std::tie(sockets[a][b], sockets[b][a]) = std::pair(ends[0], ends[1]);
    }
  }
  for (int rank = 1; rank < kRanks && processes.index == 0; ++rank)
    processes.index = fork() == 0 ? rank : 0;
  setenv("NCCL_HOSTID", ("rank" + std::to_string(processes.index)).c_str(), 1);
  processes.exchange = exchange;
  spmd_runtime::gOptions.processes = &processes;
}

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  bool forks = argc == 3 && std::strcmp(argv[2], "--fork") == 0;
  if (argc != 2 && !forks) {
    std::fprintf(stderr, "usage: %s cpu|mpi|cuda [--fork]\n", argv[0]);
    return 2;
  }
  spmd_runtime::gOptions.backend = argv[1];
  spmd_runtime::gOptions.libraryPath = std::getenv("SPMD_LIBRARY_PATH");
  if (forks)
    forkRanks();
  int failures = RUN_ALL_TESTS();
  for (int status; wait(&status) > 0;)
    failures |= status != 0;
  return failures;
}
