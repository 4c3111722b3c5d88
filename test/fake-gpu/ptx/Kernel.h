//===- Kernel.h - PTX kernels compiled for the host -------------*- C++ -*-===//
//
// A kernel becomes a host function that runs one thread. All that the thread
// owns, registers included, has a fixed place in its frame, so the function can
// return at a barrier and go on from there when it is next called.
//
// A variable's address is its number in `Kernel::regions`, shifted left, in
// every space. Compiled code turns addresses to bytes through `access`.
//
//===----------------------------------------------------------------------===//

#ifndef FAKE_GPU_PTX_KERNEL_H
#define FAKE_GPU_PTX_KERNEL_H

#include "core/Memory.h"
#include "ptx/Syntax.h"

namespace fakegpu {
class Task;
} // namespace fakegpu

namespace fakegpu::ptx {

class Launch;

constexpr unsigned kWarpSize = 32;
/// Leaves the address of a shared variable within 32 bits.
constexpr unsigned kRegionShift = 24;

/// An instruction at which compiled code calls back.
struct Site {
  enum Kind { Load, Store, Atomic, Barrier, Ballot, Shuffle, Trap };

  Kind kind;
  const Statement *statement;
  Space space = Space::Generic;
  unsigned size = 0;
};

/// The start of a thread's frame.
struct Thread {
  Launch *launch;
  Dim3 index, blockShape, blockIndex, gridShape;
  uint32_t flatIndex, lane;
  uint32_t carry;
  /// While suspended: where, which lanes take part, this lane's contribution,
  /// and the lane that a shuffle reads.
  uint32_t site, mask, value, sourceLane;
  /// The outcome of a ballot or a shuffle.
  uint32_t result;
};

/// These do not return if the kernel faults.
char *access(Thread *thread, uint32_t site, uint64_t address);
void trap(Thread *thread, uint32_t site);

/// Where the bytes of a variable lie.
struct Region {
  enum Storage { Frame, Arguments, Shared, Constants, NumStorages };

  const Variable *variable;
  Storage storage;
  uint64_t offset;
};

struct Kernel {
  /// Copies the values that `cuLaunchKernel` is given pointers to.
  std::vector<char> packArguments(void **arguments) const;
  /// Runs the grid, and notes its uses of memory or its fault in `task`.
  void run(Task &task, Dim3 grid, Dim3 block,
           std::vector<char> arguments) const;

  /// As messages give it.
  std::string name;
  /// Returns 1 if the thread is suspended, and 0 if it has ended.
  uint32_t (*resume)(Thread *thread, char *arguments);
  bool suspends = false;
  std::vector<Site> sites;
  /// The kernel's parameters come first.
  std::vector<Region> regions;
  uint64_t sizes[Region::NumStorages] = {sizeof(Thread)};
  std::vector<char> constants;
};

/// A PTX text and its kernels. All GPUs share it until the process ends, so a
/// kernel is compiled once. Safe to use from any thread.
class Program {
public:
  static llvm::Expected<Program &> get(llvm::StringRef text);

  const Module &getModule() const { return *module; }
  llvm::Expected<const Kernel &> compile(const Function &entry);

private:
  std::unique_ptr<Module> module;
  std::map<const Function *, Kernel> kernels;
};

} // namespace fakegpu::ptx

#endif // FAKE_GPU_PTX_KERNEL_H
