//===- GpuEmitter.h - Spread iterations over a GPU's threads ----*- C++ -*-===//
//
// Grids and blocks have one dimension. A thread's number is read as digits,
// which say where it is in each loop, so a tiling is only a list of digits.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_CODEGEN_GPU_GPUEMITTER_H
#define SPMD_LIB_CODEGEN_GPU_GPUEMITTER_H

#include "../Kernels.h"

namespace mlir::spmd {

class GpuEmitter : public KernelEmitter {
public:
  using KernelEmitter::KernelEmitter;

  static constexpr int64_t kThreads = 256, kWarpSize = 32;
  /// About as many threads as a large GPU runs at once.
  static constexpr int64_t kFullOccupancy = 1 << 18;
  /// Each value that a block shares takes 8 bytes for each thread.
  static constexpr size_t kMostSharedValues = 16;

  /// It counts to `size`, in steps of `scale` along `loop`.
  struct Digit {
    /// Makes it count runs of up to `longest` elements.
    Digit &formRuns(int64_t longest) {
      scale = std::gcd(size, longest);
      size /= scale;
      return *this;
    }

    int64_t loop, size, scale = 1;
  };
  using Digits = SmallVector<Digit>;
  /// The digits, least first, of `order`, which is outermost first.
  static Digits getDigits(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes);
  /// The same, where the least digit, of which there always is one, counts runs
  /// of up to `longest` elements.
  static Digits getRuns(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                        int64_t longest);
  static int64_t countValues(ArrayRef<Digit> digits);
  /// `loops`, moved on by the `digits` of `number`.
  Indices decode(Value number, ArrayRef<Digit> digits, Indices loops);

  /// The thread's number in its block.
  Value getThread();
  /// Calls `body` with each number below `count`, in all threads of one block.
  void forEachBlock(int64_t count, function_ref<void(Value)> body);
  /// The same, in one thread.
  void forEachThread(int64_t count, function_ref<void(Value)> body);
  void emitBarrier();

  /// How many neighbouring elements of an evaluation make one wide store.
  int64_t getLongestRun() const;
  /// The points from `first` on, within one step of each of `runs`.
  static SmallVector<Indices> getBlock(const Indices &first,
                                       ArrayRef<Digit> runs);
  /// Computes and stores the elements at those points.
  void evaluateBlock(const Indices &first, ArrayRef<Digit> runs);

  /// Runs `emit`, which must load all before it stores any, and makes one wide
  /// access of each aligned run of elements that it reaches.
  void joinAccesses(function_ref<void()> emit);

  /// Values, one in each of several arrays of `length` 8-byte slots.
  Values loadSlots(TypeRange types, Value base, int64_t length, Value slot);
  void storeSlots(ValueRange values, Value base, int64_t length, Value slot);
  /// Room for `count` slots, which the threads of a block share.
  Value getSharedSlots(int64_t count);

  // Index arithmetic, in which nothing is negative.
  Value add(Value x, Value y) { return arith::AddIOp::create(b, x, y); }
  Value subtract(Value x, Value y) { return arith::SubIOp::create(b, x, y); }
  Value min(Value x, Value y) { return arith::MinUIOp::create(b, x, y); }
  Value add(Value x, int64_t y) { return add(x, getLike(x, y)); }
  Value min(Value x, int64_t y) { return min(x, getLike(x, y)); }
  Value multiply(Value x, int64_t y);
  Value divide(Value x, int64_t y);
  Value remainder(Value x, int64_t y);
  Value isBelow(Value x, Value y);
  Value isBelow(Value x, int64_t y) { return isBelow(x, getLike(x, y)); }
  Value both(Value x, Value y) { return arith::AndIOp::create(b, x, y); }

  Launch launch{0, kThreads};

private:
  Value getLike(Value other, int64_t number);
};

/// The name of a kernel's shared memory is this and its size in bytes.
constexpr StringLiteral kSharedPrefix = "spmd_shared_";

void emitGpuEvaluation(GpuEmitter &gpu);
void emitGpuReduction(AddKernelFn addKernel);
/// The `lanes` neighbouring threads that take one row of joined tasks.
struct RowTeam {
  Value row, lane;
  int64_t lanes;
  /// A team past the end repeats the last row, to reach the barriers, and must
  /// store nothing.
  Value isInside;
};
void emitGpuRowReduction(GpuEmitter &gpu, const RowTeam &team);
void emitGpuRows(GpuEmitter &gpu, ArrayRef<Task> tasks);
void emitGpuScan(GpuEmitter &gpu);
void emitGpuScatter(GpuEmitter &gpu);
void emitGpuLookupCount(GpuEmitter &gpu);
void emitGpuSort(SortOp op, AddKernelFn addKernel);

/// Adds a kernel whose body `emit` makes.
void addGpuKernel(AddKernelFn addKernel, function_ref<void(GpuEmitter &)> emit);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_GPU_GPUEMITTER_H
