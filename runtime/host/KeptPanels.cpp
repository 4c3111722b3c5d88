//===- KeptPanels.cpp - Weights that are packed once ----------------------===//

#include "KeptPanels.h"

#include <utility>

using namespace spmd_runtime;

KeptPanels::Entry *KeptPanels::find(const MatrixProduct &product,
                                    int64_t bytes) {
  const Contraction &loops = product.loops;
  if (loops.rhsKey < 0)
    return nullptr;
  Ints layout{reinterpret_cast<intptr_t>(product.rhs), product.columns.first,
              product.columns.end, loops.depth.getSize()};
  for (const LoopNest *nest : {&loops.columns, &loops.depth})
    for (const Loop &loop : nest->getLoops())
      layout.insert(layout.end(), {loop.size, loop.rhs});

  std::lock_guard lock(mutex);
  Entry &entry = entries[loops.rhsKey][layout];
  if (std::exchange(entry.isUsed, true) && entry.bytes == 0 &&
      totalBytes + bytes <= kMostBytes)
    totalBytes += entry.bytes = bytes;
  if (entry.bytes == 0 ||
      (!entry.isPacked && std::exchange(entry.isClaimed, true)))
    return nullptr;
  return &entry;
}

void KeptPanels::publish(Entry &entry) {
  std::lock_guard lock(mutex);
  entry.isPacked = true;
}

void KeptPanels::forget(int64_t key) {
  // An argument may be somewhere else in each step.
  std::erase_if(entries[key], [&](const auto &pair) {
    totalBytes -= pair.second.isUsed ? 0 : pair.second.bytes;
    return !pair.second.isUsed;
  });
  for (auto &[layout, entry] : entries[key])
    entry.isUsed = entry.isClaimed = entry.isPacked = false;
}
