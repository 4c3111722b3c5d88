//===- Backend.h - The table that each back end fills -----------*- C++ -*-===//

#ifndef SPMD_RUNTIME_BACKEND_H
#define SPMD_RUNTIME_BACKEND_H

#include "Contraction.h"
#include "ProcessGroup.h"
#include "RankThreads.h"

#include <memory>

namespace spmd_runtime {

/// What a back end is made from. It all outlives the back end, except what the
/// options point to.
struct Setup {
  const SpmdProgram &program;
  const Manifest &manifest;
  const SpmdOptions &options;
  const ProcessGroup &processes;
  Health &health;
};

/// Memory of a device. It may outlive the device, and serve the same rank of
/// another session.
using Block = std::shared_ptr<char>;

/// One rank of a back end. Only one thread calls it at a time.
class Device {
public:
  virtual ~Device() = default;

  /// Called for all ranks at once, before anything else.
  virtual void connect() {}
  /// This rank's share of the memory that there is, in bytes.
  virtual int64_t getMemory() const = 0;
  /// Memory aligned to 64 bytes.
  virtual Block allocateBlock(int64_t bytes) = 0;
  /// The same, which lasts as long as the device.
  char *allocate(int64_t bytes) {
    return allocations.emplace_back(allocateBlock(bytes)).get();
  }
  /// Makes the host's `bytes` readable by kernels, for as long.
  virtual const void *share(const void *data, int64_t bytes) = 0;
  /// Lets `use` read some of that memory from the host, or replace it.
  virtual void read(const char *memory, int64_t bytes,
                    const std::function<void(const char *)> &use) = 0;
  virtual void write(char *memory, int64_t bytes,
                     const std::function<void(char *)> &use) = 0;
  /// Copies within the device, between steps.
  virtual void copy(char *target, const char *source, int64_t bytes) = 0;
  /// Takes the contents of part of a block without copying them, or returns
  /// null. That part stays usable, and may then hold anything.
  virtual Block detach(char *memory, int64_t bytes) { return nullptr; }

  /// Calls `step`, or if `mayReplay`, perhaps repeats what it did last. Returns
  /// once its work is done.
  virtual void run(const std::function<void()> &step, bool mayReplay,
                   Activity &activity) = 0;
  /// Ends what is under way after a failure, so that other ranks are released.
  virtual void abort() {}
  /// Keeps later sessions from what a stalled rank may yet abort. Any thread
  /// may call it.
  virtual void retire() {}
  /// Notes the time at which the step's work gets here.
  virtual void mark() = 0;
  /// The marks of a finished step, in seconds after the first.
  virtual std::vector<double> takeMarks() = 0;

  // These carry out the calls of step.h.
  virtual void clear(char *memory, int64_t bytes) = 0;
  /// The runs of a ragged all-to-all are given in the host's memory.
  virtual void start(int64_t collective, void *const *buffers) = 0;
  virtual void wait(int64_t collective) = 0;
  /// Only a CPU is given an `epilogue` that is not empty.
  virtual void multiply(const Product &product, const void *lhs,
                        const void *rhs, void *result,
                        const Epilogue &epilogue) = 0;
  /// Does nothing and returns false if it has no kernel for that.
  virtual bool multiplyFused(const Product &product, const void *lhs,
                             const void *rhs, const FusedEpilogue &epilogue) {
    return false;
  }
  virtual void forget(int64_t key) {}
  virtual void attend(int64_t attention, void *const *tensors) = 0;
  virtual int64_t fetch(const void *scalar, int64_t bytes) = 0;
  /// As `read`, within a step.
  virtual void fetchAll(const char *memory, int64_t bytes,
                        const std::function<void(const char *)> &use) {
    read(memory, bytes, use);
  }
  virtual void launch(int64_t kernel, int64_t blocks, int64_t threads,
                      std::span<int64_t> parameters) {
    throw Failure("this back end runs no GPU kernels");
  }
  /// Calls `part(begin, end)` for ranges that cover 0 to `size`.
  virtual void spread(int64_t size,
                      const std::function<void(int64_t, int64_t)> &part) {
    part(0, size);
  }

protected:
  std::vector<Block> allocations;
};

/// The devices that this process drives, in order.
using Devices = std::vector<std::unique_ptr<Device>>;

/// Ranks that share this process's memory.
Devices createThreadDevices(const Setup &setup);
/// One rank, which sends messages to the other processes.
Devices createMessageDevices(const Setup &setup);
Devices createCudaDevices(const Setup &setup);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_BACKEND_H
