//===- NcclTransport.cpp - Collectives by NCCL ----------------------------===//
//
// NCCL has no time-out, so its communicators are non-blocking, and are polled.
//
//===----------------------------------------------------------------------===//

#include "Transport.h"

#include <map>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

namespace {
class NcclTransport final : public Transport {
public:
  NcclTransport(const Setup &setup, int64_t device, const ncclUniqueId &id)
      : manifest(setup.manifest), health(setup.health), device(device), id(id) {
  }

  void connect(CUstream stream) override;
  void disconnect() override;
  void exchange(const Collective &collective, const Round &round,
                const Memory &memory) override;
  void poll() override;
  void abort() override;

private:
  /// Waits until the last call on `communicator` has been queued.
  void settle(ncclComm_t communicator) const;
  void addCalls(const Collective &collective, const Round &round,
                const Memory &memory, ncclComm_t communicator) const;

  const Manifest &manifest;
  const Health &health;
  int64_t device;
  ncclUniqueId id;
  CUstream stream = nullptr;
  /// By the strides and sizes of a group. All the ranks have an empty key.
  std::map<std::pair<Ints, Ints>, ncclComm_t> communicators;
};
} // namespace

bool cuda::isNativeToNccl(const Collective &collective, const Part &part) {
  using enum ElementType;
  if (collective.kind == Kind::AllGather)
    return true;
  // NCCL lacks these types, and its maximum and minimum drop NaN.
  if (part.type == Bool || part.type == I16)
    return false;
  return part.type < F16 || collective.combiner == Combiner::Sum ||
         collective.combiner == Combiner::Product;
}

static bool isPending(ncclComm_t communicator) {
  ncclResult_t state;
  CALL_NCCL(ncclCommGetAsyncError, communicator, &state);
  check("NCCL", state);
  return state == ncclInProgress;
}

void NcclTransport::settle(ncclComm_t communicator) const {
  for (Deadline deadline(health); isPending(communicator);)
    deadline.pause("a rank of its group");
}

void NcclTransport::connect(CUstream given) {
  stream = given;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t &all = communicators[{}];
  CALL_NCCL(ncclCommInitRankConfig, &all, manifest.devices, id, device,
            &config);
  settle(all);
  for (const Collective &collective : manifest.collectives) {
    const Axes &group = collective.group;
    if (group.getSize() == 1)
      continue;
    auto [entry, isNew] =
        communicators.try_emplace({group.strides, group.sizes});
    if (!isNew)
      continue;
    // Another thread of NCCL's fills in the handle.
    CALL_NCCL(ncclCommSplit, all, group.getMember(device, 0),
              group.getCoordinate(device), &entry->second, &config);
    settle(all);
    for (Deadline deadline(health); !std::atomic_ref(entry->second).load();)
      deadline.pause("a rank of its group");
    settle(entry->second);
  }
}

void NcclTransport::disconnect() {
  // The communicator that the others were split from goes last.
  for (auto next = communicators.rbegin(); next != communicators.rend();
       ++next) {
    CALL_NCCL(ncclCommFinalize, next->second);
    settle(next->second);
    CALL_NCCL(ncclCommDestroy, std::exchange(next->second, nullptr));
  }
}

void NcclTransport::addCalls(const Collective &collective, const Round &round,
                             const Memory &memory,
                             ncclComm_t communicator) const {
  constexpr ncclRedOp_t ops[] = {ncclSum, ncclMax, ncclMin, ncclProd};
  constexpr ncclDataType_t types[] = {ncclUint8,    ncclInt8,    ncclNumTypes,
                                      ncclInt32,    ncclInt64,   ncclFloat16,
                                      ncclBfloat16, ncclFloat32, ncclFloat64};
  ncclRedOp_t op = ops[int(collective.combiner)];
  for (const auto &[type, from, to, count] : round.natives) {
    void *source = memory[from], *target = memory[to];
    if (collective.kind == Kind::AllGather)
      CALL_NCCL(ncclAllGather, source, target, count * getByteWidth(type),
                ncclUint8, communicator, stream);
    else if (collective.kind == Kind::AllReduce)
      CALL_NCCL(ncclAllReduce, source, target, count, types[int(type)], op,
                communicator, stream);
    else
      CALL_NCCL(ncclReduceScatter, source, target, count, types[int(type)], op,
                communicator, stream);
  }
  for (const Message &message : round.messages) {
    int peer = collective.group.getCoordinate(message.peer);
    if (message.isSend)
      CALL_NCCL(ncclSend, memory[message.data], message.bytes, ncclUint8, peer,
                communicator, stream);
    else
      CALL_NCCL(ncclRecv, memory[message.data], message.bytes, ncclUint8, peer,
                communicator, stream);
  }
}

void NcclTransport::exchange(const Collective &collective, const Round &round,
                             const Memory &memory) {
  ncclComm_t communicator =
      communicators.at({collective.group.strides, collective.group.sizes});
  CALL_NCCL(ncclGroupStart);
  try {
    addCalls(collective, round, memory, communicator);
  } catch (const Failure &) {
    NCCL(ncclGroupEnd)();
    throw;
  }
  CALL_NCCL(ncclGroupEnd);
  settle(communicator);
}

void NcclTransport::poll() {
  for (const auto &[group, communicator] : communicators)
    isPending(communicator);
}

void NcclTransport::abort() {
  for (auto &[group, communicator] : communicators)
    if (communicator)
      NCCL(ncclCommAbort)(std::exchange(communicator, nullptr));
}

Transports cuda::createNcclTransports(const Setup &setup) {
  getNccl(setup.options.libraryPath);
  ncclUniqueId id;
  if (setup.processes.getIndex() == 0)
    CALL_NCCL(ncclGetUniqueId, &id);
  setup.processes.broadcast(&id, sizeof(id));
  Transports transports;
  for (int64_t device : setup.processes.getOwnDevices(setup.manifest.devices))
    transports.push_back(std::make_unique<NcclTransport>(setup, device, id));
  return transports;
}
