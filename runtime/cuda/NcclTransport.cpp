//===- NcclTransport.cpp - Collectives by NCCL ----------------------------===//

#include "Communicators.h"
#include "Transport.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

namespace {
class NcclTransport final : public Transport {
public:
  NcclTransport(const Setup &setup, int64_t device,
                std::shared_ptr<Clique> clique)
      : manifest(setup.manifest), health(setup.health), device(device),
        clique(std::move(clique)),
        communicators(this->clique->ranks.at(device)) {}
  ~NcclTransport() override { communicators.graphs.erase(graph); }

  void connect(CUgraphExec *givenGraph) override {
    communicators.graphs.insert(graph = givenGraph);
    communicators.connect(manifest, clique->id, device, health);
  }
  /// Communicators that share a GPU deadlock unless they run in one order.
  bool takesTwoStreams() const override { return false; }
  void exchange(const Collective &collective, const Round &round,
                const Memory &memory, CUstream stream) override;
  void poll() override { communicators.poll(); }
  void abort() override { communicators.abort(); }
  void retire() override { clique->isRetired = true; }
  bool isRetired() const override { return clique->isRetired; }

private:
  void addCalls(const Collective &collective, const Round &round,
                const Memory &memory, ncclComm_t communicator,
                CUstream stream) const;

  const Manifest &manifest;
  const Health &health;
  int64_t device;
  std::shared_ptr<Clique> clique;
  Communicators &communicators;
  CUgraphExec *graph = nullptr;
};
} // namespace

bool cuda::isNativeToNccl(const Collective &collective, const Part &part) {
  using enum ElementType;
  if (collective.kind == Kind::AllGather)
    return true;
  // NCCL lacks some types, and would overflow f16 and f8 part-way through a
  // sum. Its maximum and minimum drop NaN.
  if (part.type == Bool || part.type == I16 || part.type == F16 ||
      part.type > F64)
    return false;
  return part.type < F16 || collective.combiner == Combiner::Sum ||
         collective.combiner == Combiner::Product;
}

void NcclTransport::addCalls(const Collective &collective, const Round &round,
                             const Memory &memory, ncclComm_t communicator,
                             CUstream stream) const {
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
                             const Memory &memory, CUstream stream) {
  ncclComm_t communicator = communicators.get(collective.group);
  CALL_NCCL(ncclGroupStart);
  try {
    addCalls(collective, round, memory, communicator, stream);
  } catch (const Failure &) {
    NCCL(ncclGroupEnd)();
    throw;
  }
  CALL_NCCL(ncclGroupEnd);
  settle(communicator, health);
}

Transports
cuda::createNcclTransports(const Setup &setup,
                           std::span<const std::shared_ptr<Gpu>> gpus) {
  getNccl(setup.options.libraryPath);
  std::shared_ptr<Clique> clique = Clique::get(setup, gpus);
  Transports transports;
  for (int64_t device : setup.processes.getOwnDevices(setup.manifest.devices))
    transports.push_back(
        std::make_unique<NcclTransport>(setup, device, clique));
  return transports;
}
