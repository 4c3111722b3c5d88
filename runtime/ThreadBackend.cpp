//===- ThreadBackend.cpp - A thread for each device -----------------------===//
//
// Ranks share an address space, so a collective needs no staging. Starting one
// publishes its buffers. Waiting does this rank's share of the work straight
// between the members' buffers, once all have started, and ends once all have
// done theirs.
//
//===----------------------------------------------------------------------===//

#include "Backend.h"
#include "Elements.h"

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <numeric>
#include <sched.h>
#include <string>
#include <sys/mman.h>
#include <thread>

using namespace spmd_runtime;

namespace {
class ThreadBackend final : public Backend {
public:
  explicit ThreadBackend(const Manifest &manifest);
  ~ThreadBackend() override;

  Ints getDevices() const override;
  void *allocate(int64_t device, int64_t bytes) override;
  void map(int64_t, void *memory, int64_t,
           const std::function<void(char *)> &use) override {
    use(static_cast<char *>(memory));
  }
  void runOnEach(const std::function<void(int64_t)> &step) override;
  void abort() override;
  void start(int64_t device, int64_t collective, void *const *buffers) override;
  void wait(int64_t device, int64_t collective) override;
  void multiply(int64_t, const Product &product, const void *lhs,
                const void *rhs, void *result) override {
    multiplyOnHost(product, lhs, rhs, result);
  }

private:
  /// One device's side of one collective.
  struct alignas(64) Slot {
    /// Goes up when a call starts, and again when its share is done.
    std::atomic<int64_t> phase = 0;
    std::vector<char *> buffers;
  };
  /// What the ranks that wait for one device sleep on.
  struct Signal {
    std::mutex mutex;
    std::condition_variable changed;
  };

  Slot &getSlot(int64_t collective, int64_t device) {
    return slots[collective * manifest.devices + device];
  }
  void advance(int64_t collective, int64_t device);
  void awaitGroup(int64_t collective, int64_t device);
  void runPart(int64_t collective, size_t part, int64_t device);

  const Manifest &manifest;
  std::vector<Slot> slots;
  std::vector<Signal> signals;
  std::vector<std::span<char>> allocations;
  std::atomic<bool> isAborted = false;
  bool hasCorePerRank;
};
} // namespace

static constexpr int64_t kMaxThreads = 1024;

static int64_t countCores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : 1;
}

ThreadBackend::ThreadBackend(const Manifest &manifest)
    : manifest(manifest), slots(manifest.collectives.size() * manifest.devices),
      signals(manifest.devices),
      hasCorePerRank(manifest.devices <= countCores()) {
  if (!manifest.products.empty())
    prepareHostProducts();
  for (size_t i = 0; i < slots.size(); ++i)
    slots[i].buffers.resize(
        2 * manifest.collectives[i / manifest.devices].parts.size());
}

ThreadBackend::~ThreadBackend() {
  for (std::span<char> memory : allocations)
    munmap(memory.data(), memory.size());
}

Ints ThreadBackend::getDevices() const {
  Ints devices(manifest.devices);
  std::iota(devices.begin(), devices.end(), 0);
  return devices;
}

void *ThreadBackend::allocate(int64_t device, int64_t bytes) {
  size_t size = std::max<int64_t>(bytes, 1);
  void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    throw Failure("rank " + std::to_string(device) + " cannot allocate " +
                  std::to_string(bytes) + " bytes: " + std::strerror(errno));
  // Only a hint: products walk large strides, and miss the TLB on small pages.
  madvise(memory, size, MADV_HUGEPAGE);
  return allocations.emplace_back(static_cast<char *>(memory), size).data();
}

void ThreadBackend::runOnEach(const std::function<void(int64_t)> &step) {
  std::vector<std::jthread> threads;
  try {
    for (int64_t device = 1; device < manifest.devices; ++device)
      threads.emplace_back(step, device);
  } catch (const std::system_error &error) {
    abort();
    throw Failure("cannot start the thread of rank " +
                  std::to_string(threads.size() + 1) + ": " + error.what());
  }
  step(0);
}

void ThreadBackend::abort() {
  isAborted = true;
  for (Signal &signal : signals) {
    std::lock_guard lock(signal.mutex);
    signal.changed.notify_all();
  }
}

void ThreadBackend::advance(int64_t collective, int64_t device) {
  std::lock_guard lock(signals[device].mutex);
  ++getSlot(collective, device).phase;
  signals[device].changed.notify_all();
}

void ThreadBackend::awaitGroup(int64_t collective, int64_t device) {
  const Axes &group = manifest.collectives[collective].group;
  int64_t phase = getSlot(collective, device).phase;
  for (int64_t i = 0; i < group.getSize(); ++i) {
    int64_t member = group.getMember(device, i);
    auto hasArrived = [&] {
      return getSlot(collective, member).phase >= phase || isAborted;
    };
    // Waking takes longer than most waits, when the peer has a core to run on.
    for (int tries = 0; hasCorePerRank && tries < 4000 && !hasArrived();
         ++tries)
      std::this_thread::yield();
    if (!hasArrived()) {
      std::unique_lock lock(signals[member].mutex);
      signals[member].changed.wait(lock, hasArrived);
    }
    if (isAborted)
      throw Failure("another rank failed");
  }
}

void ThreadBackend::start(int64_t device, int64_t collective,
                          void *const *buffers) {
  for (char *&buffer : getSlot(collective, device).buffers)
    buffer = static_cast<char *>(*buffers++);
  advance(collective, device);
}

void ThreadBackend::runPart(int64_t number, size_t index, int64_t device) {
  const Collective &collective = manifest.collectives[number];
  const Part &part = collective.parts[index];
  int64_t width = getByteWidth(part.type), size = collective.group.getSize();
  int64_t self = collective.group.getCoordinate(device);
  auto getSource = [&](int64_t peer) {
    return getSlot(number, peer).buffers[2 * index];
  };
  char *target = getSlot(number, device).buffers[2 * index + 1];
  // The members' sources (side 0) or targets (side 1), from some element on.
  thread_local std::vector<char *> pointers[2];
  auto getAll = [&](int side, int64_t offset) -> std::span<char *const> {
    pointers[side].resize(size);
    for (int64_t i = 0; i < size; ++i)
      pointers[side][i] = getSlot(number, collective.group.getMember(device, i))
                              .buffers[2 * index + side] +
                          offset * width;
    return pointers[side];
  };
  Placement dense{0, getRowMajorStrides(part.block)};

  switch (collective.kind) {
  case Kind::AllReduce: {
    // Each element is combined once and then copied, so replicas agree.
    int64_t count = getProduct(part.block), share = (count + size - 1) / size;
    int64_t first = std::min(count, self * share);
    return combine(part.type, collective.combiner, getAll(0, first),
                   getAll(1, first), std::min(share, count - first));
  }
  case Kind::ReduceScatter:
    return forEachRun(part.block, {part.offsets[self], part.strides}, dense,
                      [&](int64_t read, int64_t write, int64_t length) {
                        char *run = target + write * width;
                        combine(part.type, collective.combiner, getAll(0, read),
                                {&run, 1}, length);
                      });
  case Kind::AllGather:
    for (int64_t i = 0; i < size; ++i)
      copyBox(part.block, width,
              getSource(collective.group.getMember(device, i)), dense, target,
              {part.offsets[i], part.strides});
    return;
  case Kind::AllToAll:
  case Kind::Permute:
    for (const Piece &piece : part.pieces[device])
      copyBox(piece.sizes, width, getSource(piece.sender), piece.from, target,
              piece.to);
    return;
  }
}

void ThreadBackend::wait(int64_t device, int64_t collective) {
  awaitGroup(collective, device);
  for (size_t part = 0; part < manifest.collectives[collective].parts.size();
       ++part)
    runPart(collective, part, device);
  advance(collective, device);
  awaitGroup(collective, device);
}

/// Overcommit would let the allocation succeed and the step be killed.
static void checkMemory(const Manifest &manifest) {
  double bytes = manifest.arenaBytes;
  for (const Tensor &argument : manifest.arguments)
    bytes += getProduct(argument.getLocalShape()) * getByteWidth(argument.type);
  double physical = double(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (bytes * manifest.devices > physical)
    throw Failure(std::to_string(manifest.devices) + " ranks need " +
                  std::to_string(int64_t(bytes)) +
                  " bytes each, but this machine has " +
                  std::to_string(int64_t(physical)) + " in all");
}

std::unique_ptr<Backend>
spmd_runtime::createThreadBackend(const Manifest &manifest) {
  if (manifest.devices > kMaxThreads)
    throw Failure("the program is for " + std::to_string(manifest.devices) +
                  " devices, and the cpu back end runs at most " +
                  std::to_string(kMaxThreads));
  checkMemory(manifest);
  return std::make_unique<ThreadBackend>(manifest);
}
