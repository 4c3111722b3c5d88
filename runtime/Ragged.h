//===- Ragged.h - Work whose sizes are data ---------------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_RAGGED_H
#define SPMD_RUNTIME_RAGGED_H

#include "Backend.h"
#include <array>

namespace spmd_runtime {

/// The bytes of a buffer that go to one member, or come from it.
struct Run {
  int64_t offset, bytes;
};

/// Member `i`'s, of the runs that a ragged `collective` sends or receives.
Run getRun(const Collective &collective, const char *runs, int64_t i);

/// The runs of one call of a ragged all-to-all, on the host.
class FetchedRuns {
public:
  /// Takes the buffers that `spmdStart` was given, and checks the runs. Returns
  /// how many bytes they send to other ranks.
  int64_t fetch(Device &device, int64_t rank, const Collective &collective,
                void *const *given);

  /// The same buffers, for `Device::start`.
  std::array<void *, 4> buffers;

private:
  std::vector<int32_t> sends, receives;
};

/// Carries out `spmdMultiplyGroups`, and returns its FLOPs.
int64_t multiplyGroups(Device &device, const Product &product,
                       void *const *tensors);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_RAGGED_H
