//===- KeptPanels.cpp - Weights that are packed once ----------------------===//

#include "KeptPanels.h"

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
  std::map<Ints, Entry> &ofKey = entries[loops.rhsKey];
  if (!ofKey.contains(layout)) {
    if (totalBytes + bytes > kMostBytes)
      return nullptr;
    totalBytes += bytes;
  }
  return &ofKey[layout];
}

void KeptPanels::forget(int64_t key) {
  for (auto &[layout, entry] : entries[key])
    entry.isPacked = false;
}
