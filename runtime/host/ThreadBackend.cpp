//===- ThreadBackend.cpp - Ranks that share an address space --------------===//
//
// A collective needs no staging. Each rank publishes its buffers, does its
// share of the work straight between the members' buffers once all have, and
// ends once all have done theirs.
//
//===----------------------------------------------------------------------===//

#include "../Alignment.h"
#include "../Elements.h"
#include "HostDevice.h"

#include "../Ragged.h"
#include <map>
#include <sys/prctl.h>

using namespace spmd_runtime;

static constexpr int64_t kMaxThreads = 1024;

namespace {
/// What the other ranks see of one.
struct alignas(64) Slot {
  /// For each set of axes. It goes up when a collective over them starts, and
  /// again when its share is done. Only the members of a group need to agree on
  /// their calls, so ranks may take different branches.
  std::vector<std::atomic<int64_t>> phases;
  /// For each point-to-point collective, how often it has offered its source,
  /// and how often it has filled its target.
  std::vector<std::atomic<int64_t>> offers, receipts;
  const char *offered = nullptr;
  Clock::time_point offeredAt;
  int64_t collective = 0;
  std::span<char *const> buffers;
  /// When its delayed link can begin on them.
  Clock::time_point ready;
  std::mutex mutex;
  std::condition_variable changed;

  void advance(std::atomic<int64_t> &counter) {
    {
      std::lock_guard lock(mutex);
      ++counter;
    }
    changed.notify_all();
  }
};
using Slots = std::vector<Slot>;

class ThreadDevice final : public HostDevice {
public:
  ThreadDevice(const Setup &setup, int64_t device, std::shared_ptr<Slots> slots)
      : HostDevice(setup, device, setup.manifest.devices,
                   countCores() / setup.manifest.devices),
        slots(std::move(slots)),
        hasOwnCore(setup.manifest.devices <= countCores()) {
    if (const double *seconds = setup.options.collectiveSeconds)
      delays.assign(seconds, seconds + manifest.collectives.size());
    std::map<std::pair<Ints, Ints>, size_t> numbers;
    for (const Collective &collective : manifest.collectives) {
      const Axes &group = collective.group;
      groupNumbers.push_back(
          numbers.try_emplace({group.strides, group.sizes}, numbers.size())
              .first->second);
    }
    Slot &own = (*this->slots)[device];
    own.phases = std::vector<std::atomic<int64_t>>(numbers.size());
    for (auto *counters : {&own.offers, &own.receipts})
      *counters =
          std::vector<std::atomic<int64_t>>(manifest.collectives.size());
  }

private:
  void communicate(int64_t collective, std::span<char *const> buffers,
                   Clock::time_point started) override;
  bool separatesTransfers() const override { return true; }
  /// Goes to the next phase, and waits for the rest of the group to.
  void meet(int64_t collective, bool spins);
  /// Waits until `counter`, which is one of `peer`'s, has reached `count`.
  void await(int64_t peer, const std::atomic<int64_t> &counter, int64_t count,
             bool spins);
  void runPart(const Collective &collective, size_t index);
  void receiveRuns(const Collective &collective);
  void sendAndReceive(int64_t number, const char *source, char *target,
                      Clock::time_point started);
  /// With `--delay`, waits until a link that begins at `start` has carried
  /// `collective`, and returns that time.
  Clock::time_point delay(int64_t collective, Clock::time_point start);

  std::shared_ptr<Slots> slots;
  /// For each collective, its place in `Slot::phases`.
  std::vector<size_t> groupNumbers;
  bool hasOwnCore;
  std::vector<double> delays;
  Clock::time_point linkFree, transferLinkFree;
  /// The members' sources and targets.
  std::vector<char *> pointers[2];
};
} // namespace

void ThreadDevice::await(int64_t peer, const std::atomic<int64_t> &counter,
                         int64_t count, bool spins) {
  auto hasArrived = [&] { return counter >= count; };
  // Waking takes longer than most waits, when the peer has a core to run on.
  for (int tries = 0; spins && tries < 4000 && !hasArrived(); ++tries)
    std::this_thread::yield();
  if (hasArrived())
    return;
  Slot &other = (*slots)[peer];
  Deadline deadline(health);
  std::unique_lock lock(other.mutex);
  while (!other.changed.wait_for(lock, kPollInterval, hasArrived))
    deadline.check(nameRank(peer));
}

void ThreadDevice::meet(int64_t collective, bool spins) {
  const Axes &group = manifest.collectives[collective].group;
  size_t number = groupNumbers[collective];
  Slot &own = (*slots)[device];
  own.advance(own.phases[number]);
  for (int64_t i = 0; i < group.getSize(); ++i) {
    int64_t member = group.getMember(device, i);
    await(member, (*slots)[member].phases[number], own.phases[number], spins);
  }
}

Clock::time_point ThreadDevice::delay(int64_t collective,
                                      Clock::time_point start) {
  Clock::time_point end =
      start + std::chrono::ceil<Clock::duration>(Seconds(delays[collective]));
  // The kernel would otherwise let a sleep run 50 us over.
  prctl(PR_SET_TIMERSLACK, 1);
  std::this_thread::sleep_until(end);
  return end;
}

void ThreadDevice::sendAndReceive(int64_t number, const char *source,
                                  char *target, Clock::time_point started) {
  const Collective &collective = manifest.collectives[number];
  const Part &part = collective.parts.front();
  Slot &own = (*slots)[device];
  own.offered = source;
  own.offeredAt = std::max(started, transferLinkFree);
  if (source)
    own.advance(own.offers[number]);
  if (target) {
    const Piece &piece = part.pieces[device].front();
    Slot &sender = (*slots)[piece.sender];
    await(piece.sender, sender.offers[number], own.receipts[number] + 1,
          /*spins=*/false);
    copyBox(piece.sizes, getByteWidth(part.type), sender.offered, piece.from,
            target, piece.to);
    if (!delays.empty())
      delay(number, std::max(own.offeredAt, sender.offeredAt));
    own.advance(own.receipts[number]);
  }
  for (int64_t i = 0; source && i < collective.group.getSize(); ++i)
    if (int64_t member = collective.group.getMember(device, i);
        part.pieces[member].front().sender == device)
      await(member, (*slots)[member].receipts[number], own.offers[number],
            /*spins=*/false);
  transferLinkFree = Clock::now();
}

void ThreadDevice::runPart(const Collective &collective, size_t index) {
  const Part &part = collective.parts[index];
  int64_t width = getByteWidth(part.type), size = collective.group.getSize();
  int64_t self = collective.group.getCoordinate(device);
  auto getSource = [&](int64_t peer) {
    return (*slots)[peer].buffers[2 * index];
  };
  char *target = (*slots)[device].buffers[2 * index + 1];
  // The members' sources (side 0) or targets (side 1), from some element on.
  auto getAll = [&](int side, int64_t offset) -> std::span<char *const> {
    pointers[side].resize(size);
    for (int64_t i = 0; i < size; ++i)
      pointers[side][i] = (*slots)[collective.group.getMember(device, i)]
                              .buffers[2 * index + side] +
                          offset * width;
    return pointers[side];
  };
  Placement dense{0, getRowMajorStrides(part.block)};

  switch (collective.kind) {
  case Kind::AllReduce: {
    // Each element is combined once and then copied, so replicas agree.
    int64_t count = getProduct(part.block), share = divideUp(count, size);
    int64_t first = std::min(count, self * share);
    return combine(part.type, collective.combiner, getAll(0, first),
                   getAll(1, first), std::min(share, count - first));
  }
  case Kind::ReduceScatter:
    return forEachRun(part.block, {part.offsets[self], part.strides}, dense,
                      [&](int64_t read, int64_t write, int64_t length) {
                        char *run = target + write * width;
                        combine(part.type, collective.combiner, getAll(0, read),
                                {&run, 1}, length);
                      });
  case Kind::AllGather:
    for (int64_t i = 0; i < size; ++i)
      copyBox(part.block, width,
              getSource(collective.group.getMember(device, i)), dense, target,
              {part.offsets[i], part.strides});
    return;
  case Kind::AllToAll:
  case Kind::Permute:
    auto receive = [&](const Piece &piece) {
      copyBox(piece.sizes, width, getSource(piece.sender), piece.from, target,
              piece.to);
    };
    if (part.resplits.empty())
      return void(std::ranges::for_each(part.pieces[device], receive));
    for (int64_t i = 0; i < size; ++i)
      if (auto piece =
              part.findPiece(collective.group.getMember(device, i), device))
        receive(*piece);
    return;
  }
}

void ThreadDevice::receiveRuns(const Collective &collective) {
  const Axes &members = collective.ragged.front().members;
  std::span<char *const> own = (*slots)[device].buffers;
  for (int64_t i = 0; i < members.getSize(); ++i) {
    int64_t peer = members.getMember(device, i);
    std::span<char *const> other = (*slots)[peer].buffers;
    Run from = getRun(collective, other[2], members.getCoordinate(device)),
        to = getRun(collective, own[3], i);
    if (from.bytes != to.bytes)
      throw Failure(nameRank(peer) + " sends " + std::to_string(from.bytes) +
                    " bytes; expected " + std::to_string(to.bytes));
    copy(own[1] + to.offset, other[0] + from.offset, to.bytes);
  }
}

void ThreadDevice::communicate(int64_t number, std::span<char *const> buffers,
                               Clock::time_point started) {
  const Collective &collective = manifest.collectives[number];
  if (collective.isPointToPoint)
    return sendAndReceive(number, buffers[0], buffers[1], started);
  bool spins = hasOwnCore && !collective.isOverlapped;
  (*slots)[device].buffers = buffers;
  (*slots)[device].ready = std::max(started, linkFree);
  (*slots)[device].collective = number;
  meet(number, spins);
  for (int64_t i = 0; i < collective.group.getSize(); ++i)
    if (int64_t member = collective.group.getMember(device, i);
        (*slots)[member].collective != number)
      throw Failure(nameRank(member) + " is in collective " +
                    std::to_string((*slots)[member].collective) +
                    "; the members of a group must take the same branch");
  if (!collective.ragged.empty())
    receiveRuns(collective);
  else
    for (size_t part = 0; part < collective.parts.size(); ++part)
      runPart(collective, part);
  if (!delays.empty()) {
    // A real link would not be late because this thread was.
    for (int64_t i = 0; i < collective.group.getSize(); ++i)
      linkFree = std::max(
          linkFree, (*slots)[collective.group.getMember(device, i)].ready);
    linkFree = delay(number, linkFree);
  }
  meet(number, spins);
}

Devices spmd_runtime::createThreadDevices(const Setup &setup) {
  int64_t count = setup.manifest.devices;
  if (count > kMaxThreads)
    throw Failure("the program is for " + std::to_string(count) +
                  " devices, and the cpu back end runs at most " +
                  std::to_string(kMaxThreads));
  auto slots = std::make_shared<Slots>(count);
  Devices devices;
  for (int64_t device = 0; device < count; ++device)
    devices.push_back(std::make_unique<ThreadDevice>(setup, device, slots));
  return devices;
}
