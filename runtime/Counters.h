//===- Counters.h - What a step sent, multiplied and held -------*- C++ -*-===//

#ifndef SPMD_RUNTIME_COUNTERS_H
#define SPMD_RUNTIME_COUNTERS_H

#include "spmd/Manifest.h"

namespace spmd_runtime {

/// What one rank has done in a step.
struct Counters {
  /// How often it started each collective of the manifest.
  Ints calls;
  int64_t flops = 0;
  /// Those that no kernel counts.
  int64_t lookups = 0;
  /// By the number of a ragged all-to-all, the bytes that its calls sent.
  std::map<int64_t, int64_t> sentBytes;
};

/// A call of `spmdStart` or `spmdWait` in a step that is profiled.
struct MarkedCall {
  int64_t collective;
  bool isStart;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_COUNTERS_H
