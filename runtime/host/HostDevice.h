//===- HostDevice.h - A rank on the CPU -------------------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_HOST_HOSTDEVICE_H
#define SPMD_RUNTIME_HOST_HOSTDEVICE_H

#include "../Backend.h"
#include "../Tiling.h"
#include "../Worker.h"
#include "KeptPanels.h"

namespace spmd_runtime {

/// All but how a collective moves its data. One that overlaps compute runs on a
/// second thread, and all run in the order in which they were started.
class HostDevice : public Device {
public:
  /// This machine has `numNeighbours` ranks in all.
  HostDevice(const Setup &setup, int64_t device, int64_t numNeighbours,
             int64_t numCores);

  int64_t getMemory() const override { return memory; }
  Block allocateBlock(int64_t bytes) override;
  const void *share(const void *data, int64_t) override { return data; }
  void read(const char *memory, int64_t,
            const std::function<void(const char *)> &use) override {
    use(memory);
  }
  void write(char *memory, int64_t,
             const std::function<void(char *)> &use) override {
    use(memory);
  }
  void copy(char *target, const char *source, int64_t bytes) override;
  Block detach(char *memory, int64_t bytes) override;
  void run(const std::function<void()> &step, bool, Activity &) override;
  void mark() override { marks.push_back(Clock::now()); }
  std::vector<double> takeMarks() override;

  void clear(char *memory, int64_t bytes) override;
  void start(int64_t collective, void *const *buffers) override;
  void wait(int64_t collective) override;
  void multiply(const Product &product, const void *lhs, const void *rhs,
                void *result, const Epilogue &epilogue) override;
  void forget(int64_t key) override { keptPanels.forget(key); }
  void attend(int64_t attention, void *const *tensors) override;
  int64_t fetch(const void *scalar, int64_t bytes) override;
  void spread(int64_t size,
              const std::function<void(int64_t, int64_t)> &part) override;

protected:
  /// Carries out a collective, which the step started at `started`.
  virtual void communicate(int64_t collective, std::span<char *const> buffers,
                           Clock::time_point started) = 0;

  /// Whether point-to-point calls can run on a third thread, beside the others.
  virtual bool separatesTransfers() const { return false; }

  const Manifest &manifest;
  Health &health;
  const int64_t device;

private:
  /// How many cores are worth waking for `attention`.
  int64_t countUsefulCores(const Attention &attention) const;
  void prepareAttentions();
  Worker &getCourier(int64_t collective) const {
    return transferCourier && manifest.collectives[collective].isPointToPoint
               ? *transferCourier
               : *courier;
  }

  struct Call {
    std::vector<char *> buffers;
    /// Its place in the courier's queue, if it went there.
    int64_t ticket = 0;
  };
  int64_t memory;
  bool callsBlas;
  KeptPanels keptPanels;
  std::vector<Call> calls;
  std::vector<Clock::time_point> marks;
  /// For each attention.
  std::vector<std::vector<Tiling>> passes;
  /// For each core that attention can keep busy.
  std::vector<char *> tileScratch;
  /// These are borrowed for each step.
  Worker::Lease courier, transferCourier;
  std::vector<Worker::Lease> spareCores;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_HOSTDEVICE_H
