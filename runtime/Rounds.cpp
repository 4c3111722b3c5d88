//===- Rounds.cpp - Collectives as rounds of messages ---------------------===//
//
// The two ends of a pair list their messages in the same order and cut them in
// the same places, so round k of one meets round k of the other.
//
//===----------------------------------------------------------------------===//

#include "Rounds.h"
#include "Alignment.h"

#include "Ragged.h"
#include <algorithm>
#include <map>

using namespace spmd_runtime;

static constexpr int64_t kAlignment = 16;
/// Up to this many bytes received, an all-reduce saves a round by having every
/// member combine everything.
static constexpr int64_t kMostRedundantBytes = 64 << 10;

static int64_t align(int64_t bytes) { return roundUp(bytes, kAlignment); }

namespace {
/// Some of the elements of a box in a buffer.
struct Region {
  int buffer;
  ElementType type;
  Ints sizes;
  Placement place;
  Range range{0, getProduct(sizes)};

  int64_t getBytes() const { return range.count * getByteWidth(type); }
  Region slice(int64_t first, int64_t count) const {
    return {buffer, type, sizes, place, {range.first + first, count}};
  }
  bool isDense() const {
    return countDenseDims(sizes, place, place) == sizes.size();
  }
  /// If it is dense.
  Address getAddress() const {
    return {buffer, (place.offset + range.first) * getByteWidth(type)};
  }
  Copy copyTo(const Region &target) const {
    return {sizes,           getByteWidth(type), {buffer}, place,
            {target.buffer}, target.place,       range};
  }
  /// The same elements, packed at `address`.
  Region packedAt(Address address) const {
    int64_t start = address.offset / getByteWidth(type) - range.first;
    return {
        address.buffer, type, sizes, {start, getRowMajorStrides(sizes)}, range};
  }
};

class RoundPlanner {
public:
  RoundPlanner(const Collective &collective, int64_t device, int64_t capacity)
      : collective(collective), device(device),
        size(collective.group.getSize()),
        self(collective.group.getCoordinate(device)),
        window(std::max<int64_t>(align(capacity / (2 * size)), 1024)) {}

  void plan(const RoundPlan::Predicate &isNative);

  std::vector<Round> rounds;
  /// Of each round.
  Ints stagingBytes;

private:
  /// Where the next bytes of one stream go.
  struct Cursor {
    size_t round = 0;
    int64_t used = 0;
  };

  /// What follows goes in rounds after all that there are.
  void startStage();
  /// Calls `use(round, chunk, done)` for each chunk of `region`, where `done`
  /// elements came before.
  template <typename Fn>
  void cut(Cursor &cursor, const Region &region, Fn use);
  Address stage(size_t round, int64_t bytes);
  Address pack(size_t round, const Region &chunk);
  Round &getRound(size_t round);

  void send(int64_t peer, const Region &region);
  void receive(int64_t peer, const Region &region);
  /// Member i combines everyone's `getTerm(i)`, and this rank gets `target`.
  template <typename Fn>
  void reduce(Fn getTerm, const Region &target);
  void addNative(int part);
  void addMessages(int part);
  void gatherShares(int part);

  int64_t getMember(int64_t i) const {
    return collective.group.getMember(device, i);
  }
  Region getBlock(int buffer) const {
    const Part &part = collective.parts[buffer / 2];
    return {buffer, part.type, part.block, {0, getRowMajorStrides(part.block)}};
  }
  /// Member `i`'s block in the larger side of a gather or scatter.
  Region getBlock(int buffer, int64_t i) const {
    const Part &part = collective.parts[buffer / 2];
    return {buffer, part.type, part.block, {part.offsets[i], part.strides}};
  }
  bool isRedundant(int part) const {
    return getBlock(2 * part).getBytes() * size <= kMostRedundantBytes;
  }
  /// What member `i` combines in an all-reduce.
  Region getShare(int buffer, int64_t i) const;

  const Collective &collective;
  const int64_t device, size, self;
  /// The bytes that one stream may have in a round.
  const int64_t window;
  size_t firstRound = 0;
  std::map<int64_t, Cursor> sends, receives;
  Cursor shared;
};
} // namespace

void RoundPlanner::startStage() {
  firstRound = rounds.size();
  sends.clear();
  receives.clear();
  shared = {};
}

Round &RoundPlanner::getRound(size_t round) {
  rounds.resize(std::max(rounds.size(), round + 1));
  stagingBytes.resize(rounds.size());
  return rounds[round];
}

template <typename Fn>
void RoundPlanner::cut(Cursor &cursor, const Region &region, Fn use) {
  int64_t width = getByteWidth(region.type);
  for (int64_t done = 0; done < region.range.count;) {
    if (cursor.used == window)
      cursor = {cursor.round + 1, 0};
    Region chunk = region.slice(done, std::min(region.range.count - done,
                                               (window - cursor.used) / width));
    getRound(firstRound + cursor.round);
    use(firstRound + cursor.round, chunk, done);
    cursor.used += align(chunk.getBytes());
    done += chunk.range.count;
  }
}

Address RoundPlanner::stage(size_t round, int64_t bytes) {
  Address start{Address::kStaging, stagingBytes[round]};
  stagingBytes[round] += align(bytes);
  return start;
}

Address RoundPlanner::pack(size_t round, const Region &chunk) {
  if (chunk.isDense())
    return chunk.getAddress();
  Address packed = stage(round, chunk.getBytes());
  rounds[round].before.push_back(chunk.copyTo(chunk.packedAt(packed)));
  return packed;
}

void RoundPlanner::send(int64_t peer, const Region &region) {
  cut(sends[peer], region, [&](size_t round, const Region &chunk, int64_t) {
    rounds[round].messages.push_back(
        {peer, pack(round, chunk), chunk.getBytes(), /*isSend=*/true});
  });
}

void RoundPlanner::receive(int64_t peer, const Region &region) {
  cut(receives[peer], region, [&](size_t round, const Region &chunk, int64_t) {
    Address data =
        chunk.isDense() ? chunk.getAddress() : stage(round, chunk.getBytes());
    rounds[round].messages.push_back({peer, data, chunk.getBytes(), false});
    if (!chunk.isDense())
      rounds[round].after.push_back(chunk.packedAt(data).copyTo(chunk));
  });
}

template <typename Fn>
void RoundPlanner::reduce(Fn getTerm, const Region &target) {
  for (int64_t i = 0; i < size; ++i)
    if (i != self)
      send(getMember(i), getTerm(i));
  cut(shared, getTerm(self),
      [&](size_t round, const Region &own, int64_t done) {
        int64_t pitch = align(own.getBytes()), count = own.range.count;
        Address terms = stage(round, pitch * size);
        for (int64_t i = 0; i < size; ++i)
          if (i != self)
            rounds[round].messages.push_back(
                {getMember(i), terms + i * pitch, own.getBytes(), false});
        rounds[round].folds.push_back(
            {own.type, collective.combiner, terms, pitch, size, self,
             pack(round, own), target.slice(done, count).getAddress(), count});
      });
}

Region RoundPlanner::getShare(int buffer, int64_t i) const {
  Region block = getBlock(buffer);
  if (isRedundant(buffer / 2))
    return block;
  int64_t count = block.range.count, share = align(divideUp(count, size));
  int64_t first = std::min(count, i * share);
  return block.slice(first, std::min(share, count - first));
}

void RoundPlanner::addNative(int part) {
  int source = 2 * part, target = source + 1;
  bool gathers = collective.kind == Kind::AllGather;
  int large = gathers ? target : source;
  Region block = getBlock(gathers ? source : target);
  bool isInOrder = true;
  for (int64_t i = 0; collective.kind != Kind::AllReduce && i < size; ++i)
    isInOrder &= getBlock(large, i).isDense() &&
                 getBlock(large, i).place.offset == i * block.range.count;
  if (isInOrder && block.range.count > 0)
    getRound(firstRound)
        .natives.push_back({block.type, {source}, {target}, block.range.count});
  if (isInOrder)
    return;
  cut(shared, block, [&](size_t number, const Region &chunk, int64_t done) {
    Address all = stage(number, chunk.getBytes() * size);
    Round &round = rounds[number];
    round.natives.push_back({chunk.type, gathers ? chunk.getAddress() : all,
                             gathers ? all : chunk.getAddress(),
                             chunk.range.count});
    for (int64_t i = 0; i < size; ++i) {
      Region spread = getBlock(large, i).slice(done, chunk.range.count);
      Region packed = spread.packedAt(all + i * chunk.getBytes());
      if (gathers)
        round.after.push_back(packed.copyTo(spread));
      else
        round.before.push_back(spread.copyTo(packed));
    }
  });
}

void RoundPlanner::addMessages(int index) {
  const Part &part = collective.parts[index];
  int source = 2 * index, target = source + 1;
  auto move = [&](int64_t sender, const Region &from, int64_t receiver,
                  const Region &to) {
    if (sender == device && receiver == device)
      getRound(firstRound).before.push_back(from.copyTo(to));
    else if (sender == device)
      send(receiver, from);
    else if (receiver == device)
      receive(sender, to);
  };
  switch (collective.kind) {
  case Kind::AllReduce:
    return reduce([&](int64_t i) { return getShare(source, i); },
                  getShare(target, self));
  case Kind::ReduceScatter:
    return reduce([&](int64_t i) { return getBlock(source, i); },
                  getBlock(target));
  case Kind::AllGather:
    for (int64_t i = 0; i < size; ++i) {
      move(getMember(i), getBlock(source), device, getBlock(target, i));
      if (i != self)
        send(getMember(i), getBlock(source));
    }
    return;
  case Kind::AllToAll:
  case Kind::Permute:
    auto deliver = [&](const Piece &piece, int64_t receiver) {
      move(piece.sender, {source, part.type, piece.sizes, piece.from}, receiver,
           {target, part.type, piece.sizes, piece.to});
    };
    for (int64_t i = 0; i < size; ++i) {
      int64_t peer = getMember(i);
      if (part.resplits.empty()) {
        for (const Piece &piece : part.pieces[peer])
          deliver(piece, peer);
        continue;
      }
      if (auto sent = part.findPiece(device, peer))
        deliver(*sent, peer);
      if (auto received = part.findPiece(peer, device); received && i != self)
        deliver(*received, device);
    }
    return;
  }
}

void RoundPlanner::gatherShares(int part) {
  for (int64_t i = 0; i < size && !isRedundant(part); ++i) {
    if (i == self)
      continue;
    send(getMember(i), getShare(2 * part + 1, self));
    receive(getMember(i), getShare(2 * part + 1, i));
  }
}

void RoundPlanner::plan(const RoundPlan::Predicate &isNative) {
  if (!collective.ragged.empty())
    return void(getRound(0));
  std::vector<int> byMessages;
  bool isExchange =
      collective.kind == Kind::AllToAll || collective.kind == Kind::Permute;
  for (int part = 0; part < std::ssize(collective.parts); ++part) {
    if (size > 1 && !isExchange && isNative &&
        isNative(collective, collective.parts[part]))
      addNative(part);
    else
      byMessages.push_back(part);
  }
  // A part that every member combines may be in place, so it must be sent in
  // the round that overwrites it. After unequal shares, the rounds would
  // differ.
  if (collective.kind == Kind::AllReduce)
    std::ranges::stable_partition(byMessages,
                                  [&](int part) { return isRedundant(part); });
  startStage();
  for (int part : byMessages)
    addMessages(part);
  if (collective.kind != Kind::AllReduce)
    return;
  startStage();
  for (int part : byMessages)
    gatherShares(part);
}

const Round &Round::complete(const Collective &collective, int64_t device,
                             const Memory &memory, Round &storage) const {
  if (!collective.isPointToPoint && collective.ragged.empty())
    return *this;
  storage = *this;
  std::erase_if(storage.messages, [&](const Message &message) {
    return !memory.buffers[message.data.buffer];
  });
  if (collective.ragged.empty())
    return storage;
  const Axes &members = collective.ragged.front().members;
  for (int64_t i = 0; i < members.getSize(); ++i) {
    Run sent = getRun(collective, memory.buffers[2], i),
        received = getRun(collective, memory.buffers[3], i);
    Address source{0, sent.offset}, target{1, received.offset};
    int64_t peer = members.getMember(device, i);
    if (peer == device && sent.bytes != 0)
      storage.before.push_back({{sent.bytes},
                                1,
                                source,
                                {0, {1}},
                                target,
                                {0, {1}},
                                {0, sent.bytes}});
    if (peer != device && sent.bytes != 0)
      storage.messages.push_back({peer, source, sent.bytes, /*isSend=*/true});
    if (peer != device && received.bytes != 0)
      storage.messages.push_back(
          {peer, target, received.bytes, /*isSend=*/false});
  }
  return storage;
}

RoundPlan::RoundPlan(const Manifest &manifest, int64_t device, int64_t capacity,
                     const Predicate &isNative) {
  for (const Collective &collective : manifest.collectives) {
    RoundPlanner planner(collective, device, capacity);
    planner.plan(isNative);
    rounds.push_back(std::move(planner.rounds));
    for (int64_t bytes : planner.stagingBytes)
      stagingBytes = std::max(stagingBytes, bytes);
  }
}
