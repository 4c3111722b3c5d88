//===- CpuEmitter.h - The loops of one task, for a CPU ----------*- C++ -*-===//
//
// The innermost loop follows memory, so that LLVM vectorizes it.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_CODEGEN_CPU_CPUEMITTER_H
#define SPMD_LIB_CODEGEN_CPU_CPUEMITTER_H

#include "../Kernels.h"

namespace mlir::spmd {

class CpuEmitter : public KernelEmitter {
public:
  using KernelEmitter::KernelEmitter;
  Launch run();
  /// One row of a joined task.
  void emitRow(Value row);
  void emitEpilogue();

private:
  friend class ColumnTile;

  /// Whether a row, such as a pixel's colours, is shorter than a vector of
  /// eight lanes and is not one of four.
  static bool isShortRow(int64_t size) {
    return size > 1 && size < 8 && size != 4;
  }

  /// What is known of a lookup before its rows are read.
  struct Probe {
    Value isBusy;
    /// Where they start.
    Values rows;
  };

  void emitEvaluate();
  void emitReduction();
  /// Computes the results at `loops`, with `along` innermost if it may be.
  void emitTotals(const Reduction &reduction, std::optional<int64_t> along,
                  Indices &loops);
  /// Runs `advance` over the loops of `order`. A long sum adds blocks of terms
  /// in f32, which vectorizes best, and the blocks in f64.
  Values emitRunningTotals(const Reduction &reduction, ArrayRef<int64_t> order,
                           Indices &loops, ValueRange initial,
                           function_ref<Values(ValueRange)> advance);
  /// Holds the totals of a short row in registers, while its loops run down.
  void emitFewColumns(const Reduction &reduction, int64_t column);
  void emitByColumns(const Reduction &reduction, int64_t column);
  void emitScatter();
  void emitScan(ScanOp op);
  void emitLookupCount();

  /// As `emitNest`, for loops whose iterations are independent. If all of
  /// `sizes` is much work, cores may share one of them.
  void emitParallelNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                        Indices &loops, function_ref<void()> body);
  /// Calls `body` for the indices from `first` on, at most `tile` of `size`,
  /// with each counted from 0.
  Values emitTile(AffineExpr first, int64_t tile, int64_t size,
                  ValueRange carried, LoopFn body);
  void emitTile(AffineExpr first, int64_t tile, int64_t size,
                function_ref<void(Value)> body);
  /// Whether the terms over the `inner` of `loops` are any but `neutral`, as
  /// they are if they come from rows that this device lacks.
  Probe probeTerms(Value neutral, Indices loops, ArrayRef<int64_t> inner,
                   function_ref<Value(ArrayRef<AffineExpr>)> getTerm);
  /// As `emitNest`, for the iterations that `probe` finds busy. So a device
  /// works only for its own rows.
  void emitBusyNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                    Indices &loops, int64_t rowBytes,
                    function_ref<Probe()> probe, function_ref<void()> body);
  /// The lookups over `order` are a bag for each index of loop `bag`. If they
  /// are too few for `emitBusyNest` to look ahead, fetches a later bag's rows.
  void prefetchShortBag(int64_t bag, ArrayRef<int64_t> order,
                        ArrayRef<int64_t> sizes, Indices &loops,
                        int64_t rowBytes, function_ref<Probe()> probe);
  void emitPrefetch(Value row, int64_t bytes);
  /// Room on the stack for `count` words.
  Value emitScratch(int64_t count);

  Launch launch;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_CPU_CPUEMITTER_H
