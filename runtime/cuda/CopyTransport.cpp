//===- CopyTransport.cpp - Collectives by device copies -------------------===//
//
// NCCL refuses two ranks on one GPU. Here a sender offers its buffer with an
// event that says it is ready, the receiver copies from it, and the sender
// waits for an event that says the copy is done. The threads meet, but none
// waits for the GPU.
//
//===----------------------------------------------------------------------===//

#include "Transport.h"

#include <condition_variable>
#include <map>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

namespace {
/// What one rank shows to the others.
struct Post {
  const Gpu *gpu;
  /// For each of the two streams.
  std::array<CUevent, 2> ready{}, done{};

  std::mutex mutex;
  std::condition_variable changed;
  /// By peer: what it has offered to this rank, and how many of this rank's
  /// offers it has taken.
  std::map<int64_t, std::deque<const char *>> offers;
  std::map<int64_t, int64_t> receipts;

  template <typename Fn>
  void update(Fn change) {
    std::lock_guard lock(mutex);
    change();
    changed.notify_all();
  }
};

class CopyTransport final : public Transport {
public:
  CopyTransport(const Health &health, std::shared_ptr<std::vector<Post>> posts,
                int64_t device)
      : health(health), posts(std::move(posts)), own((*this->posts)[device]),
        device(device) {}
  ~CopyTransport() override {
    for (CUevent event : {own.ready[0], own.ready[1], own.done[0], own.done[1]})
      if (event)
        DRIVER(cuEventDestroy)(event);
  }

  void connect(CUgraphExec *) override {
    for (CUevent *event :
         {&own.ready[0], &own.ready[1], &own.done[0], &own.done[1]})
      CALL_DRIVER(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
  }
  bool takesTwoStreams() const override { return true; }
  void exchange(const Collective &, const Round &round, const Memory &memory,
                CUstream stream) override;

private:
  /// Returns with this rank's post locked, once `peer` has made `isDone` true.
  template <typename Fn>
  std::unique_lock<std::mutex> await(int64_t peer, Fn isDone) {
    Deadline deadline(health);
    std::unique_lock lock(own.mutex);
    while (!own.changed.wait_for(lock, kPollInterval, isDone))
      deadline.check(nameRank(peer));
    return lock;
  }
  void receive(const Message &message, char *target, CUstream stream,
               size_t lane);

  const Health &health;
  std::shared_ptr<std::vector<Post>> posts;
  Post &own;
  int64_t device;
};
} // namespace

void CopyTransport::receive(const Message &message, char *target,
                            CUstream stream, size_t lane) {
  auto lock =
      await(message.peer, [&] { return !own.offers[message.peer].empty(); });
  const char *source = own.offers[message.peer].front();
  own.offers[message.peer].pop_front();
  lock.unlock();

  Post &sender = (*posts)[message.peer];
  CALL_DRIVER(cuStreamWaitEvent, stream, sender.ready[lane], 0);
  if (sender.gpu == own.gpu)
    CALL_DRIVER(cuMemcpyDtoDAsync, toDevice(target), toDevice(source),
                message.bytes, stream);
  else
    CALL_DRIVER(cuMemcpyPeerAsync, toDevice(target), own.gpu->context,
                toDevice(source), sender.gpu->context, message.bytes, stream);
}

void CopyTransport::exchange(const Collective &collective, const Round &round,
                             const Memory &memory, CUstream stream) {
  size_t lane = collective.isPointToPoint;
  // How many messages go to each peer, and come from it.
  std::map<int64_t, int64_t> sent, received;
  CALL_DRIVER(cuEventRecord, own.ready[lane], stream);
  for (const Message &message : round.messages) {
    ++(message.isSend ? sent : received)[message.peer];
    Post &peer = (*posts)[message.peer];
    if (message.isSend)
      peer.update([&] { peer.offers[device].push_back(memory[message.data]); });
  }
  for (const Message &message : round.messages)
    if (!message.isSend)
      receive(message, memory[message.data], stream, lane);

  CALL_DRIVER(cuEventRecord, own.done[lane], stream);
  for (auto [sender, count] : received) {
    Post &peer = (*posts)[sender];
    peer.update([&] { peer.receipts[device] += count; });
  }
  for (auto [receiver, count] : sent) {
    auto lock =
        await(receiver, [&] { return own.receipts[receiver] >= count; });
    own.receipts[receiver] -= count;
    lock.unlock();
    // If the receiver has recorded this again since, that is only later.
    CALL_DRIVER(cuStreamWaitEvent, stream, (*posts)[receiver].done[lane], 0);
  }
}

Transports
cuda::createCopyTransports(const Setup &setup,
                           std::span<const std::shared_ptr<Gpu>> gpus) {
  auto posts = std::make_shared<std::vector<Post>>(gpus.size());
  Transports transports;
  for (size_t device = 0; device < gpus.size(); ++device) {
    (*posts)[device].gpu = gpus[device].get();
    transports.push_back(
        std::make_unique<CopyTransport>(setup.health, posts, device));
  }
  return transports;
}
