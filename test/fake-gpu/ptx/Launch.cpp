//===- Launch.cpp - Running a grid, and checking its accesses -------------===//

#include "core/Floats.h"
#include "core/Machine.h"
#include "ptx/Kernel.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <csetjmp>
#include <cstring>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

/// Device memory is tracked in lines of this many bytes, with a bit for each.
constexpr uint64_t kLineSize = 64;
/// Stand for the site of a thread that is not suspended.
constexpr uint32_t kReady = ~0u, kEnded = ~1u;
constexpr uint16_t kSeveralThreads = 0xffff;

namespace fakegpu::ptx {
class Launch {
public:
  Launch(const Kernel &kernel, Task &task, Dim3 grid, Dim3 block,
         std::vector<char> arguments);
  void run();

  /// Returns null after a fault.
  char *access(Thread &thread, uint32_t siteNumber, uint64_t address);
  void fault(const Thread &thread, uint32_t site, CUresult error,
             const Twine &message);
  /// Leaves the compiled code. No frame on the way may have a destructor.
  [[noreturn]] void abandon() { std::longjmp(exitPoint, 1); }

private:
  /// What a site last touched, which it is likely to touch again.
  struct SiteCache {
    const Allocation *allocation = nullptr;
    uint64_t line = 0, bytes = 0;
  };
  /// The last uses of a byte of shared memory.
  struct SharedByte {
    uint32_t phase[2] = {};
    uint16_t thread[2] = {};
  };

  Thread &getThread(size_t index) {
    return *reinterpret_cast<Thread *>(&frames[index * frameSize]);
  }
  void start(Thread &thread, uint32_t flatIndex, Dim3 blockIndex);
  void runGrid();
  void runBlock(Dim3 blockIndex);
  bool releaseWarp(uint32_t first);
  bool releaseBarrier();

  std::string describe(const Thread &thread, uint32_t site) const;
  char *accessVariable(Thread &thread, uint32_t siteNumber, uint64_t address);
  bool useShared(Thread &thread, uint32_t siteNumber, uint64_t offset);
  void flush(uint32_t siteNumber);
  void reportUses(fakegpu::Use use);

  const Kernel &kernel;
  Task &task;
  Dim3 grid, block;
  uint32_t numThreads;
  size_t frameSize;
  std::vector<char> arguments, frames, shared;
  std::vector<SharedByte> sharedUses;
  /// Goes up with each block and each barrier.
  uint32_t phase = 0;
  std::vector<SiteCache> caches;
  DenseMap<uint64_t, uint64_t> usedLines[2];
  std::jmp_buf exitPoint;
};
} // namespace fakegpu::ptx

static fakegpu::Use getUse(const Site &site) {
  return site.kind == Site::Load ? Read : Write;
}

Launch::Launch(const Kernel &kernel, Task &task, Dim3 grid, Dim3 block,
               std::vector<char> arguments)
    : kernel(kernel), task(task), grid(grid), block(block),
      numThreads(getVolume(block)),
      frameSize(alignTo(kernel.sizes[Region::Frame], 16)),
      arguments(std::move(arguments)),
      // Threads that never suspend can all use one frame.
      frames(frameSize * (kernel.suspends ? numThreads : 1), kPoison),
      shared(kernel.sizes[Region::Shared]), sharedUses(shared.size()),
      caches(kernel.sites.size()) {}

std::string Launch::describe(const Thread &thread, uint32_t site) const {
  const Statement &statement = *kernel.sites[site].statement;
  return formatv("'{0}' on line {1}, in thread {2} of block {3}",
                 statement.opcode, statement.line, thread.flatIndex,
                 thread.blockIndex[0]);
}

void Launch::fault(const Thread &thread, uint32_t site, CUresult error,
                   const Twine &message) {
  std::lock_guard lock(Machine::get().mutex);
  task.fault(error, describe(thread, site) + ": " + message);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

char *Launch::access(Thread &thread, uint32_t siteNumber, uint64_t address) {
  const Site &site = kernel.sites[siteNumber];
  if (address & (site.size - 1)) {
    fault(thread, siteNumber, CUDA_ERROR_MISALIGNED_ADDRESS,
          formatv("{0:x} is misaligned for {1} bytes", address, site.size));
    return nullptr;
  }
  if ((address >> kRegionShift) - 1 < kernel.regions.size())
    return accessVariable(thread, siteNumber, address);
  if (site.space != Space::Global && site.space != Space::Generic) {
    fault(thread, siteNumber, CUDA_ERROR_ILLEGAL_ADDRESS,
          formatv("{0:x} is out of bounds of its space", address));
    return nullptr;
  }

  SiteCache &cache = caches[siteNumber];
  Range range{address, address + site.size};
  if (!cache.allocation || !cache.allocation->range.contains(range)) {
    std::lock_guard lock(Machine::get().mutex);
    cache.allocation =
        task.locate(range, task.device, describe(thread, siteNumber));
    if (!cache.allocation)
      return nullptr;
  }
  if (cache.line != address / kLineSize) {
    flush(siteNumber);
    cache.line = address / kLineSize;
  }
  cache.bytes |= maskTrailingOnes<uint64_t>(site.size) << address % kLineSize;
  return cache.allocation->getBytes(address);
}

char *Launch::accessVariable(Thread &thread, uint32_t siteNumber,
                             uint64_t address) {
  const Site &site = kernel.sites[siteNumber];
  auto [variable, storage, offset] =
      kernel.regions[(address >> kRegionShift) - 1];
  uint64_t within = address & maskTrailingOnes<uint64_t>(kRegionShift);
  // A function that takes the address of its parameter finds it in `.local`.
  bool isInSpace = site.space == Space::Generic ||
                   site.space == variable->space ||
                   (site.space == Space::Local && storage == Region::Frame);
  bool isWritable = storage == Region::Frame || storage == Region::Shared;
  const char *problem = nullptr;
  if (within + site.size > variable->size)
    problem = "is out of bounds";
  else if (!isInSpace)
    problem = "is in another space";
  else if (!isWritable && site.kind != Site::Load)
    problem = "is read-only";
  if (problem) {
    fault(thread, siteNumber, CUDA_ERROR_ILLEGAL_ADDRESS,
          "byte " + Twine(within) + " of " + variable->name + " " + problem);
    return nullptr;
  }

  offset += within;
  if (storage == Region::Shared && !useShared(thread, siteNumber, offset))
    return nullptr;
  char *const starts[] = {reinterpret_cast<char *>(&thread), arguments.data(),
                          shared.data(),
                          const_cast<char *>(kernel.constants.data())};
  return starts[storage] + offset;
}

/// Taking turns would hide a missing barrier, so look for one.
bool Launch::useShared(Thread &thread, uint32_t siteNumber, uint64_t offset) {
  const Site &site = kernel.sites[siteNumber];
  if (site.kind == Site::Atomic)
    return true;
  fakegpu::Use use = getUse(site), opposite = use == Read ? Write : Read;
  for (SharedByte &byte : MutableArrayRef(&sharedUses[offset], site.size)) {
    if (byte.phase[opposite] == phase &&
        byte.thread[opposite] != thread.flatIndex) {
      fault(thread, siteNumber, CUDA_ERROR_LAUNCH_FAILED,
            Twine("another thread ") + (use == Read ? "writes" : "reads") +
                " this shared memory with no barrier between");
      return false;
    }
    bool isAlone =
        byte.phase[use] != phase || byte.thread[use] == thread.flatIndex;
    byte.thread[use] = isAlone ? thread.flatIndex : kSeveralThreads;
    byte.phase[use] = phase;
  }
  return true;
}

void Launch::flush(uint32_t siteNumber) {
  SiteCache &cache = caches[siteNumber];
  if (cache.bytes)
    usedLines[getUse(kernel.sites[siteNumber])][cache.line] |=
        std::exchange(cache.bytes, 0);
}

void Launch::reportUses(fakegpu::Use use) {
  Ranges ranges;
  for (auto [line, bytes] : usedLines[use]) {
    for (uint64_t rest = bytes; rest;) {
      int begin = std::countr_zero(rest);
      int end = begin + std::countr_one(rest >> begin);
      ranges.push_back({line * kLineSize + begin, line * kLineSize + end});
      rest &= maskTrailingZeros<uint64_t>(end);
    }
  }
  normalize(ranges);
  for (Range range : ranges)
    task.use(range, use, task.device, "an access");
}

char *ptx::access(Thread *thread, uint32_t site, uint64_t address) {
  if (char *bytes = thread->launch->access(*thread, site, address))
    return bytes;
  thread->launch->abandon();
}

void ptx::trap(Thread *thread, uint32_t site) {
  thread->launch->fault(*thread, site, CUDA_ERROR_LAUNCH_FAILED, "trapped");
  thread->launch->abandon();
}

//===----------------------------------------------------------------------===//
// Scheduling
//===----------------------------------------------------------------------===//

void Launch::start(Thread &thread, uint32_t flatIndex, Dim3 blockIndex) {
  Dim3 index{flatIndex % block[0], flatIndex / block[0] % block[1],
             flatIndex / block[0] / block[1]};
  thread = {
      this, index, block, blockIndex, grid, flatIndex, flatIndex % kWarpSize};
  thread.site = kReady;
}

/// Completes a ballot or a shuffle in the warp that starts at thread `first`,
/// if all its lanes have arrived or ended.
bool Launch::releaseWarp(uint32_t first) {
  uint32_t size = std::min(kWarpSize, numThreads - first);
  for (uint32_t leader = 0; leader < size; ++leader) {
    uint32_t site = getThread(first + leader).site;
    if (site == kEnded || kernel.sites[site].kind == Site::Barrier)
      continue;
    uint32_t mask = getThread(first + leader).mask;
    uint32_t arrived = 0, missing = 0, votes = 0;
    for (uint32_t lane = 0; lane < size; ++lane) {
      const Thread &thread = getThread(first + lane);
      if (!(mask >> lane & 1) || thread.site == kEnded)
        continue;
      bool isHere = thread.site == site && thread.mask == mask;
      (isHere ? arrived : missing) |= 1u << lane;
      votes |= (thread.value & 1) << lane;
    }
    if (missing || !(arrived >> leader & 1))
      continue;

    for (uint32_t lane = 0; lane < size; ++lane) {
      if (!(arrived >> lane & 1))
        continue;
      Thread &thread = getThread(first + lane);
      uint32_t source =
          thread.sourceLane < kWarpSize ? thread.sourceLane : lane;
      if (kernel.sites[site].kind == Site::Ballot)
        thread.result = votes;
      else if (arrived >> source & 1)
        thread.result = getThread(first + source).value;
      else
        thread.result = ~0u;
      thread.site = kReady;
    }
    return true;
  }
  return false;
}

/// Returns false if every thread has ended.
bool Launch::releaseBarrier() {
  uint32_t site = kEnded, firstIndex = 0;
  for (uint32_t index = 0; index < numThreads; ++index) {
    Thread &thread = getThread(index);
    if (thread.site == kEnded)
      continue;
    if (kernel.sites[thread.site].kind != Site::Barrier) {
      fault(thread, thread.site, CUDA_ERROR_LAUNCH_FAILED,
            "the mask does not match the lanes that arrive");
      abandon();
    }
    if (site == kEnded) {
      site = thread.site;
      firstIndex = index;
    } else if (thread.site != site) {
      fault(getThread(firstIndex), site, CUDA_ERROR_LAUNCH_FAILED,
            "thread " + Twine(index) + " never reaches this barrier");
      abandon();
    }
    thread.site = kReady;
  }
  ++phase;
  return site != kEnded;
}

void Launch::runBlock(Dim3 blockIndex) {
  llvm::fill(shared, kPoison);
  ++phase;
  if (!kernel.suspends) {
    for (uint32_t index = 0; index < numThreads; ++index) {
      start(getThread(0), index, blockIndex);
      kernel.resume(&getThread(0), arguments.data());
    }
    return;
  }

  for (uint32_t index = 0; index < numThreads; ++index)
    start(getThread(index), index, blockIndex);
  do {
    for (uint32_t first = 0; first < numThreads; first += kWarpSize) {
      uint32_t end = std::min(first + kWarpSize, numThreads);
      do {
        for (uint32_t index = first; index < end; ++index) {
          Thread &thread = getThread(index);
          if (thread.site == kReady &&
              !kernel.resume(&thread, arguments.data()))
            thread.site = kEnded;
        }
      } while (releaseWarp(first));
    }
  } while (releaseBarrier());
}

void Launch::runGrid() {
  if (setjmp(exitPoint))
    return;
  for (uint32_t z = 0; z < grid[2]; ++z)
    for (uint32_t y = 0; y < grid[1]; ++y)
      for (uint32_t x = 0; x < grid[0]; ++x)
        runBlock({x, y, z});
}

void Launch::run() {
  {
    Unlocked unlocked;
    runGrid();
  }
  for (uint32_t site = 0; site < caches.size(); ++site)
    flush(site);
  reportUses(Read);
  reportUses(Write);
}

std::vector<char> Kernel::packArguments(void **arguments) const {
  std::vector<char> packed(sizes[Region::Arguments]);
  for (auto [index, region] : enumerate(regions))
    if (region.storage == Region::Arguments)
      std::memcpy(&packed[region.offset], arguments[index],
                  region.variable->size);
  return packed;
}

void Kernel::run(Task &task, Dim3 grid, Dim3 block,
                 std::vector<char> arguments) const {
  Launch(*this, task, grid, block, std::move(arguments)).run();
}
