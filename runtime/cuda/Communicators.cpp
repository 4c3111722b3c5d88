//===- Communicators.cpp - NCCL communicators -----------------------------===//

#include "Communicators.h"
#include "../Elements.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

static bool isPending(ncclComm_t communicator) {
  ncclResult_t state;
  CALL_NCCL(ncclCommGetAsyncError, communicator, &state);
  check("NCCL", state);
  return state == ncclInProgress;
}

void cuda::settle(ncclComm_t communicator, const Health &health) {
  for (Deadline deadline(health); isPending(communicator);)
    deadline.pause("a rank of its group");
}

void Communicators::connect(const Manifest &manifest, const ncclUniqueId &id,
                            int64_t device, const Health &health) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t &all = byGroup[{}];
  if (!all)
    CALL_NCCL(ncclCommInitRankConfig, &all, manifest.devices, id, device,
              &config);
  settle(all, health);
  for (const Collective &collective : manifest.collectives) {
    const Axes &group = collective.group;
    if (group.getSize() == 1)
      continue;
    auto [entry, isNew] = byGroup.try_emplace({group.strides, group.sizes});
    if (!isNew)
      continue;
    // Another thread of NCCL's fills in the handle.
    CALL_NCCL(ncclCommSplit, all, group.getMember(device, 0),
              group.getCoordinate(device), &entry->second, &config);
    settle(all, health);
    for (Deadline deadline(health); !std::atomic_ref(entry->second).load();)
      deadline.pause("a rank of its group");
    settle(entry->second, health);
  }
}

void Communicators::poll() const {
  for (const auto &[group, communicator] : byGroup)
    if (communicator)
      isPending(communicator);
}

void Communicators::abort() {
  for (CUgraphExec *graph : graphs)
    if (*graph)
      DRIVER(cuGraphExecDestroy)(std::exchange(*graph, nullptr));
  // Each frees pinned memory, which waits for the kernels of all the others. In
  // a group, they are all told to stop first.
  NCCL(ncclGroupStart)();
  for (auto &[group, communicator] : byGroup)
    if (communicator)
      NCCL(ncclCommAbort)(std::exchange(communicator, nullptr));
  NCCL(ncclGroupEnd)();
}

std::shared_ptr<Clique>
Clique::get(const Setup &setup, std::span<const std::shared_ptr<Gpu>> gpus) {
  // Never destroyed, as the libraries may be gone by then.
  static auto &cliques = *new std::map<Ints, std::shared_ptr<Clique>>;
  static std::mutex mutex;
  const ProcessGroup &processes = setup.processes;
  Ints key{setup.manifest.devices, processes.getSize(), processes.getIndex()};
  std::unique_lock lock(mutex);
  std::shared_ptr<Clique> clique = cliques[key];
  lock.unlock();

  Ints identity;
  if (clique && !clique->isRetired)
    identity = {hashBytes(clique->id.internal, sizeof(clique->id))};
  if (std::ranges::count(processes.allGather(identity), identity) ==
          processes.getSize() &&
      !identity.empty())
    return clique;

  if (clique)
    clique->isRetired = true;
  clique = std::make_shared<Clique>();
  if (processes.getIndex() == 0)
    CALL_NCCL(ncclGetUniqueId, &clique->id);
  processes.broadcast(&clique->id, sizeof(clique->id));
  for (int64_t device : processes.getOwnDevices(setup.manifest.devices))
    clique->ranks[device];
  for (const std::shared_ptr<Gpu> &gpu : gpus)
    clique->gpus.push_back(std::make_unique<Gpu>(gpu->ordinal));
  lock.lock();
  return cliques[key] = clique;
}
