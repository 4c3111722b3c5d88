//===- KeptShards.cpp - Tensors that stay on the ranks --------------------===//

#include "Elements.h"
#include "Session.h"

#include <utility>

using namespace spmd_runtime;

struct SpmdShards {
  SpmdShards(const SpmdSession &session, const Tensor &tensor)
      : tensor(tensor), backend(session.backend),
        numDevices(session.manifest.devices),
        numProcesses(session.processes.getSize()) {
    Places given = getPlaces(session.program, tensor);
    places.assign(given.begin(), given.end());
  }

  bool isOnRanksOf(const SpmdSession &session) const {
    return backend == session.backend &&
           numDevices == session.manifest.devices &&
           numProcesses == session.processes.getSize();
  }

  const Tensor tensor;
  const std::string backend;
  const int64_t numDevices, numProcesses;
  const ArgumentVersions::Version version = ArgumentVersions::create();
  /// A copy, as the program may go before these do.
  std::vector<int32_t> places;
  /// For each rank of this process, until a result takes them over.
  std::map<int64_t, Block> blocks;
  /// Which value it is, in the same words in every process. Each process makes
  /// shards on its own, so no count of them would do.
  std::string origin;
};

/// Whether each device holds the same elements of both, in the same places.
static bool areStoredAlike(const SpmdShards &shards, const Tensor &b,
                           Places places) {
  const Tensor &a = shards.tensor;
  // Two meshes may spell one split differently.
  auto splitAlike = [&](const Axes &x, const Axes &y) {
    for (int64_t device = 0; device < shards.numDevices; ++device)
      if (x.getCoordinate(device) != y.getCoordinate(device))
        return false;
    return true;
  };
  return a.type == b.type && a.isUnsigned == b.isUnsigned &&
         a.shape == b.shape && std::ranges::equal(a.dims, b.dims, splitAlike) &&
         splitAlike(a.partial, b.partial) &&
         (a.partial.getSize() == 1 || a.combiner == b.combiner) &&
         a.order.dim == b.order.dim && a.order.shards == b.order.shards &&
         a.order.hot == b.order.hot &&
         std::ranges::equal(shards.places, places);
}

/// Says why `shards` are of no use to `session`, if they are not.
static const char *findObstacle(const SpmdSession &session,
                                const SpmdShards &shards) {
  if (shards.blocks.empty())
    return "have given their memory to a result";
  return shards.isOnRanksOf(session) ? nullptr : "are on other ranks";
}

static const char *findObstacle(const SpmdSession &session,
                                const SpmdShards &shards, int64_t index) {
  if (const char *obstacle = findObstacle(session, shards))
    return obstacle;
  const Tensor &argument = session.manifest.arguments[index];
  return areStoredAlike(shards, argument, getPlaces(session.program, argument))
             ? nullptr
             : "have another type or sharding than it has";
}

static void checkArguments(const SpmdSession &session,
                           std::span<SpmdShards *const> arguments) {
  auto refuse = [](int64_t index, const std::string &obstacle) {
    throw Failure("the shards for arg" + std::to_string(index) + " " +
                  obstacle);
  };
  std::map<const SpmdShards *, int> uses;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i])
      continue;
    ++uses[arguments[i]];
    if (const char *obstacle = findObstacle(session, *arguments[i], i))
      refuse(i, obstacle);
  }
  for (const Tensor &result : session.manifest.results)
    if (result.argument >= 0 && uses[arguments[result.argument]] > 1)
      refuse(result.argument,
             "will be overwritten, so they cannot serve another argument too");
}

static std::unique_ptr<SpmdShards> keepResult(SpmdSession &session,
                                              const Tensor &result) {
  auto shards = std::make_unique<SpmdShards>(session, result);
  bool copies = false;
  for (auto &[number, rank] : session.ranks) {
    Block &block = shards->blocks[number];
    if (result.argument >= 0)
      block = std::move(rank.lent[result.argument]);
    if (block)
      continue;
    // The next step will use this memory again.
    if (result.argument < 0 &&
        (block = rank.device->detach(rank.findResult(result),
                                     result.getLocalBytes())))
      continue;
    block = rank.device->allocateBlock(result.getLocalBytes());
    rank.device->copy(block.get(), rank.findResult(result),
                      result.getLocalBytes());
    copies = true;
  }
  session.copiedInLastStep += copies ? result.getLocalBytes() : 0;
  return shards;
}

/// Names a tensor by a hash of samples, since a process need not read it all.
static std::string describeValues(const char *whole, int64_t bytes) {
  constexpr int64_t kNumSamples = 1024, kSampleBytes = 64;
  int64_t pitch = std::max(bytes / kNumSamples, kSampleBytes);
  std::string samples;
  for (int64_t start = 0; start < bytes; start += pitch)
    samples.append(whole + start, std::min(kSampleBytes, bytes - start));
  return "values #" +
         std::to_string(uint32_t(hashBytes(samples.data(), samples.size())));
}

static std::string describeArguments(std::span<SpmdShards *const> arguments) {
  std::string origins;
  for (const SpmdShards *shards : arguments)
    origins += (shards ? shards->origin : "") + ";";
  return "arguments #" +
         std::to_string(uint32_t(hashBytes(origins.data(), origins.size())));
}

/// `fill` sets argument `index`.
static SpmdStatus createShards(SpmdSession *session, int64_t index,
                               std::string origin,
                               const std::function<SpmdStatus()> &fill,
                               SpmdShards **result) {
  const Tensor &tensor = session->manifest.arguments[index];
  auto shards = std::make_unique<SpmdShards>(*session, tensor);
  shards->origin = std::move(origin);
  if (SpmdStatus status = catchFailures(*session, "allocating shards", [&] {
        for (auto &[number, rank] : session->ranks)
          shards->blocks[number] =
              rank.device->allocateBlock(tensor.getLocalBytes());
      }))
    return status;
  // The blocks are filled as the argument's own memory would be.
  std::map<int64_t, char *> own;
  for (auto &[number, rank] : session->ranks)
    own[number] = std::exchange(rank.own[index], shards->blocks[number].get());
  SpmdStatus status = fill();
  for (auto &[number, rank] : session->ranks)
    rank.own[index] = own[number];
  if (!status)
    *result = shards.release();
  return status;
}

SpmdStatus spmdCreateShards(SpmdSession *session, int64_t index,
                            const void *whole, SpmdShards **result) {
  SpmdTensorInfo info;
  if (SpmdStatus status = spmdDescribeArgument(session, index, &info))
    return status;
  return createShards(
      session, index,
      describeValues(static_cast<const char *>(whole), info.bytes),
      [&] { return spmdSetArgument(session, index, whole); }, result);
}

SpmdStatus spmdReadShards(SpmdSession *session, int64_t index, SpmdMover read,
                          void *context, SpmdShards **result) {
  SpmdTensorInfo info;
  if (SpmdStatus status = spmdDescribeArgument(session, index, &info))
    return status;
  return createShards(
      session, index, "what was read for arg" + std::to_string(index),
      [&] { return spmdReadArgument(session, index, read, context); }, result);
}

void spmdDestroyShards(SpmdShards *shards) { delete shards; }

int spmdCanServeAsArgument(const SpmdSession *session, int64_t index,
                           const SpmdShards *shards) {
  return size_t(index) < session->manifest.arguments.size() &&
         !findObstacle(*session, *shards, index);
}

SpmdStatus spmdRunStepOnShards(SpmdSession *session,
                               SpmdShards *const *arguments,
                               SpmdShards **results) {
  const Manifest &manifest = session->manifest;
  size_t count = manifest.arguments.size();
  if (SpmdStatus refusal =
          catchFailures([&] { checkArguments(*session, {arguments, count}); }))
    return refusal;
  return catchFailures(*session, "running on shards", [&] {
    session->agreeOn("running a step on " +
                     describeArguments({arguments, count}));
    for (auto &[number, rank] : session->ranks)
      for (size_t i = 0; i < count; ++i)
        rank.lent[i] = arguments[i] ? arguments[i]->blocks[number] : nullptr;
    for (size_t i = 0; i < count; ++i)
      if (arguments[i])
        session->versions.lend(i, arguments[i]->version);
    // They lose their value even if the step fails.
    for (const Tensor &result : manifest.results)
      if (result.argument >= 0 && arguments[result.argument])
        arguments[result.argument]->blocks.clear();
    session->runStep(/*profiles=*/false);

    std::vector<std::unique_ptr<SpmdShards>> kept;
    kept.reserve(manifest.results.size());
    for (size_t i = 0; i < manifest.results.size(); ++i) {
      kept.push_back(keepResult(*session, manifest.results[i]));
      kept.back()->origin = "result" + std::to_string(i) + " of step " +
                            std::to_string(session->numSteps) + " of " +
                            session->name;
    }
    session->copiedBytes += session->copiedInLastStep;
    for (auto &[number, rank] : session->ranks)
      std::ranges::fill(rank.lent, nullptr);
    for (std::unique_ptr<SpmdShards> &shards : kept)
      *results++ = shards.release();
  });
}

SpmdStatus spmdAssembleShards(SpmdSession *session, const SpmdShards *shards,
                              void *whole) {
  if (const char *obstacle = findObstacle(*session, *shards))
    return new SpmdError{std::string("the shards ") + obstacle};
  const Tensor &tensor = shards->tensor;
  auto locate = [&](SpmdRank &rank) {
    return shards->blocks.at(rank.number).get();
  };
  return catchFailures(*session, "assembling shards", [&] {
    Tensor replicated{tensor.type, tensor.isUnsigned, tensor.shape,
                      std::vector<Axes>(tensor.shape.size())};
    if (!areStoredAlike(*shards, replicated, {})) {
      session->processes.agreeOn("reading " + shards->origin);
      return assemble(*session, tensor, shards->places, locate, whole, nullptr);
    }
    SpmdRank &rank = session->ranks.begin()->second;
    int64_t bytes = tensor.getLocalBytes();
    rank.device->read(locate(rank), bytes, [&](const char *local) {
      std::copy_n(local, bytes, static_cast<char *>(whole));
    });
  });
}

SpmdStatus spmdCopyBlock(SpmdSession *session, const SpmdShards *shards,
                         int64_t device, void *block, int64_t bytes) {
  if (const char *obstacle = findObstacle(*session, *shards))
    return new SpmdError{std::string("the shards ") + obstacle};
  if (!shards->blocks.contains(device))
    return new SpmdError{"device " + std::to_string(device) +
                         " is no rank of this process"};
  if (int64_t own = shards->tensor.getLocalBytes(); own != bytes)
    return new SpmdError{"a block has " + std::to_string(own) + " bytes, not " +
                         std::to_string(bytes)};
  return catchFailures(*session, "copying a block", [&] {
    session->ranks.at(device).device->read(
        shards->blocks.at(device).get(), bytes, [&](const char *local) {
          std::copy_n(local, bytes, static_cast<char *>(block));
        });
  });
}

int64_t spmdGetCopiedBytes(const SpmdSession *session) {
  return session->copiedBytes;
}
