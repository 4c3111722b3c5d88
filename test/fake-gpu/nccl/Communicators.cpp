//===- Communicators.cpp - The life of a communicator ---------------------===//

#include "nccl/Communicator.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstring>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::nccl;

static Handles<ncclComm_t, Communicator> communicators("communicator");
static char lastError[1024];

static void setLastError(StringRef text) {
  std::snprintf(lastError, sizeof(lastError), "%s", text.str().c_str());
}

Group &nccl::getGroup() {
  static thread_local Group group;
  return group;
}

NcclCall::NcclCall(const char *function, Needs needs)
    : Call(function, ncclUnhandledCudaError) {
  begin(needs, getCurrentDevice());
}

NcclCall::NcclCall(const char *function, ncclComm_t handle)
    : Call(function, ncclUnhandledCudaError) {
  begin(Needs::Nothing, communicators.getDevice(handle));
  communicator = communicators.get(*this, handle, ncclInvalidArgument);
}

NcclCall::~NcclCall() {
  if (!message.empty())
    setLastError(message);
  if (Group &group = getGroup(); group.depth > 0 && !group.error)
    group.error = getStatus();
}

bool NcclCall::requireReady() {
  if (failed())
    return false;
  checkStickyError();
  require(communicator->getEndpoint().getFailure().empty(), ncclInvalidUsage,
          "the communicator has failed, and can only be aborted");
  return require(!communicator->pending, ncclInvalidArgument,
                 "an earlier call is still in progress; poll "
                 "ncclCommGetAsyncError until it succeeds");
}

static void releaseStreams(Communicator &communicator) {
  if (communicator.pending)
    for (auto &stream : std::exchange(communicator.pending->streams, {}))
      --stream->numCallsInProgress;
}

/// Waits for the communicator's pending call, and returns its state.
static ncclResult_t settle(Call &call, Communicator &communicator,
                           Patience patience) {
  Machine &machine = call.machine;
  auto getError = [&] {
    if (machine.devices[communicator.device].stickyError)
      return ncclUnhandledCudaError;
    return communicator.getEndpoint().getFailure().empty() &&
                   communicator.state != Communicator::Aborted
               ? ncclSuccess
               : ncclInvalidUsage;
  };
  auto isOver = [&] {
    return getError() || !communicator.pending ||
           machine.isComplete(communicator.pending->work);
  };
  if (!machine.waitUntil(isOver, patience))
    return ncclInProgress;
  releaseStreams(communicator);
  auto pending = std::exchange(communicator.pending, std::nullopt);
  if (pending && pending->finish && !getError())
    pending->finish(call);
  if (StringRef failure = communicator.getEndpoint().getFailure();
      !failure.empty())
    setLastError(failure);
  return getError();
}

ncclResult_t nccl::conclude(NcclCall &call,
                            ArrayRef<std::shared_ptr<Communicator>> targets) {
  if (Group &group = getGroup(); group.depth > 0) {
    append_range(group.changing, targets);
    return ncclSuccess;
  }
  for (const std::shared_ptr<Communicator> &communicator : targets) {
    if (!communicator->isBlocking)
      return ncclInProgress;
    if (ncclResult_t error = settle(call, *communicator, std::nullopt))
      return error;
  }
  return ncclSuccess;
}

/// Has the members trade a value each, and calls `finish` with all of them when
/// the host next looks.
template <typename T>
static void gather(Call &call,
                   const std::shared_ptr<Communicator> &communicator, T value,
                   std::function<void(Call &, ArrayRef<T>)> finish) {
  auto exchange = std::make_shared<Exchange>(Exchange{call.name});
  auto values = std::make_shared<std::vector<T>>(communicator->getSize());
  char *own = exchange->addBuffer(sizeof(T));
  std::memcpy(own, &value, sizeof(T));
  std::string label = (call.name + " on " + communicator->name).str();
  for (auto [peer, slot] : zip_equal(communicator->members, *values)) {
    exchange->sends.push_back({peer, label, own, sizeof(T)});
    exchange->receives.push_back(
        {peer, label, reinterpret_cast<char *>(&slot), sizeof(T)});
  }

  Work work = [communicator, exchange, values, stalls = call.stalls](Task &) {
    if (communicator->state != Communicator::Aborted)
      return stalls ? Step::Blocked
                    : communicator->getEndpoint().advance(*exchange);
    communicator->getEndpoint().abandon();
    return Step::Done;
  };
  Root &root = *communicator->root;
  call.machine.enqueue(*root.queue, call.name, std::move(work), root.issued);
  communicator->pending = {root.issued,
                           [=](Call &later) { finish(later, *values); }};
}

static bool isBlocking(Call &call, const ncclConfig_t *config, bool otherwise) {
  if (!config)
    return otherwise;
  ncclConfig_t blank = NCCL_CONFIG_INITIALIZER;
  call.require(config->magic == blank.magic && config->size == blank.size,
               ncclInvalidArgument,
               "the config did not start from NCCL_CONFIG_INITIALIZER");
  return config->blocking == blank.blocking ? otherwise : config->blocking;
}

ncclResult_t ncclGetVersion(int *version) {
  NcclCall call(__func__, Needs::Nothing);
  *version = getSetting("FAKE_GPU_NCCL_VERSION", NCCL_VERSION_CODE);
  return call.getStatus();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  NcclCall call(__func__, Needs::Nothing);
  *id = {};
  llvm::copy(Endpoint::makeUniqueName(), id->internal);
  return call.getStatus();
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *handle, int numRanks,
                                    ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  NcclCall call(__func__, Needs::Context);
  *handle = nullptr;
  forbidDuringCapture(call);
  bool blocks = isBlocking(call, config, true);
  if (!call.require(rank >= 0 && rank < numRanks, ncclInvalidArgument,
                    formatv("there is no rank {0} among {1}", rank, numRanks)))
    return call.getStatus();
  StringRef name(id.internal, strnlen(id.internal, sizeof(id.internal)));
  auto endpoint = Endpoint::join(name, rank, numRanks, call.device);
  if (!endpoint)
    return call.fail(ncclInvalidUsage, toString(endpoint.takeError()));

  auto root = std::make_shared<Root>(
      Root{std::move(*endpoint), &call.machine.addQueue(call.device)});
  auto communicator = std::make_shared<Communicator>(
      Communicator{root, call.device, blocks, "world", {}, rank});
  append_range(communicator->members, seq(numRanks));
  *handle = communicators.add(call, communicator);
  root->family.push_back(communicator);
  call.machine.devices[call.device].hasCommunicator = true;
  gather<int>(call, communicator, call.device,
              [root, name = call.name](Call &, ArrayRef<int> devices) {
                root->devices = devices;
                for (int device : devices)
                  if (llvm::count(devices, device) > 1)
                    root->endpoint->fail(name, "two ranks are on GPU " +
                                                   Twine(device));
              });
  return conclude(call, communicator);
}

ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key,
                           ncclComm_t *childHandle, ncclConfig_t *config) {
  struct Choice {
    int color, key, rank;
  };

  NcclCall call(__func__, handle);
  *childHandle = nullptr;
  forbidDuringCapture(call);
  if (!call.requireReady())
    return call.getStatus();
  Communicator &parent = *call.communicator;
  Communicator child{
      parent.root, parent.device, isBlocking(call, config, parent.isBlocking),
      formatv("{0}/{1}:{2}", parent.name, parent.numSplits, color)};
  call.require(color >= NCCL_SPLIT_NOCOLOR, ncclInvalidArgument,
               "the color is negative");
  if (!call.require(call.machine.isComplete(parent.issued), ncclInvalidUsage,
                    "the parent has operations outstanding"))
    return call.getStatus();

  ++parent.numSplits;
  auto finish = [=, &parent](Call &later, ArrayRef<Choice> all) mutable {
    std::vector<Choice> choices = all;
    erase_if(choices, [&](Choice choice) { return choice.color != color; });
    stable_sort(choices, [](Choice a, Choice b) { return a.key < b.key; });
    for (Choice choice : choices) {
      if (choice.rank == parent.rank)
        child.rank = child.getSize();
      child.members.push_back(parent.members[choice.rank]);
    }
    // The end of a group may be acting for several devices.
    later.device = child.device;
    if (color == NCCL_SPLIT_NOCOLOR)
      return;
    auto made = std::make_shared<Communicator>(child);
    made->root->family.push_back(made);
    *childHandle = communicators.add(later, made);
  };
  gather<Choice>(call, call.communicator, {color, key, parent.rank}, finish);
  return conclude(call, call.communicator);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t *state) {
  NcclCall call(__func__, handle);
  if (call.failed())
    return call.getStatus();
  // Asking once is not polling, however fast the peers are.
  auto &pending = call.communicator->pending;
  if (pending && !std::exchange(pending->wasPolled, true))
    *state = ncclInProgress;
  else
    *state = settle(call, *call.communicator, kQueryPatience);
  return ncclSuccess;
}

/// However a communicator ends, NCCL waits for its graphs to be destroyed.
static bool requireNoGraphs(NcclCall &call) {
  return call.require(call.communicator->graphToken.use_count() == 1,
                      ncclInvalidUsage,
                      "this would hang, since a graph that uses the "
                      "communicator has not been destroyed");
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  NcclCall call(__func__, handle);
  if (!call.requireReady() || !requireNoGraphs(call) ||
      !call.require(call.communicator->state == Communicator::Open,
                    ncclInvalidArgument, "the communicator was finalized"))
    return call.getStatus();
  call.communicator->state = Communicator::Finalized;
  call.communicator->pending = {call.communicator->issued};
  return conclude(call, call.communicator);
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  if (!handle)
    return ncclSuccess;
  NcclCall call(__func__, handle);
  if (!call.requireReady() || !requireNoGraphs(call))
    return call.getStatus();
  call.communicator->pending = {call.communicator->issued};
  if (ncclResult_t error = settle(call, *call.communicator, std::nullopt))
    return error;
  call.communicator->state = Communicator::Destroyed;
  communicators.remove(handle);
  return ncclSuccess;
}

void nccl::checkAbort(Call &call, const Communicator &aborted) {
  for (const std::weak_ptr<Communicator> &relative : aborted.root->family)
    if (std::shared_ptr<Communicator> other = relative.lock())
      call.require(other->state >= Communicator::Destroyed ||
                       call.machine.isComplete(other->issued),
                   ncclInvalidUsage,
                   "this would hang on the unfinished work of " + other->name +
                       "; abort the communicators in one group");
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  if (!handle)
    return ncclSuccess;
  NcclCall call(__func__, handle);
  if (call.failed() || !requireNoGraphs(call))
    return call.getStatus();
  call.communicator->state = Communicator::Aborted;
  call.communicator->getEndpoint().withdraw();
  releaseStreams(*call.communicator);
  communicators.remove(handle);
  call.machine.wake();
  if (getGroup().depth > 0)
    getGroup().aborted.push_back(call.communicator);
  else
    checkAbort(call, *call.communicator);
  return call.getStatus();
}

const char *ncclGetLastError(ncclComm_t) {
  std::lock_guard lock(Machine::get().mutex);
  static thread_local std::string copy;
  return (copy = lastError).c_str();
}

const char *ncclGetErrorString(ncclResult_t result) {
  constexpr const char *descriptions[ncclNumResults] = {
      "no error",
      "unhandled cuda error",
      "unhandled system error",
      "internal error",
      "invalid argument",
      "invalid usage",
      "remote process exited or there was a network error",
      "NCCL operation in progress"};
  return unsigned(result) < ncclNumResults ? descriptions[result]
                                           : "unknown result code";
}
