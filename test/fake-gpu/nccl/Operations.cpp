//===- Operations.cpp - Collectives, transfers and groups -----------------===//

#include "nccl/Communicator.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstring>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::nccl;

namespace {
/// The operations of one rank in one group, as work for a stream.
class Batch {
public:
  Batch(std::vector<Operation> operations, bool isCaptured)
      : operations(std::move(operations)), isCaptured(isCaptured) {}
  Step operator()(Task &task);

private:
  void start(Task &task);
  void finish(Task &task);

  std::vector<Operation> operations;
  bool isCaptured;
  /// Null until the work starts.
  std::shared_ptr<Exchange> exchange;
  /// For each operation, what came from each of its peers.
  std::vector<std::vector<const char *>> received;
};
} // namespace

static bool isTransfer(const Operation &operation) {
  return operation.kind >= Operation::Send;
}

static bool isReduction(const Operation &operation) {
  return operation.kind == Operation::AllReduce ||
         operation.kind == Operation::ReduceScatter;
}

/// The bytes that go from one rank to another.
static size_t getBlockSize(const Operation &operation) {
  return operation.count * getElementSize(operation.type);
}

/// Says all that the ranks must agree on.
static std::string getLabel(const Operation &operation, bool isCaptured) {
  constexpr const char *ops[] = {"sum", "product", "max", "min", "average"};
  std::string label =
      formatv("{0}{1} of {2} {3}", isCaptured ? "captured " : "",
              isTransfer(operation) ? "ncclSend/ncclRecv" : operation.name,
              operation.count, getTypeName(operation.type));
  if (isReduction(operation))
    label += formatv(" by {0}", ops[operation.op]);
  return label + " on " + operation.communicator->name;
}

void Batch::start(Task &task) {
  Root &root = *operations.front().communicator->root;
  if (!task.after.includes(root.started))
    root.endpoint->fail(task.name, "another NCCL call of this rank is on "
                                   "another stream with no event between");
  root.started = Clock();
  root.started.advance(task.queue, task.tick);

  exchange = std::make_shared<Exchange>(Exchange{task.name});
  for (const Operation &operation : operations) {
    auto [begin, end] = operation.input;
    char *input = exchange->addBuffer(end - begin);
    if (begin != end)
      if (char *bytes =
              task.use(operation.input, Read, task.device, "the send buffer"))
        std::memcpy(input, bytes, end - begin);

    ArrayRef<int> peers = operation.communicator->members;
    if (isTransfer(operation))
      peers = peers.slice(operation.peer, 1);
    std::string label = getLabel(operation, isCaptured);
    size_t size = getBlockSize(operation);
    received.emplace_back();
    for (auto [index, peer] : enumerate(peers)) {
      size_t offset =
          operation.kind == Operation::ReduceScatter ? index * size : 0;
      if (operation.kind != Operation::Receive)
        exchange->sends.push_back({peer, label, input + offset, size});
      if (operation.kind != Operation::Send) {
        char *buffer = exchange->addBuffer(size);
        exchange->receives.push_back({peer, label, buffer, size});
        received.back().push_back(buffer);
      }
    }
  }
}

void Batch::finish(Task &task) {
  for (auto [operation, blocks] : zip_equal(operations, received)) {
    if (operation.output.begin == operation.output.end)
      continue;
    char *output =
        task.use(operation.output, Write, task.device, "the receive buffer");
    if (!output)
      return;
    if (isReduction(operation))
      reduce(operation.type, operation.op, operation.count, blocks, output);
    else
      for (const char *block : blocks)
        output = std::copy_n(block, getBlockSize(operation), output);
  }
}

Step Batch::operator()(Task &task) {
  Endpoint &endpoint = operations.front().communicator->getEndpoint();
  for (const Operation &operation : operations) {
    auto state = operation.communicator->state;
    if (state == Communicator::Destroyed)
      task.fault(CUDA_ERROR_LAUNCH_FAILED, "the communicator was destroyed");
    if (state >= Communicator::Destroyed) {
      endpoint.abandon();
      return Step::Done;
    }
  }
  if (any_of(operations, std::mem_fn(&Operation::stalls)))
    return Step::Blocked;
  if (!exchange) {
    start(task);
    // A fault or a race in the inputs must come out before they are sent.
    return Step::Moved;
  }
  Step step = endpoint.advance(*exchange);
  if (step == Step::Done)
    finish(task);
  return step;
}

static bool isSelfTransfer(const Operation &operation) {
  return isTransfer(operation) &&
         operation.peer == operation.communicator->rank;
}

/// Checks the operations of one rank against each other.
static void checkBatch(Call &call, ArrayRef<Operation> operations) {
  int selfBalance = 0;
  for (const Operation &a : operations) {
    if (isSelfTransfer(a))
      selfBalance += a.kind == Operation::Send ? 1 : -1;
    call.require(a.stream->getMark().capture ==
                     operations.front().stream->getMark().capture,
                 ncclInvalidUsage,
                 "the group mixes captured and uncaptured streams");
    for (const Operation &b : operations) {
      bool isSkipped = isSelfTransfer(a) && isSelfTransfer(b) &&
                       a.output.begin == b.input.begin;
      call.require(
          &a == &b || isSkipped ||
              !(a.output.overlaps(b.input) || a.output.overlaps(b.output)),
          ncclInvalidUsage,
          "the output of " + a.name + " overlaps a buffer of " + b.name +
              " in the same group");
    }
  }
  call.require(selfBalance == 0, ncclInvalidUsage,
               "a send to oneself needs its receive in the same group");
}

static void enqueueBatch(Call &call, std::vector<Operation> operations) {
  // Every stream of the group joins before it, and waits for it.
  std::shared_ptr<Stream> first = operations.front().stream;
  for (const Operation &operation : operations)
    first->wait(call, operation.stream->getMark());
  // The place of transfers among collectives does not matter to NCCL.
  std::stable_partition(operations.begin(), operations.end(),
                        std::not_fn(isTransfer));
  // An abort must end a stall, so the batch sees to it.
  operations.front().stalls |= std::exchange(call.stalls, false);
  first->enqueue(call, operations.front().name,
                 Batch(operations, first->isCapturing()));

  for (const Operation &operation : operations) {
    operation.stream->wait(call, first->getMark());
    Communicator &communicator = *operation.communicator;
    for (auto [rank, member] : enumerate(communicator.members))
      if (!isTransfer(operation) || int(rank) == operation.peer)
        ++call.machine.devices[communicator.device]
              .numExchanges[communicator.root->devices[member]];
    if (first->isCapturing()) {
      first->getMark().capture->graph.tokens.push_back(communicator.graphToken);
    } else {
      communicator.issued.join(first->clock);
      communicator.root->issued.join(first->clock);
    }
    if (communicator.isBlocking)
      continue;
    if (!communicator.pending)
      communicator.pending.emplace();
    communicator.pending->streams.push_back(operation.stream);
    ++operation.stream->numCallsInProgress;
  }
}

static ncclResult_t launch(NcclCall &call, Group group) {
  call.require(group.operations.empty() || group.changing.empty(),
               ncclInvalidUsage,
               "the group mixes initialization with communication");
  for (const std::shared_ptr<Communicator> &aborted : group.aborted)
    checkAbort(call, *aborted);
  std::vector<std::shared_ptr<Communicator>> targets = group.changing;
  std::map<Root *, std::vector<Operation>> batches;
  for (const Operation &operation : group.operations) {
    targets.push_back(operation.communicator);
    batches[operation.communicator->root.get()].push_back(operation);
  }
  call.require(
      all_equal(map_range(targets, std::mem_fn(&Communicator::isBlocking))),
      ncclInvalidUsage,
      "the group mixes blocking and non-blocking communicators");
  for (const auto &[root, operations] : batches)
    checkBatch(call, operations);
  for (const auto &[root, operations] : batches)
    if (!call.failed())
      enqueueBatch(call, operations);
  return call.failed() ? call.getStatus() : conclude(call, targets);
}

ncclResult_t ncclGroupStart() {
  NcclCall call(__func__, Needs::Nothing);
  if (!call.failed())
    ++getGroup().depth;
  return call.getStatus();
}

ncclResult_t ncclGroupEnd() {
  NcclCall call(__func__, Needs::Nothing);
  if (getGroup().depth == 0)
    return call.fail(ncclInvalidUsage, "no group is open");
  if (--getGroup().depth > 0)
    return call.getStatus();
  Group group = std::exchange(getGroup(), {});
  call.require(!group.error, group.error,
               "a call in the group failed, so all are discarded");
  return launch(call, std::move(group));
}

/// Fills in the buffers of `operation`, and checks them.
static void setBuffers(Call &call, Operation &operation, const void *input,
                       void *output) {
  size_t size = getBlockSize(operation);
  size_t whole = size * operation.communicator->getSize();
  size_t ownOffset = size * operation.communicator->rank;
  auto getRange = [&](const void *pointer, size_t bytes) {
    auto address = reinterpret_cast<uint64_t>(pointer);
    call.require(address % getElementSize(operation.type) == 0,
                 ncclInvalidArgument, "a buffer is misaligned");
    return Range{address, address + bytes};
  };
  bool gathers = operation.kind == Operation::AllGather;
  bool scatters = operation.kind == Operation::ReduceScatter;
  if (operation.kind != Operation::Receive)
    operation.input = getRange(input, scatters ? whole : size);
  if (operation.kind != Operation::Send)
    operation.output = getRange(output, gathers ? whole : size);
  bool isInPlace = operation.input.begin + (scatters ? ownOffset : 0) ==
                   operation.output.begin + (gathers ? ownOffset : 0);
  call.require(isInPlace || !operation.input.overlaps(operation.output),
               ncclInvalidArgument,
               "the buffers overlap, but not in the in-place form");
}

static ncclResult_t issue(const char *function, Operation operation,
                          const void *input, void *output, ncclComm_t handle,
                          cudaStream_t stream) {
  NcclCall call(function, handle);
  if (!call.requireReady())
    return call.getStatus();
  Communicator &communicator = *call.communicator;
  operation.name = call.name;
  operation.communicator = call.communicator;
  operation.stream = getOwnStream(call, stream);
  operation.stalls = call.stalls;
  call.require(communicator.state == Communicator::Open, ncclInvalidUsage,
               "the communicator was finalized");
  call.require(operation.peer >= 0 && operation.peer < communicator.getSize(),
               ncclInvalidArgument,
               "there is no rank " + Twine(operation.peer));
  call.require(unsigned(operation.op) < ncclNumOps, ncclInvalidArgument,
               "unknown reduction " + Twine(int(operation.op)));
  if (call.require(getElementSize(operation.type), ncclInvalidArgument,
                   "unsupported type " + Twine(int(operation.type))))
    setBuffers(call, operation, input, output);
  if (call.failed() || (operation.count == 0 && !isTransfer(operation)))
    return call.getStatus();

  if (getGroup().depth == 0)
    return launch(call, {.operations = {operation}});
  getGroup().operations.push_back(operation);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count,
                           ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t handle, cudaStream_t stream) {
  return issue(__func__, {Operation::AllReduce, count, type, op}, input, output,
               handle, stream);
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count,
                           ncclDataType_t type, ncclComm_t handle,
                           cudaStream_t stream) {
  return issue(__func__, {Operation::AllGather, count, type}, input, output,
               handle, stream);
}

ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count,
                               ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t handle, cudaStream_t stream) {
  return issue(__func__, {Operation::ReduceScatter, count, type, op}, input,
               output, handle, stream);
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t handle, cudaStream_t stream) {
  return issue(__func__, {Operation::Send, count, type, ncclSum, peer}, input,
               nullptr, handle, stream);
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t handle, cudaStream_t stream) {
  return issue(__func__, {Operation::Receive, count, type, ncclSum, peer},
               nullptr, output, handle, stream);
}
