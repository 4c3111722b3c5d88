//===- Endpoint.cpp - Messages between ranks ------------------------------===//

#include "nccl/Endpoint.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"

#include <atomic>
#include <cstring>
#include <fcntl.h>
#include <random>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::nccl;

constexpr StringLiteral kNamePrefix = "/fake-gpu-nccl-";
constexpr size_t kLabelSize = 128, kRingSize = 64 << 10;

/// Starts the shared memory. Here and in the channels, all starts as zero.
struct Endpoint::Header {
  /// Only ever tried, so a rank that dies holding it is just a missing peer.
  std::atomic<bool> isLocked;
  /// Goes up whenever bytes move.
  uint64_t epoch;
  std::atomic<int> numJoined;
  std::atomic<bool> isFailing, hasFailed;
  char failure[1024];
};

struct Endpoint::Channel {
  /// Each copies as much as it can, and returns how much that was.
  size_t write(const char *data, size_t size) {
    size = std::min<size_t>({size, kRingSize - (numWritten - numRead),
                             kRingSize - numWritten % kRingSize});
    std::copy_n(data, size, ring + numWritten % kRingSize);
    numWritten += size;
    return size;
  }
  size_t read(char *data, size_t size) {
    size = std::min<size_t>(
        {size, numWritten - numRead, kRingSize - numRead % kRingSize});
    std::copy_n(ring + numRead % kRingSize, size, data);
    numRead += size;
    // Starting over keeps small messages on the same pages.
    if (numRead == numWritten)
      numRead = numWritten = 0;
    return size;
  }
  bool isEmpty() const { return numWritten == 0; }

  uint64_t numWritten, numRead;
  /// The label of the message in the ring, until the receiver has compared it.
  bool hasLabel;
  char label[kLabelSize];
  /// One more than the epoch in which the sender's rank was last held up by the
  /// receiver's, and what it was doing.
  uint64_t stuckUntil;
  char activity[kLabelSize];
  /// In a rank's channel to itself.
  bool hasJoined;
  char ring[kRingSize];
};

template <size_t Size>
static void setText(char (&field)[Size], const Twine &text) {
  std::snprintf(field, Size, "%s", text.str().c_str());
}

std::string Endpoint::makeUniqueName() {
  return formatv("{0}{1}-{2:x-}", kNamePrefix, getpid(),
                 std::random_device()());
}

size_t Endpoint::getSize(int numRanks) {
  return sizeof(Header) + sizeof(Channel) * numRanks * numRanks;
}

Endpoint::Channel &Endpoint::getChannel(int from, int to) const {
  return reinterpret_cast<Channel *>(header + 1)[from * numRanks + to];
}

Expected<std::unique_ptr<Endpoint>> Endpoint::join(StringRef name, int rank,
                                                   int numRanks, int device) {
  if (!name.starts_with(kNamePrefix))
    return createStringError("the id did not come from ncclGetUniqueId");
  int file = shm_open(name.str().c_str(), O_RDWR | O_CREAT, 0600);
  if (file < 0)
    return errorCodeToError(errnoAsErrorCode());
  flock(file, LOCK_EX);
  scope_exit closeFile([&] {
    flock(file, LOCK_UN);
    close(file);
  });
  off_t size = getSize(numRanks), existing = lseek(file, 0, SEEK_END);
  if (existing != 0 && existing != size)
    return createStringError("the ranks disagree on how many they are");
  void *memory = MAP_FAILED;
  if (ftruncate(file, size) == 0)
    memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED)
    return errorCodeToError(errnoAsErrorCode());

  std::unique_ptr<Endpoint> endpoint(new Endpoint(
      name, static_cast<Header *>(memory), rank, numRanks, device));
  if (std::exchange(endpoint->getChannel(rank, rank).hasJoined, true))
    return createStringError("rank " + Twine(rank) + " has joined twice");
  // With no name, the memory goes when its last user does, however that ends.
  if (++endpoint->header->numJoined == numRanks)
    endpoint->withdraw();
  return endpoint;
}

Endpoint::~Endpoint() { munmap(header, getSize(numRanks)); }

void Endpoint::withdraw() { shm_unlink(name.c_str()); }

void Endpoint::abandon() { isAbandoned = true; }

void Endpoint::fail(StringRef call, const Twine &reason) {
  if (header->isFailing.exchange(true))
    return;
  report(call, device, reason);
  setText(header->failure, reason);
  header->hasFailed = true;
}

StringRef Endpoint::getFailure() const {
  return header->hasFailed ? header->failure : "";
}

/// A message's progress counts 1 for its label, and a send's 1 more for having
/// been taken. Returns whether it is complete.
bool Endpoint::send(Message &message) {
  Channel &channel = getChannel(rank, message.peer);
  if (message.progress == 0) {
    setText(channel.label, message.label);
    channel.hasLabel = true;
    ++message.progress;
  }
  while (message.progress <= message.size) {
    size_t sent = message.progress - 1;
    size_t size = channel.write(message.data + sent, message.size - sent);
    if (size == 0)
      return false;
    message.progress += size;
  }
  if (!channel.hasLabel && channel.isEmpty())
    message.progress = message.size + 2;
  return message.progress == message.size + 2;
}

bool Endpoint::receive(Message &message, StringRef call) {
  Channel &channel = getChannel(message.peer, rank);
  if (message.progress == 0) {
    if (!channel.hasLabel)
      return false;
    if (message.label.substr(0, kLabelSize - 1) != channel.label) {
      fail(call, formatv("the ranks disagree: rank {0} is at {1}, but rank {2} "
                         "is at {3}",
                         rank, message.label, message.peer,
                         StringRef(channel.label)));
      return false;
    }
    channel.hasLabel = false;
    ++message.progress;
  }
  while (message.progress <= message.size) {
    size_t received = message.progress - 1;
    size_t size =
        channel.read(message.data + received, message.size - received);
    if (size == 0)
      return false;
    message.progress += size;
  }
  return true;
}

/// Follows ranks that are held up from `from` back to this one.
bool Endpoint::findCycle(int from, std::vector<bool> &seen,
                         std::string &story) const {
  seen[from] = true;
  for (int to = 0; to < numRanks; ++to) {
    Channel &channel = getChannel(from, to);
    if (channel.stuckUntil == header->epoch + 1 &&
        (to == rank || (!seen[to] && findCycle(to, seen, story)))) {
      story = formatv("; rank {0} waits for rank {1} in {2}{3}", from, to,
                      StringRef(channel.activity), story);
      return true;
    }
  }
  return false;
}

void Endpoint::waitFor(const Message &message, StringRef call) {
  Channel &channel = getChannel(rank, message.peer);
  if (std::exchange(channel.stuckUntil, header->epoch + 1) > header->epoch)
    return;
  setText(channel.activity, message.label);
  // Ranks that found nothing to do since bytes last moved still have nothing.
  std::vector<bool> seen(numRanks);
  if (std::string story; findCycle(rank, seen, story))
    fail(call, "the ranks disagree on order, and are in deadlock" + story);
}

Step Endpoint::advanceLocked(Exchange &exchange) {
  bool moved = false;
  auto advanceAll = [&](std::vector<Message> &messages, auto advanceOne) {
    std::vector<bool> isBusy(numRanks);
    erase_if(messages, [&](Message &message) {
      if (isBusy[message.peer])
        return false;
      size_t before = message.progress;
      bool isComplete = advanceOne(message);
      moved |= message.progress != before;
      isBusy[message.peer] = !isComplete;
      return isComplete;
    });
  };
  advanceAll(exchange.sends, [&](Message &message) { return send(message); });
  advanceAll(exchange.receives,
             [&](Message &message) { return receive(message, exchange.name); });
  header->epoch += moved;
  if (exchange.sends.empty() && exchange.receives.empty())
    return Step::Done;
  if (moved)
    return Step::Moved;
  for (const Message &message :
       concat<Message>(exchange.sends, exchange.receives))
    waitFor(message, exchange.name);
  return Step::Blocked;
}

Step Endpoint::advance(Exchange &exchange) {
  if (isAbandoned || header->hasFailed || (active && active != &exchange))
    return Step::Blocked;
  active = &exchange;
  if (header->isLocked.exchange(true))
    return Step::Blocked;
  Step step = advanceLocked(exchange);
  header->isLocked = false;
  if (step == Step::Done)
    active = nullptr;
  return step;
}
