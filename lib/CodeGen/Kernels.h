//===- Kernels.h - What the kernels of all targets share --------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_KERNELS_H
#define SPMD_LIB_CODEGEN_KERNELS_H

#include "Elements.h"

namespace mlir::spmd {

/// A running sum in f32 drops more and more of each term, and at 2^24 equal
/// terms it stops growing. So one of more terms than this is kept in f64.
constexpr int64_t kMostTermsInF32 = 4096;

/// How a kernel is run. On a GPU, it has `parts` blocks of `threads`. On a CPU,
/// its `Bound` parameters may cover any part of 0 to `parts`, if it has them.
struct Launch {
  int64_t parts = 1, threads = 1;
  /// How much of `Extra::Scratch` it uses.
  int64_t scratchBytes = 0;
  /// Whether a thread reads what another has written to a buffer.
  bool sharesBuffers = false;
};

/// Adds a kernel to the current task, with the body that its argument emits.
using AddKernelFn = function_ref<void(function_ref<Launch(ElementEmitter &)>)>;

/// `tasks` are one task and those that are joined to it.
void emitCpuKernels(ArrayRef<Task> tasks, AddKernelFn addKernel);
void emitGpuKernels(ArrayRef<Task> tasks, AddKernelFn addKernel);
/// An evaluation, for any block of its rows and of its last loop.
Launch emitCpuEpilogue(ElementEmitter &elements);

/// Loops, and the parts of each op that do not depend on how they are run.
class KernelEmitter {
public:
  explicit KernelEmitter(ElementEmitter &elements)
      : elements(elements), scalars(elements.scalars), b(elements.b),
        task(elements.getTask()) {}

  using LoopFn = function_ref<Values(Value, ValueRange)>;
  Values emitLoop(Value begin, Value end, Value stride, ValueRange carried,
                  LoopFn body);
  void emitIf(Value condition, function_ref<void()> body);
  /// Nests the loops in `order`, outermost first. `body` finds their indices in
  /// `loops`, and returns the next `carried`.
  Values emitNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                  Indices &loops, ValueRange carried,
                  function_ref<Values(ValueRange)> body);
  void emitNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                Indices &loops, function_ref<void()> body);

  Indices getZeros(size_t count) {
    return Indices(count, b.getAffineConstantExpr(0));
  }
  Values getAll(ValueRange tensors, ArrayRef<AffineExpr> indices);
  /// What the body of the task's op makes of the running values and the next.
  Values combine(ValueRange running, ValueRange next);
  /// Whether the task's op only adds up `numTerms` floats, and those are too
  /// many for f32.
  bool isLongSum(int64_t numTerms) const;
  Values toF64(ValueRange values);
  /// Adds `terms` to `sums`, which are f64.
  Values addInF64(ValueRange sums, ValueRange terms);
  /// Rounds `values` to the types of the op's results, and stores them.
  void storeResults(ValueRange values, ArrayRef<AffineExpr> position);

  /// The element of each value of an evaluation. All are computed before any is
  /// stored, since a target may be an input too.
  Values evaluateGroup(ArrayRef<AffineExpr> loops);
  void storeTargets(ValueRange values, ArrayRef<AffineExpr> loops);
  /// The loops of an evaluation, in the order of its target's memory.
  Shape getTargetOrder() const;
  /// The loop along which an evaluation reads, if that is not the target's
  /// last.
  std::optional<int64_t> findCrossLoop();

  /// Sets the loops in `order`, outermost first, to their `number`-th point.
  void moveTo(Value number, ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
              Indices &loops);
  /// The loops of a joined evaluation that count its rows, and the others.
  std::pair<Shape, Shape> splitAtRows() const;

  /// The running values of a scan before its first element.
  Values startScan();
  /// Where element `loops` of a scan's order lies.
  Indices getScanPosition(ArrayRef<AffineExpr> loops);
  /// Scans one row, from first to last.
  void emitScanRow(Indices &loops);
  /// The first running values of that, and the step that stores the next ones.
  Values startScanRow();
  Values advanceScanRow(ArrayRef<AffineExpr> loops, ValueRange running);

  /// The loops over the updates of a scatter, or the results of a gather.
  struct Lookup {
    explicit Lookup(Operation *op);

    Value table;
    ValueRange indices;
    ArrayAttr maps;
    Shape sizes;
    /// The loops that an index depends on.
    Shape indexed;
    /// Those that run along the table, so that updates never collide, split by
    /// whether they are `indexed`; and the rest.
    Shape batch, inner, serial;
  };
  /// 1 if the lookup at `loops` finds a row of its table, and otherwise 0.
  Value countFound(const Lookup &lookup, ArrayRef<AffineExpr> loops);
  /// Applies the update at `loops`. `position` is right but for `inner` loops.
  void applyUpdate(const Lookup &lookup, Indices position,
                   ArrayRef<AffineExpr> loops);

  ElementEmitter &elements;
  ScalarEmitter &scalars;
  ImplicitLocOpBuilder &b;
  const Task &task;
};

/// A linalg op or an `spmd.reduce`, over a box of loops.
class Reduction {
public:
  explicit Reduction(KernelEmitter &kernel);

  /// Narrow floats are widened if the reduction `isPlain`.
  Values getInitial(ArrayRef<AffineExpr> loops) const;
  Values accumulate(ArrayRef<AffineExpr> loops, ValueRange running) const;
  void finish(ArrayRef<AffineExpr> loops, ValueRange totals) const;

  /// Whether parts may be reduced apart, each from `getNeutral`, and merged.
  bool isAssociative() const { return isPlain || !generic; }
  Values getNeutral() const;
  Values merge(ValueRange earlier, ValueRange later) const;

  /// The `kept` loops, in the order of the results' dimensions.
  Shape getResultOrder() const;
  /// The loop along which it reads most.
  std::optional<int64_t> findContiguousLoop() const;

  Shape sizes, kept, reduced;
  /// Whether its elements may be combined in any order.
  bool isPlain;
  /// Of the running values.
  SmallVector<Type> types;

private:
  KernelEmitter &kernel;
  linalg::GenericOp generic;
  /// From the loops to the operands, and to the results.
  SmallVector<AffineMap> maps, resultMaps;
};

void emitCpuSort(KernelEmitter &kernel, SortOp op);

/// Those of 0 to `count` that `keep` accepts.
Shape getLoops(size_t count, function_ref<bool(int64_t)> keep);
/// The elements of the largest tensor that `tasks` read.
int64_t countLargestInput(ArrayRef<Task> tasks);
/// The iterations of some `loops`.
int64_t countPoints(ArrayRef<int64_t> loops, ArrayRef<int64_t> sizes);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_KERNELS_H
