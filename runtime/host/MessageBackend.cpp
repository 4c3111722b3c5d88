//===- MessageBackend.cpp - A process for each rank -----------------------===//

#include "../Elements.h"
#include "../Rounds.h"
#include "HostDevice.h"

#include <algorithm>

using namespace spmd_runtime;

/// Small enough that what is packed is still in the cache when it is sent.
static constexpr int64_t kStagingBytes = 16 << 20;

namespace {
class MessageDevice final : public HostDevice {
public:
  MessageDevice(const Setup &setup, int64_t numNeighbours, int64_t numCores)
      : HostDevice(setup, setup.processes.getIndex(), numNeighbours, numCores),
        processes(setup.processes),
        plan(manifest, device, kStagingBytes, /*isNative=*/nullptr) {}

  void connect() override { staging = allocate(plan.stagingBytes); }

private:
  void communicate(int64_t collective, std::span<char *const> buffers,
                   Clock::time_point started) override;

  const ProcessGroup &processes;
  RoundPlan plan;
  char *staging = nullptr;
};
} // namespace

void MessageDevice::communicate(int64_t collective,
                                std::span<char *const> buffers,
                                Clock::time_point) {
  Memory memory{buffers, staging};
  auto runCopies = [&](const std::vector<Copy> &copies) {
    for (const Copy &copy : copies)
      copyBox(copy.sizes, copy.width, memory[copy.source], copy.from,
              memory[copy.target], copy.to, copy.range);
  };
  std::vector<SpmdMessage> messages;
  std::vector<const char *> terms;
  Round selected;
  for (const Round &planned : plan.rounds[collective]) {
    const Round &round = planned.complete(manifest.collectives[collective],
                                          device, memory, selected);
    runCopies(round.before);
    messages.clear();
    for (const Message &message : round.messages)
      messages.push_back(
          {message.peer, memory[message.data], message.bytes, message.isSend});
    processes.exchange(messages);
    runCopies(round.after);
    for (const Fold &fold : round.folds) {
      terms.clear();
      for (int64_t i = 0; i < fold.numTerms; ++i)
        terms.push_back(i == fold.self ? memory[fold.own]
                                       : memory[fold.terms] + i * fold.pitch);
      char *target = memory[fold.target];
      combine(fold.type, fold.combiner, terms, {&target, 1}, fold.count);
    }
  }
}

Devices spmd_runtime::createMessageDevices(const Setup &setup) {
  std::vector<Ints> machines = setup.processes.allGather({getMachineId()});
  int64_t neighbours =
      std::ranges::count(machines, machines[setup.processes.getIndex()]);
  // The launcher may have given each process its cores already.
  int64_t numCores = std::min<int64_t>(
      countCores(), std::thread::hardware_concurrency() / neighbours);
  Devices devices;
  devices.push_back(
      std::make_unique<MessageDevice>(setup, neighbours, numCores));
  return devices;
}
