//===- Shards.cpp - Between whole tensors and their shards ----------------===//

#include "Elements.h"
#include "Session.h"

#include <algorithm>
#include <cstring>

using namespace spmd_runtime;

namespace {
/// The elements that a device really holds, without padding.
struct Shard {
  Shard(const Tensor &tensor, int64_t device)
      : sizes(tensor.getLocalShape()), width(getByteWidth(tensor.type)) {
    Ints shape = tensor.getStoredShape();
    inWhole.strides = getRowMajorStrides(shape);
    inLocal.strides = getRowMajorStrides(sizes);
    for (size_t i = 0; i < sizes.size(); ++i) {
      int64_t start = tensor.dims[i].getCoordinate(device) * sizes[i];
      inWhole.offset += start * inWhole.strides[i];
      sizes[i] = std::clamp<int64_t>(shape[i] - start, 0, sizes[i]);
    }
  }

  void move(const Reordering &mover, const char *local) const {
    forEachRun(sizes, inWhole, inLocal,
               [&](int64_t first, int64_t offset, int64_t count) {
                 mover.move(first, count,
                            const_cast<char *>(local) + offset * width);
               });
  }
  int64_t hash(const char *local) const {
    int64_t sum = 0;
    forEachRun(
        sizes, inLocal, inLocal, [&](int64_t offset, int64_t, int64_t count) {
          sum = 31 * sum + hashBytes(local + offset * width, count * width);
        });
    return sum;
  }

  Ints sizes;
  int64_t width;
  Placement inWhole, inLocal;
};

/// Hands out the elements of one result.
class ResultReader {
public:
  ResultReader(SpmdSession &session, const Tensor &tensor, Locator locate);

  bool doReplicasAgree() const;
  void write(bool gathers, const Reordering &mover) const;

private:
  void read(int64_t device, const std::function<void(const char *)> &use) const;
  /// Copies the block of `device`, for process `reader` alone.
  std::vector<char> fetch(int64_t device, int64_t reader) const;

  SpmdSession &session;
  const Tensor &tensor;
  Locator locate;
  /// By the offset of a shard, and then by term, the devices that hold it.
  std::map<int64_t, std::map<int64_t, Ints>> holders;
};

/// A whole tensor in memory, for a mover.
struct Whole {
  char *data;
  int64_t width;
};
} // namespace

ResultReader::ResultReader(SpmdSession &session, const Tensor &tensor,
                           Locator locate)
    : session(session), tensor(tensor), locate(std::move(locate)) {
  for (int64_t device = 0; device < session.manifest.devices; ++device)
    if (Shard shard(tensor, device); getProduct(shard.sizes) != 0)
      holders[shard.inWhole.offset][tensor.partial.getCoordinate(device)]
          .push_back(device);
}

void ResultReader::read(int64_t device,
                        const std::function<void(const char *)> &use) const {
  SpmdRank &rank = session.ranks.at(device);
  rank.device->read(locate(rank), tensor.getLocalBytes(), use);
}

std::vector<char> ResultReader::fetch(int64_t device, int64_t reader) const {
  const ProcessGroup &processes = session.processes;
  int64_t self = processes.getIndex(), owner = processes.getOwner(device);
  if (self != owner && self != reader)
    return {};
  std::vector<char> block(tensor.getLocalBytes());
  if (self == owner)
    read(device, [&](const char *local) {
      std::copy_n(local, block.size(), block.data());
    });
  SpmdMessage message{self == owner ? reader : owner, block.data(),
                      std::ssize(block), self == owner};
  if (owner != reader)
    processes.exchange({&message, 1});
  return block;
}

bool ResultReader::doReplicasAgree() const {
  if (holders.empty() || holders.begin()->second.begin()->second.size() == 1)
    return true;
  Ints own, hashes;
  for (const auto &[device, rank] : session.ranks)
    read(device, [&](const char *local) {
      own.push_back(Shard(tensor, device).hash(local));
    });
  for (const Ints &some : session.processes.allGather(own))
    hashes.insert(hashes.end(), some.begin(), some.end());
  for (const auto &[offset, terms] : holders)
    for (const auto &[term, replicas] : terms)
      for (int64_t device : replicas)
        if (hashes[device] != hashes[replicas.front()])
          return false;
  return true;
}

void ResultReader::write(bool gathers, const Reordering &mover) const {
  const ProcessGroup &processes = session.processes;
  for (const auto &[offset, terms] : holders) {
    int64_t first = terms.begin()->second.front();
    int64_t writer = gathers ? 0 : processes.getOwner(first);
    bool isWriter = writer == processes.getIndex();
    Shard shard(tensor, first);
    if (terms.size() == 1 && writer == processes.getOwner(first)) {
      if (isWriter)
        read(first, [&](const char *local) { shard.move(mover, local); });
      continue;
    }
    std::vector<std::vector<char>> blocks;
    std::vector<const char *> all;
    for (const auto &[term, replicas] : terms)
      all.push_back(
          blocks.emplace_back(fetch(replicas.front(), writer)).data());
    if (!isWriter)
      continue;
    char *total = blocks.front().data();
    if (all.size() > 1)
      combine(tensor.type, tensor.combiner, all, {&total, 1},
              getProduct(tensor.getLocalShape()));
    shard.move(mover, total);
  }
}

static Locator locateResult(const Tensor &tensor) {
  return [&tensor](SpmdRank &rank) { return rank.findResult(tensor); };
}

void spmd_runtime::assemble(SpmdSession &session, const Tensor &tensor,
                            Places places, const Locator &locate, void *data,
                            int *replicasAgree) {
  Whole whole{static_cast<char *>(data), getByteWidth(tensor.type)};
  auto write = [](void *context, int64_t first, int64_t count, void *run) {
    auto [data, width] = *static_cast<Whole *>(context);
    std::memcpy(data + first * width, run, count * width);
  };
  ResultReader reader(session, tensor, locate);
  if (replicasAgree)
    *replicasAgree = reader.doReplicasAgree();
  reader.write(
      /*gathers=*/true,
      Reordering(tensor, places, Reordering::Copies::First, write, &whole));
  session.processes.broadcast(data, getProduct(tensor.shape) * whole.width);
}

static SpmdStatus describe(const std::vector<Tensor> &all, int64_t index,
                           SpmdTensorInfo *info) {
  constexpr const char *names[][12] = {
      {"i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "f8E4M3FN",
       "f8E5M2", "i4"},
      {"i1", "ui8", "ui16", "ui32", "ui64", "f16", "bf16", "f32", "f64",
       "f8E4M3FN", "f8E5M2", "ui4"}};
  if (index < 0 || index >= std::ssize(all))
    return new SpmdError{"index " + std::to_string(index) + " is not below " +
                         std::to_string(all.size())};
  const Tensor &tensor = all[index];
  *info = {names[tensor.isUnsigned][int(tensor.type)], std::ssize(tensor.shape),
           tensor.shape.data(),
           getProduct(tensor.shape) * getByteWidth(tensor.type)};
  return nullptr;
}

int64_t spmdGetNumArguments(const SpmdSession *session) {
  return session->manifest.arguments.size();
}

int64_t spmdGetNumResults(const SpmdSession *session) {
  return session->manifest.results.size();
}

SpmdStatus spmdDescribeArgument(const SpmdSession *session, int64_t index,
                                SpmdTensorInfo *info) {
  return describe(session->manifest.arguments, index, info);
}

SpmdStatus spmdDescribeResult(const SpmdSession *session, int64_t index,
                              SpmdTensorInfo *info) {
  return describe(session->manifest.results, index, info);
}

SpmdStatus spmdReadArgument(SpmdSession *session, int64_t index, SpmdMover read,
                            void *context) {
  SpmdTensorInfo info;
  if (SpmdStatus status = spmdDescribeArgument(session, index, &info))
    return status;
  const Tensor &tensor = session->manifest.arguments[index];
  bool mayRepeat =
      tensor.combiner == Combiner::Max || tensor.combiner == Combiner::Min;
  auto fill = [&](int64_t device, const Reordering &mover, char *local) {
    if (tensor.partial.getCoordinate(device) != 0 && !mayRepeat)
      return fillNeutral(tensor.type, tensor.combiner, local,
                         getProduct(tensor.getLocalShape()));
    if (session->poisons)
      poison(local, tensor.getLocalBytes());
    Shard(tensor, device).move(mover, local);
  };
  return catchFailures(*session, "setting arg" + std::to_string(index), [&] {
    Reordering mover(tensor, getPlaces(session->program, tensor),
                     Reordering::Copies::All, read, context);
    session->versions.overwrite(index);
    for (auto &[device, rank] : session->ranks)
      rank.device->write(rank.getOwnArgument(index), tensor.getLocalBytes(),
                         [&](char *local) { fill(device, mover, local); });
  });
}

SpmdStatus spmdWriteResult(SpmdSession *session, int64_t index, int gathers,
                           SpmdMover write, void *context, int *replicasAgree) {
  SpmdTensorInfo info;
  if (SpmdStatus status = spmdDescribeResult(session, index, &info))
    return status;
  return catchFailures(*session, "getting result" + std::to_string(index), [&] {
    session->agreeOn("writing result" + std::to_string(index));
    const Tensor &tensor = session->manifest.results[index];
    ResultReader reader(*session, tensor, locateResult(tensor));
    if (replicasAgree)
      *replicasAgree = reader.doReplicasAgree();
    reader.write(gathers,
                 Reordering(tensor, getPlaces(session->program, tensor),
                            Reordering::Copies::First, write, context));
  });
}

SpmdStatus spmdSetArgument(SpmdSession *session, int64_t index,
                           const void *data) {
  SpmdTensorInfo info;
  if (SpmdStatus status = spmdDescribeArgument(session, index, &info))
    return status;
  Whole whole{static_cast<char *>(const_cast<void *>(data)),
              getByteWidth(session->manifest.arguments[index].type)};
  auto read = [](void *context, int64_t first, int64_t count, void *run) {
    auto [data, width] = *static_cast<Whole *>(context);
    std::memcpy(run, data + first * width, count * width);
  };
  return spmdReadArgument(session, index, read, &whole);
}

SpmdStatus spmdGetResult(SpmdSession *session, int64_t index, void *data,
                         int *replicasAgree) {
  SpmdTensorInfo info;
  if (SpmdStatus status = spmdDescribeResult(session, index, &info))
    return status;
  return catchFailures(*session, "getting result" + std::to_string(index), [&] {
    session->agreeOn("getting result" + std::to_string(index));
    const Tensor &tensor = session->manifest.results[index];
    assemble(*session, tensor, getPlaces(session->program, tensor),
             locateResult(tensor), data, replicasAgree);
  });
}
