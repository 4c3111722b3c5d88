//===- HostDevice.cpp - A rank on the CPU ---------------------------------===//

#include "HostDevice.h"
#include "HostProducts.h"
#include "HostTiles.h"

#include <cstring>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utility>

// The headers of an old glibc lack this. Linux refuses it before 5.7.
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

using namespace spmd_runtime;

/// Waking a core costs about as much as this many FLOPs.
static constexpr int64_t kLeastSpread = 1 << 22;

/// Asks Linux, from 6.12 on, to let this thread interrupt a busy core as soon
/// as it wakes. It would otherwise wait for milliseconds, several times a call.
static void preferShortTurns() {
  // The C library does not declare `sched_attr`.
  struct {
    uint32_t size = sizeof(*this), policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = getpriority(PRIO_PROCESS, 0);
    uint32_t priority = 0;
    uint64_t turnNanoseconds = 100000, deadline = 0, period = 0;
  } attributes;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

HostDevice::HostDevice(const Setup &setup, int64_t device,
                       int64_t numNeighbours, int64_t numCores)
    : manifest(setup.manifest), health(setup.health), device(device),
      memory(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / numNeighbours),
      spareCores(std::max<int64_t>(numCores, 1) - 1) {
  // Overcommit would let the allocation succeed and the step be killed.
  if (manifest.getRankBytes() > memory)
    throw Failure(std::to_string(numNeighbours) + " ranks need " +
                  std::to_string(manifest.getRankBytes()) +
                  " bytes each, but this machine has " +
                  std::to_string(memory * numNeighbours) + " in all");
  callsBlas = prepareHostProducts(manifest.products);
  prepareAttentions();
  for (const Collective &collective : manifest.collectives)
    calls.push_back({std::vector<char *>(2 * collective.parts.size())});
}

static Block mapMemory(int64_t bytes) {
  size_t size = std::max<int64_t>(bytes, 1);
  void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    throw Failure("cannot allocate " + std::to_string(bytes) +
                  " bytes: " + std::strerror(errno));
  return {static_cast<char *>(memory),
          [size](char *block) { munmap(block, size); }};
}

int64_t HostDevice::countUsefulCores(const Attention &attention) const {
  return attention.getFlops(device) < kLeastSpread ? 1 : spareCores.size() + 1;
}

void HostDevice::prepareAttentions() {
  int64_t bytes = 0, numCores = 0;
  for (const Attention &attention : manifest.attentions) {
    passes.push_back(Tiling::plan(attention, device,
                                  HostTiles::getLimits(attention),
                                  countUsefulCores(attention)));
    for (const Tiling &pass : passes.back()) {
      bytes = std::max(bytes, pass.scratchBytes);
      numCores = std::max(
          numCores, std::min(pass.getNumTasks(), countUsefulCores(attention)));
    }
  }
  while (numCores-- > 0)
    tileScratch.push_back(allocations.emplace_back(mapMemory(bytes)).get());
}

Block HostDevice::allocateBlock(int64_t bytes) {
  Block block = mapMemory(bytes);
  // Only a hint: products walk large strides, and miss the TLB on small pages.
  madvise(block.get(), bytes, MADV_HUGEPAGE);
  return block;
}

void HostDevice::copy(char *target, const char *source, int64_t bytes) {
  std::memcpy(target, source, bytes);
}

/// Moves the whole pages to a new mapping, and copies only the two ends.
Block HostDevice::detach(char *memory, int64_t bytes) {
  // Below this, copying is quicker than changing the page tables.
  constexpr int64_t kLeastMoved = 256 << 10;
  // A huge page moves whole only to an address of the same alignment.
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < kLeastMoved)
    return nullptr;
  Block mapping = mapMemory(bytes + kHugePage);
  char *target = mapping.get() + uintptr_t(memory - mapping.get()) % kHugePage;
  uintptr_t page = sysconf(_SC_PAGESIZE);
  int64_t head = -reinterpret_cast<uintptr_t>(memory) % page,
          body = (bytes - head) / page * page;
  if (mremap(memory + head, body, body,
             MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
             target + head) == MAP_FAILED)
    return nullptr;
  copy(target, memory, head);
  copy(target + head + body, memory + head + body, bytes - head - body);
  return {mapping, target};
}

void HostDevice::run(const std::function<void()> &step, bool, Activity &) {
  std::optional<SerialBlas> serial;
  if (callsBlas)
    serial.emplace();
  courier = Worker::borrow(Worker::Role::Courier);
  if (std::ranges::any_of(manifest.collectives, &Collective::isOverlapped))
    courier->submit(preferShortTurns);
  if (separatesTransfers() &&
      std::ranges::any_of(manifest.collectives, &Collective::isPointToPoint)) {
    transferCourier = Worker::borrow(Worker::Role::Courier);
    transferCourier->submit(preferShortTurns);
  }
  for (Worker::Lease &core : spareCores)
    core = Worker::borrow(Worker::Role::SpareCore);
  step();
  // This waits for it, as the step does not after a failure.
  courier.reset();
  transferCourier.reset();
  for (Worker::Lease &core : spareCores)
    core.reset();
}

std::vector<double> HostDevice::takeMarks() {
  std::vector<double> seconds;
  for (Clock::time_point mark : marks)
    seconds.push_back(Seconds(mark - marks.front()).count());
  marks.clear();
  return seconds;
}

void HostDevice::clear(char *memory, int64_t bytes) {
  std::memset(memory, 0, bytes);
}

void HostDevice::start(int64_t collective, void *const *buffers) {
  Call &call = calls[collective];
  for (char *&buffer : call.buffers)
    buffer = static_cast<char *>(*buffers++);
  call.ticket = 0;
  if (manifest.collectives[collective].isPointToPoint && !call.buffers[0] &&
      !call.buffers[1])
    return;
  if (!manifest.collectives[collective].isOverlapped) {
    courier->awaitAll();
    health.throwIfFailed();
    return communicate(collective, call.buffers, Clock::now());
  }
  call.ticket =
      getCourier(collective).submit([this, collective, started = Clock::now()] {
        try {
          health.throwIfFailed();
          communicate(collective, calls[collective].buffers, started);
        } catch (const std::exception &error) {
          health.fail(nameRank(device) + ", in " +
                      getName(manifest.collectives[collective].kind) + " " +
                      std::to_string(collective) + ": " + error.what());
        }
      });
}

void HostDevice::wait(int64_t collective) {
  getCourier(collective).await(calls[collective].ticket);
}

void HostDevice::multiply(const Product &product, const void *lhs,
                          const void *rhs, void *result,
                          const Epilogue &epilogue) {
  int64_t numCores =
      product.getFlops() < kLeastSpread ? 1 : spareCores.size() + 1;
  HostProduct parts(product, numCores);
  auto run = [&](int64_t begin, int64_t end) {
    parts.run({begin, end}, lhs, rhs, result, epilogue, keptPanels);
  };
  if (numCores == 1)
    run(0, parts.getNumParts());
  else
    spread(parts.getNumParts(), run);
}

void HostDevice::attend(int64_t number, void *const *tensors) {
  const Attention &attention = manifest.attentions[number];
  prepareResults(attention, device, tensors, *this);
  for (const Tiling &pass : passes[number]) {
    // Under a band, tasks differ in length, so cores take them as they get
    // free.
    std::atomic<int64_t> numLeft = pass.getNumTasks();
    spread(std::min<int64_t>(numLeft, countUsefulCores(attention)),
           [&](int64_t core, int64_t) {
             HostTiles engine;
             for (int64_t task; (task = --numLeft) >= 0;)
               attendInTiles(pass, task, tensors, tileScratch[core], engine);
           });
  }
}

int64_t HostDevice::fetch(const void *scalar, int64_t bytes) {
  int64_t word = 0;
  std::memcpy(&word, scalar, bytes);
  return word;
}

void HostDevice::spread(int64_t size,
                        const std::function<void(int64_t, int64_t)> &part) {
  int64_t count = std::clamp<int64_t>(size, 1, spareCores.size() + 1);
  auto runPart = [&](int64_t i) {
    try {
      part(size * i / count, size * (i + 1) / count);
    } catch (const std::exception &error) {
      health.fail(nameRank(device) + ", computing: " + error.what());
    }
  };
  for (int64_t i = 1; i < count; ++i)
    spareCores[i - 1]->submit([&, i] { runPart(i); });
  runPart(0);
  for (Worker::Lease &core : spareCores)
    core->awaitAll();
}
