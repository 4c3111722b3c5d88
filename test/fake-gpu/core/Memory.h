//===- Memory.h - Allocations, and who has used which bytes -----*- C++ -*-===//
//
// A device address lies in a reserved range that the host cannot touch. The
// bytes themselves are kept elsewhere, so every use must go through a look-up.
//
//===----------------------------------------------------------------------===//

#ifndef FAKE_GPU_CORE_MEMORY_H
#define FAKE_GPU_CORE_MEMORY_H

#include "core/Clock.h"

#include "llvm/ADT/StringRef.h"

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fakegpu {

/// Stands for a device number where memory or a call belongs to no GPU.
constexpr int kHost = -1;

enum Use { Read, Write };

/// A half-open range of addresses.
struct Range {
  uint64_t begin = 0, end = 0;

  bool contains(Range other) const {
    return begin <= other.begin && other.begin <= other.end && other.end <= end;
  }
  bool overlaps(Range other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};
using Ranges = std::vector<Range>;

/// Sorts and merges `ranges`. Returns whether they were disjoint.
bool normalize(Ranges &ranges);
/// Returns the first bytes that two normalized sets have in common.
std::optional<Range> findOverlap(const Ranges &a, const Ranges &b);

/// What one task did to one allocation.
struct Visit {
  llvm::StringRef name;
  uint64_t tick;
  /// Indexed by `Use`.
  Ranges ranges[2];
};

struct Allocation {
  char *getBytes(uint64_t address) const {
    return bytes.get() + (address - range.begin);
  }

  /// Adds a visit from `queue` that is ordered after the tasks in `after`.
  /// Returns a description of its conflict with an unordered one, if it has
  /// one. Visits in `settled` precede all future ones, and are forgotten.
  std::optional<std::string> record(Visit visit, unsigned queue,
                                    const Clock &after, const Clock &settled);

  /// `kHost` for page-locked host memory.
  int device;
  Range range;
  std::unique_ptr<char[]> bytes;
  std::map<unsigned, std::deque<Visit>> visitsByQueue;
};

class Memory {
public:
  Memory();

  /// Returns poisoned memory, or null if there is none.
  Allocation *allocate(int device, uint64_t size);
  void free(uint64_t address) { allocations.erase(address); }
  void freeAll(int device);
  uint64_t getBytesInUse(int device) const;

  /// Returns the allocation that holds `address`, if any.
  std::shared_ptr<Allocation> find(uint64_t address) const;
  /// Says why `range` is not all within one allocation of `device`, if so.
  std::optional<std::string> diagnose(Range range, int device) const;
  static bool isDeviceAddress(uint64_t address);

private:
  std::map<uint64_t, std::shared_ptr<Allocation>> allocations;
  /// Addresses are never reused, so that stale pointers stay invalid.
  uint64_t nextAddress;
};

} // namespace fakegpu

#endif // FAKE_GPU_CORE_MEMORY_H
