//===- Session.cpp - The C interface --------------------------------------===//

#include "Backend.h"
#include "Counters.h"
#include "Shards.h"
#include "spmd/runtime.h"

#include <atomic>
#include <cstring>
#include <mutex>

using namespace spmd_runtime;

struct SpmdError {
  std::string message;
};

struct SpmdRank {
  SpmdSession *session;
  int64_t device;
  std::vector<void *> arguments;
  char *arena;
  Counters counters;
};

struct SpmdSession {
  SpmdProgram program;
  Manifest manifest;
  bool poisons;
  std::unique_ptr<Backend> backend;
  std::map<int64_t, SpmdRank> ranks;
  /// Of one rank.
  int64_t allocatedBytes = 0;
  std::string counters;

  /// The first failure of any rank. It ends the session's use.
  std::string failure;
  std::once_flag isFirstFailure;
  std::atomic<bool> hasFailed = false;
};

template <typename Fn>
static SpmdStatus catchFailures(Fn body) {
  try {
    body();
    return nullptr;
  } catch (const std::exception &error) {
    return new SpmdError{error.what()};
  }
}

/// Runs a call that compiled code makes, which has no way to see a failure. The
/// manifest has `count` operations of its kind.
template <typename Fn>
static void callInStep(SpmdRank *rank, const char *operation, int64_t number,
                       int64_t count, Fn body) {
  SpmdSession &session = *rank->session;
  try {
    if (number < 0 || number >= count)
      throw Failure("the manifest has only " + std::to_string(count));
    if (!session.hasFailed)
      body(*session.backend);
  } catch (const std::exception &error) {
    std::call_once(session.isFirstFailure, [&] {
      session.failure = "rank " + std::to_string(rank->device) + ", in " +
                        operation + " " + std::to_string(number) + ": " +
                        error.what();
    });
    session.hasFailed = true;
    session.backend->abort();
  }
}

static std::unique_ptr<Backend> createBackend(const std::string &name,
                                              const Manifest &manifest) {
  if (name == "cpu")
    return createThreadBackend(manifest);
  throw Failure("there is no back end '" + name + "'; this release has 'cpu'");
}

static const Tensor &getTensor(const std::vector<Tensor> &all, int64_t index) {
  if (index < 0 || size_t(index) >= all.size())
    throw Failure("index " + std::to_string(index) + " is not below " +
                  std::to_string(all.size()));
  return all[index];
}

/// All ones is a NaN in every float type.
static void poison(char *memory, int64_t bytes) {
  std::memset(memory, 0xff, bytes);
}

const char *spmdGetErrorMessage(SpmdStatus error) {
  return error->message.c_str();
}
void spmdDestroyError(SpmdStatus error) { delete error; }

SpmdStatus spmdCreateSession(const SpmdProgram *program,
                             const SpmdOptions *given, SpmdSession **result) {
  SpmdOptions options = given ? *given : SpmdOptions{};
  return catchFailures([&] {
    std::optional<Manifest> manifest = Manifest::decode(program->manifest);
    if (!manifest)
      throw Failure("the program's manifest has format " +
                    std::to_string(program->manifest[0]) +
                    " or is damaged; this runtime reads format " +
                    std::to_string(kManifestVersion));
    std::unique_ptr<SpmdSession> session(
        new SpmdSession{*program, std::move(*manifest), options.poison != 0});
    session->backend = createBackend(options.backend ? options.backend : "cpu",
                                     session->manifest);
    for (int64_t device : session->backend->getDevices()) {
      session->allocatedBytes = 0;
      auto allocate = [&](int64_t bytes) {
        session->allocatedBytes += bytes;
        return static_cast<char *>(session->backend->allocate(device, bytes));
      };
      SpmdRank &rank = session->ranks[device] = {session.get(), device};
      for (const Tensor &argument : session->manifest.arguments)
        rank.arguments.push_back(allocate(getLocalBytes(argument)));
      rank.arena = allocate(session->manifest.arenaBytes);
      rank.counters.calls.resize(session->manifest.collectives.size());
    }
    *result = session.release();
  });
}

void spmdDestroySession(SpmdSession *session) { delete session; }

SpmdStatus spmdSetArgument(SpmdSession *session, int64_t index,
                           const void *whole) {
  return catchFailures([&] {
    const Tensor &tensor = getTensor(session->manifest.arguments, index);
    for (auto &[device, rank] : session->ranks)
      session->backend->map(device, rank.arguments[index],
                            getLocalBytes(tensor), [&](char *local) {
                              if (session->poisons)
                                poison(local, getLocalBytes(tensor));
                              splitShard(tensor, device, whole, local);
                            });
  });
}

SpmdStatus spmdRunStep(SpmdSession *session) {
  return catchFailures([&] {
    int64_t bytes = session->manifest.arenaBytes;
    for (auto &[device, rank] : session->ranks) {
      std::ranges::fill(rank.counters.calls, 0);
      rank.counters.flops = rank.counters.lookups = 0;
      if (session->poisons)
        session->backend->map(device, rank.arena, bytes,
                              [&](char *arena) { poison(arena, bytes); });
    }
    if (!session->hasFailed)
      session->backend->runOnEach([&](int64_t device) {
        SpmdRank &rank = session->ranks.at(device);
        session->program.step(&rank, device, rank.arguments.data(), rank.arena);
      });
    if (session->hasFailed)
      throw Failure(session->failure);
  });
}

SpmdStatus spmdGetResult(SpmdSession *session, int64_t index, void *whole,
                         int *replicasAgree) {
  return catchFailures([&] {
    const Tensor &tensor = getTensor(session->manifest.results, index);
    Assembler assembler(tensor, whole);
    for (auto &[device, rank] : session->ranks)
      session->backend->map(device,
                            tensor.argument < 0
                                ? rank.arena + tensor.offset
                                : rank.arguments[tensor.argument],
                            getLocalBytes(tensor),
                            [&](char *local) { assembler.add(device, local); });
    bool agree = assembler.finish();
    if (replicasAgree)
      *replicasAgree = agree;
  });
}

const char *spmdGetCounters(SpmdSession *session) {
  std::vector<Counters> all;
  for (const auto &[device, rank] : session->ranks)
    all.push_back(rank.counters);
  session->counters =
      formatCounters(session->manifest, all, session->allocatedBytes);
  return session->counters.c_str();
}

void spmdStart(SpmdRank *rank, int64_t collective, void *const *buffers) {
  callInStep(rank, "collective", collective, rank->counters.calls.size(),
             [&](Backend &backend) {
               ++rank->counters.calls[collective];
               backend.start(rank->device, collective, buffers);
             });
}

void spmdWait(SpmdRank *rank, int64_t collective) {
  callInStep(rank, "collective", collective, rank->counters.calls.size(),
             [&](Backend &backend) { backend.wait(rank->device, collective); });
}

void spmdMultiply(SpmdRank *rank, int64_t number, const void *lhs,
                  const void *rhs, void *result) {
  const std::vector<Product> &products = rank->session->manifest.products;
  callInStep(rank, "product", number, products.size(), [&](Backend &backend) {
    const Product &product = products[number];
    rank->counters.flops += product.isConvolution ? 0 : product.getFlops();
    backend.multiply(rank->device, product, lhs, rhs, result);
  });
}

void spmdCountLookups(SpmdRank *rank, int64_t rows) {
  rank->counters.lookups += rows;
}

int32_t spmdIsHealthy(SpmdRank *rank) { return !rank->session->hasFailed; }
