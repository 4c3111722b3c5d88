//===- CudaDevice.cpp - A rank on a GPU -----------------------------------===//

#include "CudaDevice.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

static constexpr int64_t kStagingBytes = 128 << 20;
/// A graph unrolls every loop, and its nodes take memory.
static constexpr int64_t kMostCaptured = 100000;

CudaDevice::CudaDevice(const Setup &setup, int64_t device,
                       std::shared_ptr<Gpu> gpu, Links links)
    : program(setup.program), manifest(setup.manifest),
      processes(setup.processes), health(setup.health), device(device),
      allowsTf32(setup.options.allowsTf32),
      libraryPath(setup.options.libraryPath ? setup.options.libraryPath : ""),
      gpu(std::move(gpu)), links(std::move(links)),
      plan(manifest, device, kStagingBytes, this->links.isNative) {
  ++this->gpu->numRanks;
  for (size_t i = 0; this->links.rendezvous && i < plan.rounds.size(); ++i)
    this->links.rendezvous->addRounds(i, plan.rounds[i].size());
}

CudaDevice::~CudaDevice() {
  Gpu::Scope scope(*gpu);
  if (graph)
    DRIVER(cuGraphExecDestroy)(std::exchange(graph, nullptr));
  // A rank that had finished its step has not followed the one that failed.
  if (links.transport->isRetired())
    links.transport->abort();
  if (health.hasFailed()) {
    // Freeing waits for the GPU, which might never finish.
    for (CUstream stream : {compute, communication, transfers})
      if (stream && DRIVER(cuStreamQuery)(stream) == CUDA_ERROR_NOT_READY)
        gpu->abandon();
  }
  if (gpu->isAbandoned()) {
    std::ignore = attentions.release();
    std::ignore = convolutions.release();
    std::ignore = cublas.release();
    return;
  }
  links.transport.reset();
  attentions.reset();
  convolutions.reset();
  cublas.reset();
  allocations.clear();
  if (fetched)
    DRIVER(cuMemFreeHost)(fetched);
  for (CUevent event : events)
    DRIVER(cuEventDestroy)(event);
  for (CUstream stream : {compute, communication, transfers})
    if (stream)
      DRIVER(cuStreamDestroy)(stream);
}

void CudaDevice::abort() {
  Gpu::Scope scope(*gpu);
  links.transport->abort();
}

CUevent CudaDevice::createEvent(unsigned flags) {
  CUevent event;
  CALL_DRIVER(cuEventCreate, &event, flags);
  return events.emplace_back(event);
}

void CudaDevice::connect() {
  Gpu::Scope scope(*gpu);
  gpu->load(program.kernels, manifest);
  CALL_DRIVER(cuStreamCreate, &compute, CU_STREAM_NON_BLOCKING);
  // A collective needs few blocks, and should not queue behind a product's.
  CALL_DRIVER(cuStreamCreateWithPriority, &communication,
              CU_STREAM_NON_BLOCKING, -1);
  if (links.transport->takesTwoStreams() &&
      std::ranges::any_of(manifest.collectives, &Collective::isPointToPoint))
    CALL_DRIVER(cuStreamCreateWithPriority, &transfers, CU_STREAM_NON_BLOCKING,
                -1);
  isReady = createEvent();
  while (isDone.size() < manifest.collectives.size())
    isDone.push_back(createEvent());
  CALL_DRIVER(cuMemHostAlloc, reinterpret_cast<void **>(&fetched),
              sizeof(*fetched), 0);
  staging = allocate(plan.stagingBytes);
  if (Cublas::isNeeded(manifest))
    cublas = std::make_unique<Cublas>(
        compute, allocate(Cublas::kWorkspaceBytes), allowsTf32);
  if (!manifest.attentions.empty())
    attentions = std::make_unique<GpuAttention>(manifest, device, *this, *gpu,
                                                compute, libraryPath);
  if (std::ranges::any_of(manifest.products, GpuConvolutions::isNeededFor))
    convolutions = std::make_unique<GpuConvolutions>(
        manifest, *this, *gpu, compute, libraryPath, allowsTf32);
  links.transport->connect(&graph);
}

Block CudaDevice::allocateBlock(int64_t bytes) {
  Gpu::Scope scope(*gpu);
  CUdeviceptr memory;
  check(("cuMemAlloc of " + std::to_string(bytes) + " bytes").c_str(),
        DRIVER(cuMemAlloc)(&memory, std::max<int64_t>(bytes, 1)));
  return {reinterpret_cast<char *>(memory), [gpu = gpu](char *block) {
            if (gpu->isAbandoned())
              return;
            Gpu::Scope scope(*gpu);
            DRIVER(cuMemFree)(toDevice(block));
          }};
}

void CudaDevice::upload(char *memory, const void *data, int64_t bytes) {
  if (bytes == 0)
    return;
  Gpu::Scope scope(*gpu);
  CALL_DRIVER(cuMemcpyHtoDAsync, toDevice(memory), data, bytes, compute);
  drain();
}

const void *CudaDevice::share(const void *data, int64_t bytes) {
  char *memory = allocate(bytes);
  upload(memory, data, bytes);
  return memory;
}

void CudaDevice::read(const char *memory, int64_t bytes,
                      const std::function<void(const char *)> &use) {
  std::vector<char> copy(bytes);
  Gpu::Scope scope(*gpu);
  if (bytes != 0)
    CALL_DRIVER(cuMemcpyDtoHAsync, copy.data(), toDevice(memory), bytes,
                compute);
  drain();
  use(copy.data());
}

void CudaDevice::write(char *memory, int64_t bytes,
                       const std::function<void(char *)> &use) {
  std::vector<char> copy(bytes);
  use(copy.data());
  upload(memory, copy.data(), bytes);
}

void CudaDevice::copy(char *target, const char *source, int64_t bytes) {
  Gpu::Scope scope(*gpu);
  if (bytes != 0)
    CALL_DRIVER(cuMemcpyDtoDAsync, toDevice(target), toDevice(source), bytes,
                compute);
  drain();
}

static bool isComplete(const char *call, CUresult result) {
  if (result == CUDA_ERROR_NOT_READY)
    return false;
  check(call, result);
  return true;
}

void CudaDevice::drain() {
  for (Deadline deadline(health);
       !isComplete("cuStreamQuery", DRIVER(cuStreamQuery)(compute));) {
    for (; !pending.empty() &&
           isComplete("cuEventQuery",
                      DRIVER(cuEventQuery)(isDone[pending.front()]));
         pending.pop_front()) {
      deadline.restart();
      activity->noteProgress();
    }
    if (!pending.empty())
      activity->rename(getName(manifest.collectives[pending.front()].kind),
                       pending.front());
    else if (activity)
      activity->rename("the step's kernels");
    links.transport->poll();
    deadline.pause(pending.empty() ? "the GPU"
                                   : "the GPU or a rank of its group");
  }
}

void CudaDevice::capture(const std::function<void()> &step) {
  CALL_DRIVER(cuStreamBeginCapture, compute,
              CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  step();
  pending.clear();
  CUgraph captured = nullptr;
  CUresult result = DRIVER(cuStreamEndCapture)(compute, &captured);
  // Without the flag, collectives would lose the priority of their stream.
  if (result == CUDA_SUCCESS && !health.hasFailed())
    result = DRIVER(cuGraphInstantiateWithFlags)(
        &graph, captured, CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  if (captured)
    DRIVER(cuGraphDestroy)(captured);
  health.throwIfFailed();
  check("capturing a graph", result);
}

bool CudaDevice::agreeToCapture() {
  // A step that fetched nothing takes the same path every time.
  Ints able{numQueued <= kMostCaptured && numFetched == 0};
  links.allowsGraphs = std::ranges::count(processes.allGather(able), Ints{1}) ==
                       processes.getSize();
  return links.allowsGraphs;
}

void CudaDevice::run(const std::function<void()> &step, bool mayReplay,
                     Activity &current) {
  Gpu::Scope scope(*gpu);
  activity = &current;
  if (links.transport->isRetired())
    throw Failure("the failure of another program has ended the communicators; "
                  "create this session again");
  if (mayReplay && !graph && links.allowsGraphs && numSteps > 0 &&
      agreeToCapture())
    capture(step);
  if (mayReplay && graph) {
    current.enter("the step's graph");
    CALL_DRIVER(cuGraphLaunch, graph, compute);
  } else {
    numQueued = numFetched = 0;
    step();
    health.throwIfFailed();
    current.enter("the step's kernels");
  }
  drain();
  pending.clear();
  if (links.rendezvous && numFetched != 0)
    links.rendezvous->noteBranchIn(numSteps);
  ++numSteps;
  activity = nullptr;
}

void CudaDevice::mark() {
  CALL_DRIVER(cuEventRecord, marks.emplace_back(createEvent(CU_EVENT_DEFAULT)),
              compute);
}

std::vector<double> CudaDevice::takeMarks() {
  Gpu::Scope scope(*gpu);
  std::vector<double> seconds;
  for (CUevent event : marks) {
    float milliseconds;
    CALL_DRIVER(cuEventElapsedTime, &milliseconds, marks.front(), event);
    seconds.push_back(milliseconds / 1e3);
  }
  // They are the newest events.
  for (; !marks.empty(); marks.pop_back(), events.pop_back())
    CALL_DRIVER(cuEventDestroy, marks.back());
  return seconds;
}

void CudaDevice::clear(char *memory, int64_t bytes) {
  CALL_DRIVER(cuMemsetD8Async, toDevice(memory), 0, bytes, compute);
}

void CudaDevice::start(int64_t number, void *const *buffers) {
  const Collective &collective = manifest.collectives[number];
  Memory memory{
      {reinterpret_cast<char *const *>(buffers), 2 * collective.parts.size()},
      staging};
  CUstream stream =
      collective.isPointToPoint && transfers ? transfers : communication;
  CALL_DRIVER(cuEventRecord, isReady, compute);
  CALL_DRIVER(cuStreamWaitEvent, stream, isReady, 0);
  int64_t numMeetings =
      links.rendezvous && links.rendezvous->isNeededIn(numSteps)
          ? links.rendezvous->getNumRounds(number)
          : 0;
  Round selected;
  for (const Round &planned : plan.rounds[number]) {
    const Round &round = planned.complete(collective, device, memory, selected);
    for (const Copy &copy : round.before)
      gpu->copy(stream, copy, memory);
    if (!round.messages.empty() || !round.natives.empty())
      links.transport->exchange(collective, round, memory, stream);
    if (numMeetings-- > 0)
      links.rendezvous->meet(number, device, health);
    for (const Copy &copy : round.after)
      gpu->copy(stream, copy, memory);
    for (const Fold &fold : round.folds)
      gpu->fold(stream, fold, memory);
    ++numQueued;
  }
  while (numMeetings-- > 0)
    links.rendezvous->meet(number, device, health);
  CALL_DRIVER(cuEventRecord, isDone[number], stream);
  pending.push_back(number);
}

void CudaDevice::wait(int64_t collective) {
  CALL_DRIVER(cuStreamWaitEvent, compute, isDone[collective], 0);
}

void CudaDevice::multiply(const Product &product, const void *lhs,
                          const void *rhs, void *result, const Epilogue &) {
  ++numQueued;
  if (GpuConvolutions::isNeededFor(product))
    convolutions->convolve(product, lhs, rhs, result);
  else if (Cublas::canMultiply(product))
    cublas->multiply(product, lhs, rhs, result);
  else
    gpu->multiply(compute, product, lhs, rhs, result);
}

bool CudaDevice::multiplyFused(const Product &product, const void *lhs,
                               const void *rhs, const FusedEpilogue &epilogue) {
  bool isFused = Cublas::canMultiply(product) &&
                 cublas->multiply(product, lhs, rhs, epilogue);
  numQueued += isFused;
  return isFused;
}

void CudaDevice::attend(int64_t number, void *const *tensors) {
  numQueued += attentions->attend(number, tensors);
}

int64_t CudaDevice::fetch(const void *scalar, int64_t bytes) {
  ++numFetched;
  *fetched = 0;
  CALL_DRIVER(cuMemcpyDtoHAsync, fetched, toDevice(scalar), bytes, compute);
  drain();
  return *fetched;
}

void CudaDevice::fetchAll(const char *memory, int64_t bytes,
                          const std::function<void(const char *)> &use) {
  ++numFetched;
  // A copy to memory that is not pinned would wait with no deadline.
  drain();
  read(memory, bytes, use);
}

void CudaDevice::launch(int64_t kernel, int64_t blocks, int64_t threads,
                        std::span<int64_t> parameters) {
  ++numQueued;
  gpu->launch(compute, kernel, blocks, threads, parameters);
}
