//===- Session.cpp - Load programs, and create and run sessions -----------===//

#include "Session.h"
#include "Elements.h"
#include "Libraries.h"

#include <algorithm>
#include <cstring>
#include <elf.h>
#include <fstream>

using namespace spmd_runtime;

static constexpr double kDefaultTimeoutSeconds = 300;
/// Clocks count nanoseconds in 64 bits.
static constexpr double kLongestTimeoutSeconds = 1e9;

static Manifest decode(const SpmdProgram &program) {
  if (std::optional<Manifest> manifest = Manifest::decode(program.manifest))
    return std::move(*manifest);
  throw Failure("the program's manifest has format " +
                std::to_string(program.manifest[0]) +
                " or is damaged; this runtime reads format " +
                std::to_string(kManifestVersion));
}

static std::string chooseBackend(const SpmdProgram &program,
                                 const SpmdOptions &options) {
  std::string target = program.kernels ? "cuda" : "cpu";
  std::string name = options.backend ? options.backend : target;
  if (name != "cpu" && name != "mpi" && name != "cuda")
    throw Failure("there is no back end '" + name +
                  "'; there are 'cpu', 'mpi' and 'cuda'");
  if ((name == "cuda") != (target == "cuda"))
    throw Failure("the program was lowered with target=" + target +
                  ", which the back end '" + name + "' cannot run");
  if (name != "cpu" && options.collectiveSeconds)
    throw Failure("only the back end 'cpu' can delay its collectives");
  return name;
}

static const SpmdProcesses *findProcesses(const std::string &backend,
                                          const SpmdOptions &options,
                                          const Health &health) {
  if (backend == "cpu")
    return nullptr;
  if (options.processes || (backend == "cuda" && !isLaunchedByMpi()))
    return options.processes;
  return joinMpi(health.timeout.count());
}

static void checkProcesses(const SpmdSession &session) {
  int64_t count = session.processes.getSize(),
          devices = session.manifest.devices;
  if (count != devices && (count > 1 || session.backend == "mpi"))
    throw Failure("the program is for " + std::to_string(devices) +
                  " devices, but " + nameRank(session.processes.getIndex()) +
                  " is one of " + std::to_string(count) +
                  " processes; start it with mpirun -n " +
                  std::to_string(devices));
  const int64_t *words = session.program.manifest;
  std::vector<Ints> hashes = session.processes.allGather(
      {hashBytes(reinterpret_cast<const char *>(words), 8 * words[1])});
  for (int64_t process = 1; process < count; ++process)
    if (hashes[process] != hashes[0])
      throw Failure(nameRank(process) + " has another program than rank 0");
}

char *SpmdRank::getExtra(Extra extra) const {
  return static_cast<char *>(
      arguments[session->manifest.arguments.size() + int(extra)]);
}

char *SpmdRank::getOwnArgument(int64_t index) {
  if (!own[index])
    own[index] =
        device->allocate(session->manifest.arguments[index].getLocalBytes());
  return own[index];
}

char *SpmdRank::findResult(const Tensor &result) {
  return result.argument < 0 ? arena + result.offset
                             : getOwnArgument(result.argument);
}

static void allocate(SpmdRank &rank, bool defersArguments) {
  const Manifest &manifest = rank.session->manifest;
  Device &device = *rank.device;
  size_t count = manifest.arguments.size();
  rank.lent.resize(count);
  rank.own.resize(count);
  for (size_t i = 0; i < count; ++i)
    rank.arguments.push_back(defersArguments ? nullptr
                                             : rank.getOwnArgument(i));
  rank.arena = device.allocate(manifest.arenaBytes);
  rank.arguments.push_back(const_cast<void *>(
      device.share(rank.session->program.constants, manifest.constantBytes)));
  rank.arguments.push_back(device.allocate(sizeof(int64_t)));
  rank.arguments.push_back(device.allocate(manifest.scratchBytes));
  rank.counters.calls.resize(manifest.collectives.size());
}

SpmdSession::SpmdSession(const SpmdProgram &program, const SpmdOptions &options)
    : program(program), manifest(decode(program)), poisons(options.poison),
      backend(chooseBackend(program, options)),
      health(options.timeoutSeconds > 0
                 ? std::min(options.timeoutSeconds, kLongestTimeoutSeconds)
                 : kDefaultTimeoutSeconds),
      processes(findProcesses(backend, options, health), health) {
  checkProcesses(*this);
  Setup setup{this->program, manifest, options, processes, health};
  Devices devices = backend == "cpu"   ? createThreadDevices(setup)
                    : backend == "mpi" ? createMessageDevices(setup)
                                       : createCudaDevices(setup);
  Ints numbers = processes.getOwnDevices(manifest.devices);
  for (size_t i = 0; i < numbers.size(); ++i)
    ranks[numbers[i]] = {this, numbers[i], /*lent=*/{}, std::move(devices[i])};
  bool hasIdleCores = backend == "cuda" && std::ssize(numbers) < countCores();
  crew.emplace(numbers, health, hasIdleCores,
               [this](int64_t number) { ranks.at(number).device->abort(); });
}

void SpmdSession::runStep(bool profiles) {
  health.throwIfFailed();
  // A replay would use the addresses of an earlier step's shards.
  bool mayReplay = !profiles;
  for (auto &[number, rank] : ranks) {
    for (size_t i = 0; i < rank.lent.size(); ++i) {
      char *lent = rank.lent[i].get();
      rank.arguments[i] = lent ? lent : rank.getOwnArgument(i);
      mayReplay &= !lent;
    }
  }
  crew->run([this, profiles, mayReplay](int64_t number, Activity &activity) {
    SpmdRank &rank = ranks.at(number);
    Device &device = *rank.device;
    rank.activity = &activity;
    rank.marked.reset();
    if (poisons)
      device.write(rank.arena, manifest.arenaBytes,
                   [&](char *arena) { poison(arena, manifest.arenaBytes); });
    auto step = [&] {
      std::ranges::fill(rank.counters.calls, 0);
      rank.counters.flops = 0;
      device.clear(rank.getExtra(Extra::Lookups), sizeof(int64_t));
      if (profiles) {
        rank.marked.emplace();
        device.mark();
      }
      program.step(&rank, number, rank.arguments.data(), rank.arena);
      if (profiles)
        device.mark();
    };
    device.run(step, mayReplay, activity);
  });
}

const char *spmdGetErrorMessage(SpmdStatus error) {
  return error->message.c_str();
}
void spmdDestroyError(SpmdStatus error) { delete error; }

/// Whether this processor has the instructions of x86-64-v`level`.
static bool hasProcessorLevel(int64_t level) {
#ifdef __x86_64__
  if (level >= 4)
    return __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bw");
  if (level == 3)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
  return true;
}

/// The dynamic linker would crash on a file that is cut short.
static void checkLength(const char *path) {
  Elf64_Ehdr header{};
  std::ifstream(path).read(reinterpret_cast<char *>(&header), sizeof(header));
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
      header.e_shoff + header.e_shnum * uint64_t(header.e_shentsize) >
          std::filesystem::file_size(path))
    throw Failure(std::string(path) + " is truncated");
}

SpmdStatus spmdLoadProgram(const char *path, const SpmdProgram **program) {
  return catchFailures([&] {
    const char *advice = "it must be what `shard-run --compile` writes";
    checkLength(path);
    // The dynamic linker would search for a bare name.
    Library library(std::filesystem::absolute(path), "the program", advice);
    auto *found = static_cast<SpmdProgram *>(library.find(kProgramSymbol));
    if (!found)
      throw Failure(std::string(path) + " holds no program; " + advice);
    decode(*found);
    if (int64_t level = *library.get<int64_t>(kProcessorSymbol);
        !hasProcessorLevel(level))
      throw Failure(std::string(path) + " needs an x86-64-v" +
                    std::to_string(level) +
                    " processor; compile it again with a lower --processor");
    *program = found;
  });
}

SpmdStatus spmdCreateSession(const SpmdProgram *program,
                             const SpmdOptions *options, SpmdSession **result) {
  return catchFailures([&] {
    std::unique_ptr<SpmdSession, void (*)(SpmdSession *)> session(
        new SpmdSession(*program, options ? *options : SpmdOptions{}),
        spmdDestroySession);
    bool defers = options && options->defersArguments;
    session->crew->run(
        [self = session.get(), defers](int64_t number, Activity &activity) {
          activity.enter("connecting");
          self->ranks.at(number).device->connect();
          activity.enter("allocating");
          allocate(self->ranks.at(number), defers);
        });
    *result = session.release();
  });
}

void spmdDestroySession(SpmdSession *session) {
  if (!session)
    return;
  // Nobody is left to tell of a failure here, after which ranks abort instead.
  spmdDestroyError(catchFailures([&] {
    session->crew->run([session](int64_t number, Activity &activity) {
      activity.enter("disconnecting");
      session->ranks.at(number).device->disconnect();
    });
  }));
  if (!session->crew->isStuck())
    delete session;
}

SpmdStatus spmdRunStep(SpmdSession *session) {
  return catchFailures([&] { session->runStep(/*profiles=*/false); });
}

int64_t spmdGetRankMemory(const SpmdSession *session) {
  return session->ranks.begin()->second.device->getMemory();
}

int64_t spmdGetProcessIndex(const SpmdSession *session) {
  return session->processes.getIndex();
}

int64_t spmdGetNumProcesses(const SpmdSession *session) {
  return session->processes.getSize();
}

SpmdStatus spmdBroadcast(SpmdSession *session, void *data, int64_t bytes) {
  return catchFailures(*session, "meeting the other processes",
                       [&] { session->processes.broadcast(data, bytes); });
}

void spmdGetActivity(const SpmdSession *session, char *text, int64_t capacity) {
  std::snprintf(text, capacity, "%s", session->crew->describe().c_str());
}
