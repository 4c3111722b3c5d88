//===- Memory.cpp - Allocations, and who has used which bytes -------------===//

#include "core/Memory.h"
#include "core/Floats.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <csignal>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

using namespace llvm;
using namespace fakegpu;

constexpr uint64_t kAddressSpaceSize = uint64_t(256) << 30;
/// Keeps an overrun from landing in the next allocation.
constexpr uint64_t kGap = 1 << 20;
constexpr uint64_t kAlignment = 256;

static Range deviceAddresses;
static struct sigaction earlierHandler;

bool fakegpu::normalize(Ranges &ranges) {
  llvm::sort(ranges, [](Range a, Range b) { return a.begin < b.begin; });
  bool disjoint = true;
  size_t size = 0;
  for (Range range : ranges) {
    if (size == 0 || ranges[size - 1].end < range.begin) {
      ranges[size++] = range;
      continue;
    }
    Range &last = ranges[size - 1];
    disjoint &= !last.overlaps(range);
    last.end = std::max(last.end, range.end);
  }
  ranges.resize(size);
  return disjoint;
}

std::optional<Range> fakegpu::findOverlap(const Ranges &a, const Ranges &b) {
  for (auto i = a.begin(), j = b.begin(); i != a.end() && j != b.end();) {
    if (i->overlaps(*j))
      return Range{std::max(i->begin, j->begin), std::min(i->end, j->end)};
    ++(i->end < j->end ? i : j);
  }
  return std::nullopt;
}

std::optional<std::string> Allocation::record(Visit visit, unsigned queue,
                                              const Clock &after,
                                              const Clock &settled) {
  for (Ranges &ranges : visit.ranges)
    normalize(ranges);
  for (auto &[other, visits] : visitsByQueue) {
    while (!visits.empty() && visits.front().tick <= settled[other])
      visits.pop_front();
    for (const Visit &earlier : reverse(visits)) {
      if (other == queue || earlier.tick <= after[other])
        break;
      for (auto [now, before] :
           {std::pair{Read, Write}, {Write, Read}, {Write, Write}})
        if (auto both = findOverlap(visit.ranges[now], earlier.ranges[before]))
          return formatv("{0} bytes {1} to {2} of the allocation at {3:x}, "
                         "which {4} {5} on another stream with no event "
                         "between",
                         now == Read ? "reads" : "writes",
                         both->begin - range.begin, both->end - range.begin,
                         range.begin, earlier.name,
                         before == Read ? "reads" : "writes");
    }
  }
  visitsByQueue[queue].push_back(std::move(visit));
  return std::nullopt;
}

static void explainSegfault(int, siginfo_t *info, void *) {
  constexpr StringLiteral message =
      "fake-gpu: the host dereferenced a pointer to device memory\n";
  if (Memory::isDeviceAddress(reinterpret_cast<uint64_t>(info->si_addr)))
    std::ignore = write(STDERR_FILENO, message.data(), message.size());
  // The access is retried, and this time ends the process.
  sigaction(SIGSEGV, &earlierHandler, nullptr);
}

Memory::Memory() {
  void *start = mmap(nullptr, kAddressSpaceSize, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED)
    reportFatalUsageError("fake-gpu: cannot reserve device addresses");
  nextAddress = reinterpret_cast<uint64_t>(start);
  deviceAddresses = {nextAddress, nextAddress + kAddressSpaceSize};

  struct sigaction action = {};
  action.sa_sigaction = explainSegfault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &earlierHandler);
}

bool Memory::isDeviceAddress(uint64_t address) {
  return deviceAddresses.contains({address, address + 1});
}

Allocation *Memory::allocate(int device, uint64_t size) {
  uint64_t address = alignTo(nextAddress + kGap, kAlignment);
  if (!deviceAddresses.contains({address, address + size}))
    return nullptr;
  std::unique_ptr<char[]> bytes(new (std::nothrow) char[size]);
  if (!bytes)
    return nullptr;
  std::memset(bytes.get(), kPoison, size);
  if (device == kHost)
    address = reinterpret_cast<uint64_t>(bytes.get());
  else
    nextAddress = address + size;
  allocations[address] = std::make_shared<Allocation>(
      Allocation{device, {address, address + size}, std::move(bytes)});
  return allocations[address].get();
}

void Memory::freeAll(int device) {
  std::erase_if(allocations,
                [&](auto &entry) { return entry.second->device == device; });
}

uint64_t Memory::getBytesInUse(int device) const {
  uint64_t total = 0;
  for (const auto &[address, allocation] : allocations)
    if (allocation->device == device)
      total += allocation->range.end - address;
  return total;
}

std::shared_ptr<Allocation> Memory::find(uint64_t address) const {
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin() || address >= (--next)->second->range.end)
    return nullptr;
  return next->second;
}

std::optional<std::string> Memory::diagnose(Range range, int device) const {
  std::shared_ptr<Allocation> found = find(range.begin);
  std::string problem;
  if (found && found->device == device) {
    if (found->range.contains(range))
      return std::nullopt;
    problem = formatv("is out of bounds: it starts at byte {0} of {1}",
                      range.begin - found->range.begin,
                      found->range.end - found->range.begin);
  } else if (!isDeviceAddress(range.begin)) {
    problem = "is not device memory";
  } else if (found) {
    problem = formatv("is memory of GPU {0}", found->device);
  } else {
    problem = "is out of bounds of every allocation, or was freed";
  }
  return formatv("the range of {0} bytes at {1:x} {2}", range.end - range.begin,
                 range.begin, problem);
}
