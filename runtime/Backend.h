//===- Backend.h - The table that each back end fills -----------*- C++ -*-===//

#ifndef SPMD_RUNTIME_BACKEND_H
#define SPMD_RUNTIME_BACKEND_H

#include "spmd/Manifest.h"

#include <functional>
#include <memory>
#include <stdexcept>

namespace spmd_runtime {

/// What a back end throws. The C interface catches it.
using Failure = std::runtime_error;

class Backend {
public:
  virtual ~Backend() = default;

  /// The devices that this process drives.
  virtual Ints getDevices() const = 0;
  /// Memory of `device`, aligned to 64 bytes, which lasts as long as the back
  /// end.
  virtual void *allocate(int64_t device, int64_t bytes) = 0;
  /// Lets `use` read and write some of that memory from the host.
  virtual void map(int64_t device, void *memory, int64_t bytes,
                   const std::function<void(char *)> &use) = 0;
  /// Runs `step` for each of the devices at once, and waits for all.
  virtual void runOnEach(const std::function<void(int64_t)> &step) = 0;
  /// Releases the ranks that wait, since one has failed.
  virtual void abort() = 0;

  virtual void start(int64_t device, int64_t collective,
                     void *const *buffers) = 0;
  virtual void wait(int64_t device, int64_t collective) = 0;
  virtual void multiply(int64_t device, const Product &product, const void *lhs,
                        const void *rhs, void *result) = 0;
};

/// A thread for each device. `manifest` must outlive it.
std::unique_ptr<Backend> createThreadBackend(const Manifest &manifest);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_BACKEND_H
