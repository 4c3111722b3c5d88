//===- Counters.h - What a step sent, multiplied and held -------*- C++ -*-===//

#ifndef SPMD_RUNTIME_COUNTERS_H
#define SPMD_RUNTIME_COUNTERS_H

#include "spmd/Manifest.h"

#include <span>
#include <string>

namespace spmd_runtime {

/// What one rank has done in a step.
struct Counters {
  /// How often it started each collective of the manifest.
  Ints calls;
  int64_t flops = 0, lookups = 0;
};

std::string formatCounters(const Manifest &manifest,
                           std::span<const Counters> ranks,
                           int64_t allocatedBytes);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_COUNTERS_H
