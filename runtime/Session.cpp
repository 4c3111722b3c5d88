//===- Session.cpp - Load programs, and create and run sessions -----------===//

#include "Session.h"
#include "Elements.h"
#include "spmd/Launcher.h"

#include <algorithm>

using namespace spmd_runtime;

static constexpr double kDefaultTimeoutSeconds = 300;
/// Clocks count nanoseconds in 64 bits.
static constexpr double kLongestTimeoutSeconds = 1e9;

static double chooseTimeout(double seconds) {
  return seconds > 0 ? std::min(seconds, kLongestTimeoutSeconds)
                     : kDefaultTimeoutSeconds;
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

int64_t spmdGetLaunchedRank() {
  std::optional<Launcher> launcher = findLauncher();
  return launcher && launcher->count != 1 ? launcher->rank : -1;
}

SpmdStatus
spmdShareAmongProcesses(const void *data, int64_t bytes, double timeoutSeconds,
                        void (*receive)(void *, const void *, int64_t),
                        void *context) {
  return catchFailures([&] {
    Health health(chooseTimeout(timeoutSeconds));
    ProcessGroup processes(joinMpi(health.timeout.count()), health);
    processes.agreeOn("compiling a program");
    processes.broadcast(&bytes, sizeof(bytes));
    std::vector<char> shared(bytes);
    if (processes.getIndex() == 0)
      std::copy_n(static_cast<const char *>(data), bytes, shared.data());
    processes.broadcast(shared.data(), bytes);
    receive(context, shared.data(), bytes);
  });
}

/// Checks that all the processes have one program, and names it.
static std::string checkProcesses(const SpmdSession &session) {
  session.processes.agreeOn("starting a program");
  int64_t count = session.processes.getSize(),
          devices = session.manifest.devices;
  if (count != devices && (count > 1 || session.backend == "mpi"))
    throw Failure("the program is for " + std::to_string(devices) +
                  " devices, but " + nameRank(session.processes.getIndex()) +
                  " is one of " + std::to_string(count) +
                  " processes; start it with mpirun -n " +
                  std::to_string(devices));
  const int64_t *words = session.program.manifest;
  static std::atomic<int64_t> numSessions = 0;
  std::vector<Ints> all = session.processes.allGather(
      {hashBytes(reinterpret_cast<const char *>(words), 8 * words[1]),
       ++numSessions});
  for (int64_t process = 1; process < count; ++process)
    if (all[process][0] != all[0][0])
      throw Failure(nameRank(process) + " has another program than rank 0");
  return "program " + std::to_string(all[0][1]);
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
    : program(program), manifest(decodeManifest(program)),
      poisons(options.poison), backend(chooseBackend(program, options)),
      health(chooseTimeout(options.timeoutSeconds)),
      processes(findProcesses(backend, options, health), health),
      name(checkProcesses(*this)) {
  Setup setup{this->program, manifest, options, processes, health};
  Devices devices = backend == "cpu"   ? createThreadDevices(setup)
                    : backend == "mpi" ? createMessageDevices(setup)
                                       : createCudaDevices(setup);
  Ints numbers = processes.getOwnDevices(manifest.devices);
  for (size_t i = 0; i < numbers.size(); ++i)
    ranks[numbers[i]] = {this, numbers[i], /*lent=*/{}, std::move(devices[i])};
  bool hasIdleCores = backend == "cuda" && std::ssize(numbers) < countCores();
  threads.emplace(numbers, health, hasIdleCores);
}

std::unique_lock<std::mutex> SpmdSession::takeTurn() const {
  static std::mutex gpus;
  return backend == "cuda" && manifest.devices > 1
             ? std::unique_lock(gpus)
             : std::unique_lock<std::mutex>();
}

void SpmdSession::runTogether(RankThreads::Task task) {
  std::unique_lock turn = takeTurn();
  try {
    threads->run(std::move(task),
                 [this](int64_t number) { ranks.at(number).device->abort(); });
  } catch (const Failure &) {
    for (auto &[number, rank] : ranks)
      rank.device->retire();
    throw;
  }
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
  ++numSteps;
  versions.startStep();
  for (const Tensor &result : manifest.results)
    if (result.argument >= 0)
      versions.overwrite(result.argument);
  copiedInLastStep = 0;
  runTogether([this, profiles, mayReplay](int64_t number, Activity &activity) {
    SpmdRank &rank = ranks.at(number);
    Device &device = *rank.device;
    rank.activity = &activity;
    rank.marked.reset();
    if (poisons)
      device.write(rank.arena, manifest.arenaBytes,
                   [&](char *arena) { poison(arena, manifest.arenaBytes); });
    auto step = [&] {
      std::ranges::fill(rank.counters.calls, 0);
      rank.counters.flops = rank.counters.lookups = 0;
      rank.counters.sentBytes.clear();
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

const char *spmdGetMissingPackages(SpmdStatus error) {
  return error ? error->missingPackages : "";
}

const char *spmdGetErrorMessage(SpmdStatus error) {
  return error->message.c_str();
}
void spmdDestroyError(SpmdStatus error) { delete error; }

SpmdStatus spmdCreateSession(const SpmdProgram *program,
                             const SpmdOptions *options, SpmdSession **result) {
  return catchFailures([&] {
    std::unique_ptr<SpmdSession, void (*)(SpmdSession *)> session(
        new SpmdSession(*program, options ? *options : SpmdOptions{}),
        spmdDestroySession);
    bool defers = options && options->defersArguments;
    SpmdSession *self = session.get();
    session->runTogether([self](int64_t number, Activity &activity) {
      activity.enter("connecting");
      self->ranks.at(number).device->connect();
    });
    // A lack of memory is no reason to abort what other sessions share.
    session->threads->run(
        [self, defers](int64_t number, Activity &activity) {
          activity.enter("allocating");
          allocate(self->ranks.at(number), defers);
        },
        /*onFailure=*/nullptr);
    *result = session.release();
  });
}

void spmdDestroySession(SpmdSession *session) {
  if (!session || session->threads->isStuck())
    return;
  std::unique_lock turn = session->takeTurn();
  delete session;
}

SpmdStatus spmdRunStep(SpmdSession *session) {
  return catchFailures(*session, "starting a step", [&] {
    session->agreeOn("running a step");
    session->runStep(/*profiles=*/false);
  });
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
  return catchFailures(*session, "meeting the other processes", [&] {
    session->agreeOn("meeting over " + std::to_string(bytes) + " bytes");
    if (bytes != 0)
      session->processes.broadcast(data, bytes);
  });
}

void spmdGetActivity(const SpmdSession *session, char *text, int64_t capacity) {
  std::snprintf(text, capacity, "%s", session->threads->describe().c_str());
}
