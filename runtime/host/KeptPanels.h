//===- KeptPanels.h - Weights that are packed once --------------*- C++ -*-===//
//
// With few rows, packing the right operand takes a third of a product's time.
// The compiler gives a key to an operand that may be used again, such as a
// weight in a recurrent network or in the next step. Once it has been, its
// panels are kept until it may have changed.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_HOST_KEPTPANELS_H
#define SPMD_RUNTIME_HOST_KEPTPANELS_H

#include "MatrixProduct.h"

#include <mutex>

namespace spmd_runtime {

/// Memory for panels, which starts a cache line.
class PanelMemory {
public:
  /// It drops what it held, if it has to grow.
  template <typename T>
  T *reserve(int64_t count) {
    size_t needed = (count * sizeof(T) + sizeof(Line) - 1) / sizeof(Line);
    if (needed > lines.size())
      lines = std::vector<Line>(needed);
    return reinterpret_cast<T *>(lines.data());
  }

private:
  struct alignas(64) Line {};
  std::vector<Line> lines;
};

/// Those of one rank, whose cores may call `find` at once.
class KeptPanels {
public:
  struct Entry {
    PanelMemory memory;
    /// What it takes of the limit. It is 0 until the operand is used again.
    int64_t bytes = 0;
    /// These are since the operand last changed.
    bool isUsed = false, isClaimed = false, isPacked = false;
  };

  /// The entry for the right operand of `product`, or null if it has no key,
  /// is used for the first time, or finds no room for its `bytes`. Unless it
  /// `isPacked`, it is the caller's alone, and null for others until `publish`.
  Entry *find(const MatrixProduct &product, int64_t bytes);
  void publish(Entry &entry);
  void forget(int64_t key);

private:
  /// Beyond this, the panels would come from memory, as the operand does.
  static constexpr int64_t kMostBytes = 32 << 20;

  std::mutex mutex;
  /// By key, and then by the address and the layout of the operand.
  std::map<int64_t, std::map<Ints, Entry>> entries;
  int64_t totalBytes = 0;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_KEPTPANELS_H
