//===- CpuKernels.cpp - The loops of one task, for a CPU ------------------===//
//
// The innermost loop follows memory, so that LLVM vectorizes it.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::spmd;

/// How many columns a reduction down the rows keeps running at once.
static constexpr int64_t kColumnTile = 1024;
/// The side of the squares in which a transpose is done.
static constexpr int64_t kCrossTile = 32;
/// A kernel with fewer iterations is not worth waking a core for.
static constexpr int64_t kLeastSpread = 1 << 17;
/// How many lookups are sifted at a time, if their rows have this many bytes.
static constexpr int64_t kSifted = 256, kLeastSiftedBytes = 32;
/// How many lookups ahead a row is prefetched, and at most how much of it.
static constexpr int64_t kLookahead = 4, kMostPrefetched = 1024,
                         kCacheLine = 64;

namespace {
/// What is known of a lookup before its rows are read.
struct Probe {
  Value isBusy;
  /// Where they start.
  Values rows;
};

class CpuEmitter : public KernelEmitter {
public:
  using KernelEmitter::KernelEmitter;
  Launch run();
  /// One row of a joined task.
  void emitRow(Value row);
  void emitEpilogue();

private:
  void emitEvaluate();
  void emitReduction();
  /// Computes the results at `loops`, with `along` innermost if it may be.
  void emitTotals(const Reduction &reduction, std::optional<int64_t> along,
                  Indices &loops);
  /// Sums blocks of terms in f32, which vectorizes best, and the blocks in f64.
  Values emitLongSum(const Reduction &reduction, ArrayRef<int64_t> order,
                     Indices &loops, function_ref<Values(ValueRange)> advance);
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
  void emitPrefetch(Value row, int64_t bytes);
  /// Room on the stack for `count` words.
  Value emitScratch(int64_t count);

  Launch launch;
};
} // namespace

void CpuEmitter::emitParallelNest(ArrayRef<int64_t> order,
                                  ArrayRef<int64_t> sizes, Indices &loops,
                                  function_ref<void()> body) {
  constexpr int64_t kEnoughParts = 16;
  const int64_t *shared = llvm::max_element(order, [&](int64_t a, int64_t c) {
    return std::min(sizes[a], kEnoughParts) < std::min(sizes[c], kEnoughParts);
  });
  if (order.empty() || sizes[*shared] < 2 ||
      llvm::product_of(sizes) < kLeastSpread)
    return emitNest(order, sizes, loops, body);
  launch.parts = sizes[*shared];
  Value begin = elements.getIndexParameter(Bound::Begin),
        end = elements.getIndexParameter(Bound::End);
  emitNest({order.begin(), shared}, sizes, loops, [&] {
    emitLoop(begin, end, scalars.getIndex(1), {}, [&](Value i, ValueRange) {
      loops[*shared] = elements.addVariable(i);
      emitNest({shared + 1, order.end()}, sizes, loops, body);
      return Values();
    });
  });
}

Values CpuEmitter::emitTile(AffineExpr first, int64_t tile, int64_t size,
                            ValueRange carried, LoopFn body) {
  Value width = scalars.getIndex(std::min(tile, size));
  if (size > tile && size % tile != 0)
    width = arith::MinSIOp::create(b, elements.evaluate(size - first), width);
  Value zero = scalars.getIndex(0);
  return emitLoop(zero, width, scalars.getIndex(1), carried, body);
}

void CpuEmitter::emitTile(AffineExpr first, int64_t tile, int64_t size,
                          function_ref<void(Value)> body) {
  emitTile(first, tile, size, {}, [&](Value i, ValueRange) {
    body(i);
    return Values();
  });
}

Probe CpuEmitter::probeTerms(
    Value neutral, Indices loops, ArrayRef<int64_t> inner,
    function_ref<Value(ArrayRef<AffineExpr>)> getTerm) {
  Probe probe{buildNumber(b, b.getI1Type(), 1)};
  if (!neutral || inner.empty() || task.group.getLookups().empty())
    return probe;
  auto getAnyTerm = [&](AffineExpr any) {
    for (int64_t loop : inner)
      loops[loop] = any;
    return getTerm(loops);
  };
  probe.isBusy = arith::XOrIOp::create(
      b, elements.emitIsIdle(neutral, getAnyTerm, probe.rows), probe.isBusy);
  return probe;
}

Value CpuEmitter::emitScratch(int64_t count) {
  OpBuilder::InsertionGuard guard(b);
  while (isa<scf::ForOp>(b.getBlock()->getParentOp()))
    b.setInsertionPoint(b.getBlock()->getParentOp());
  return LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()),
                                b.getI64Type(),
                                buildNumber(b, b.getI64Type(), count), 64);
}

void CpuEmitter::emitPrefetch(Value row, int64_t bytes) {
  for (int64_t line = 0; line < std::min(bytes, kMostPrefetched);
       line += kCacheLine)
    LLVM::Prefetch::create(
        b,
        LLVM::GEPOp::create(b, row.getType(), b.getI8Type(), row,
                            ArrayRef<LLVM::GEPArg>(int32_t(line))),
        /*rw=*/0, /*hint=*/3, /*cache=*/1);
}

/// Which rows a device has is as good as random, so a branch on it would be
/// mispredicted. The busy iterations are first listed without one, which also
/// tells what to prefetch.
void CpuEmitter::emitBusyNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                              Indices &loops, int64_t rowBytes,
                              function_ref<Probe()> probe,
                              function_ref<void()> body) {
  using namespace arith;
  int64_t count = countPoints(order, sizes);
  if (rowBytes < kLeastSiftedBytes || count <= kLookahead)
    return emitNest(order, sizes, loops, [&] { emitIf(probe().isBusy, body); });

  Value list = emitScratch(kSifted), zero = scalars.getIndex(0),
        one = scalars.getIndex(1);
  Type word = b.getI64Type(), index = b.getIndexType();
  auto moveToListed = [&](Value i) {
    moveTo(scalars.convert(scalars.load(word, list, i), index), order, sizes,
           loops);
  };
  auto sift = [&](Value point, ValueRange listed) -> Values {
    moveTo(point, order, sizes, loops);
    scalars.store(scalars.convert(point, word), list, listed[0]);
    return {AddIOp::create(b, listed[0],
                           SelectOp::create(b, probe().isBusy, one, zero))};
  };
  Value end = scalars.getIndex(count), chunk = scalars.getIndex(kSifted);
  emitLoop(zero, end, chunk, {}, [&](Value first, ValueRange) {
    Value stop = MinSIOp::create(b, AddIOp::create(b, first, chunk), end);
    Value listed = emitLoop(first, stop, one, zero, sift).front();
    return emitLoop(zero, listed, one, {}, [&](Value i, ValueRange) {
      moveToListed(
          MinSIOp::create(b, AddIOp::create(b, i, scalars.getIndex(kLookahead)),
                          SubIOp::create(b, listed, one)));
      for (Value row : probe().rows)
        emitPrefetch(row, rowBytes);
      moveToListed(i);
      body();
      return Values();
    });
  });
}

void CpuEmitter::emitEvaluate() {
  Shape order = getTargetOrder();
  Indices loops = getZeros(task.sizes.size());
  auto copyElement = [&] { storeTargets(evaluateGroup(loops), loops); };
  std::optional<int64_t> cross = findCrossLoop();
  if (!cross || task.sizes[order.back()] <= kCrossTile)
    return emitParallelNest(order, task.sizes, loops, copyElement);

  // Within a square, both the lines that are read and written stay cached.
  int64_t inner = order.back();
  Shape sizes = task.sizes;
  for (int64_t loop : {*cross, inner})
    sizes[loop] = llvm::divideCeil(sizes[loop], kCrossTile);
  sizes.push_back(kCrossTile * kCrossTile);
  emitParallelNest(order, sizes, loops, [&] {
    AffineExpr row = loops[*cross] * kCrossTile,
               column = loops[inner] * kCrossTile;
    emitTile(row, kCrossTile, task.sizes[*cross], [&](Value i) {
      loops[*cross] = row + elements.addVariable(i);
      emitTile(column, kCrossTile, task.sizes[inner], [&](Value j) {
        loops[inner] = column + elements.addVariable(j);
        copyElement();
      });
    });
  });
}

/// Lets LLVM regroup the sums or products in `values`, which vectorizing needs.
static void allowRegrouping(ValueRange values) {
  for (Value value : values)
    if (auto op = value.getDefiningOp<arith::ArithFastMathInterface>())
      op->setAttr(op.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op.getContext(),
                                                arith::FastMathFlags::reassoc));
}

void CpuEmitter::emitByColumns(const Reduction &reduction, int64_t column) {
  Values tiles = llvm::map_to_vector(
      reduction.types, [&](Type) { return emitScratch(kColumnTile); });
  Shape order = reduction.kept, sizes = reduction.sizes;
  llvm::erase(order, column);
  order.push_back(column);
  sizes.push_back(std::min(sizes[column], kColumnTile));
  sizes[column] = llvm::divideCeil(sizes[column], kColumnTile);
  bool isLong = isLongSum(countPoints(reduction.reduced, reduction.sizes));
  Indices loops = getZeros(reduction.sizes.size());
  emitParallelNest(order, sizes, loops, [&] {
    AffineExpr first = loops[column] * kColumnTile;
    // Gives `update` the running values of each column, and stores what it
    // returns.
    auto forEachColumn = [&](bool reads,
                             function_ref<Values(ValueRange)> update) {
      emitTile(first, kColumnTile, reduction.sizes[column], [&](Value i) {
        loops[column] = first + elements.addVariable(i);
        Values running;
        for (auto [tile, type] : llvm::zip(tiles, reduction.types))
          if (reads)
            running.push_back(
                scalars.load(isLong ? b.getF64Type() : type, tile, i));
        for (auto [tile, value] : llvm::zip(tiles, update(running)))
          scalars.store(value, tile, i);
      });
    };
    forEachColumn(false, [&](ValueRange) {
      Values initial = reduction.getInitial(loops);
      return isLong ? toF64(initial) : initial;
    });
    Value neutral = reduction.isPlain && tiles.size() == 1
                        ? reduction.getNeutral().front()
                        : Value();
    auto getTerm = [&](ArrayRef<AffineExpr> at) {
      return reduction.accumulate(at, neutral).front();
    };
    auto probe = [&] { return probeTerms(neutral, loops, column, getTerm); };
    auto addRow = [&] {
      forEachColumn(true, [&](ValueRange running) {
        return isLong ? addInF64(running, reduction.accumulate(
                                              loops, reduction.getNeutral()))
                      : reduction.accumulate(loops, running);
      });
    };
    // The hardware prefetches rows that take several tiles.
    bool sifts =
        neutral && !task.group.getLookups().empty() && sizes[column] == 1;
    emitBusyNest(reduction.reduced, sizes, loops,
                 sifts ? sizes.back() * getByteWidth(getElementTypeOrSelf(
                                            task.op->getResult(0)))
                       : 0,
                 probe, addRow);
    forEachColumn(true, [&](ValueRange totals) {
      reduction.finish(loops, totals);
      return Values();
    });
  });
}

void CpuEmitter::emitTotals(const Reduction &reduction,
                            std::optional<int64_t> along, Indices &loops) {
  Shape order = reduction.reduced;
  if (reduction.isPlain)
    std::stable_partition(order.begin(), order.end(),
                          [&](int64_t loop) { return loop != along; });
  auto advance = [&](ValueRange running) {
    Values next = reduction.accumulate(loops, running);
    if (reduction.isPlain)
      allowRegrouping(next);
    return next;
  };
  reduction.finish(loops, isLongSum(countPoints(order, reduction.sizes))
                              ? emitLongSum(reduction, order, loops, advance)
                              : emitNest(order, reduction.sizes, loops,
                                         reduction.getInitial(loops), advance));
}

Values CpuEmitter::emitLongSum(const Reduction &reduction,
                               ArrayRef<int64_t> order, Indices &loops,
                               function_ref<Values(ValueRange)> advance) {
  // A block is a tile of one loop, and all of the loops inside that.
  ArrayRef<int64_t> inner = order;
  while (countPoints(inner, reduction.sizes) > kMostTermsInF32)
    inner = inner.drop_front();
  ArrayRef<int64_t> outer = order.drop_back(inner.size());
  int64_t tiled = outer.back(), size = reduction.sizes[tiled],
          tile = kMostTermsInF32 / countPoints(inner, reduction.sizes);
  Shape sizes = reduction.sizes;
  sizes[tiled] = llvm::divideCeil(size, tile);
  auto addBlock = [&](ValueRange totals) {
    AffineExpr first = loops[tiled] * tile;
    return addInF64(totals, emitTile(first, tile, size, reduction.getNeutral(),
                                     [&](Value i, ValueRange running) {
                                       loops[tiled] =
                                           first + elements.addVariable(i);
                                       return emitNest(inner, sizes, loops,
                                                       running, advance);
                                     }));
  };
  return emitNest(outer, sizes, loops, toF64(reduction.getInitial(loops)),
                  addBlock);
}

void CpuEmitter::emitReduction() {
  Reduction reduction(*this);
  std::optional<int64_t> along = reduction.findContiguousLoop();
  if (!reduction.reduced.empty() && llvm::is_contained(reduction.kept, along))
    return emitByColumns(reduction, *along);
  Indices loops = getZeros(reduction.sizes.size());
  emitParallelNest(reduction.kept, reduction.sizes, loops,
                   [&] { emitTotals(reduction, along, loops); });
}

void CpuEmitter::emitRow(Value row) {
  if (task.kind == Task::Kind::Kernel) {
    Reduction reduction(*this);
    Indices loops = getZeros(reduction.sizes.size());
    moveTo(row, reduction.getResultOrder(), reduction.sizes, loops);
    return emitTotals(reduction, reduction.findContiguousLoop(), loops);
  }
  auto [rows, others] = splitAtRows();
  Indices loops = getZeros(task.sizes.size());
  moveTo(row, rows, task.sizes, loops);
  emitNest(others, task.sizes, loops,
           [&] { storeTargets(evaluateGroup(loops), loops); });
}

void CpuEmitter::emitEpilogue() {
  auto bounds = llvm::map_to_vector(
      llvm::enum_seq_inclusive(Bound::Begin, Bound::EndColumn,
                               llvm::force_iteration_on_noniterable_enum),
      [&](Bound bound) { return elements.getIndexParameter(bound); });
  Value one = scalars.getIndex(1);
  Indices loops = getZeros(task.sizes.size());
  emitLoop(bounds[0], bounds[1], one, {}, [&](Value row, ValueRange) {
    moveTo(row, llvm::to_vector(llvm::seq<int64_t>(loops.size() - 1)),
           task.sizes, loops);
    return emitLoop(bounds[2], bounds[3], one, {}, [&](Value i, ValueRange) {
      loops.back() = elements.addVariable(i);
      storeTargets(evaluateGroup(loops), loops);
      return Values();
    });
  });
}

void CpuEmitter::emitScan(ScanOp op) {
  ArrayRef<int64_t> sizes = getShape(op.getResult(0));
  Indices loops = getZeros(sizes.size());
  emitParallelNest(getLoops(sizes.size(),
                            [&](uint64_t loop) { return loop != op.getDim(); }),
                   sizes, loops, [&] { emitScanRow(loops); });
}

void CpuEmitter::emitLookupCount() {
  Lookup lookup(task.op);
  Indices loops = getZeros(lookup.sizes.size());
  Value counter = elements.getExtra(spmd_runtime::Extra::Lookups),
        zero = scalars.getIndex(0);
  Values total = emitNest(lookup.indexed, lookup.sizes, loops,
                          scalars.load(b.getI64Type(), counter, zero),
                          [&](ValueRange count) {
                            return Values{arith::AddIOp::create(
                                b, count[0], countFound(lookup, loops))};
                          });
  scalars.store(total[0], counter, zero);
}

void CpuEmitter::emitScatter() {
  Lookup lookup(task.op);
  Indices loops = getZeros(lookup.sizes.size());
  Shape outer = getLoops(lookup.sizes.size(), [&](int64_t loop) {
    return !llvm::is_contained(lookup.inner, loop);
  });
  auto op = cast<ScatterOp>(task.op);
  Value updates = op.getUpdates().front(), neutral;
  if (std::optional<Combiner> combiner = getScatterCombiner(op))
    neutral = arith::ConstantOp::create(
        b, getNeutralValue(*combiner, getElementTypeOrSelf(updates)));
  auto getUpdate = [&](ArrayRef<AffineExpr> at) {
    return elements.getElement(updates, at);
  };
  auto getPosition = [&](ArrayRef<AffineExpr> at) {
    return elements.getTablePosition(lookup.table, lookup.indices, lookup.maps,
                                     at);
  };
  Type type = getElementTypeOrSelf(lookup.table);
  auto probe = [&] {
    Probe terms = probeTerms(neutral, loops, lookup.inner, getUpdate);
    auto [position, isInside] = getPosition(loops);
    return Probe{arith::AndIOp::create(b, isInside, terms.isBusy),
                 {elements.getAddress(type, task.targets[0], position)}};
  };
  emitBusyNest(outer, lookup.sizes, loops,
               countPoints(lookup.inner, lookup.sizes) * getByteWidth(type),
               probe, [&] {
                 Indices position = getPosition(loops).first, at = loops;
                 emitNest(lookup.inner, lookup.sizes, at,
                          [&] { applyUpdate(lookup, position, at); });
               });
}

Launch CpuEmitter::run() {
  if (task.kind == Task::Kind::CountLookups)
    emitLookupCount();
  else if (task.kind == Task::Kind::Evaluate)
    emitEvaluate();
  else if (isa<ScatterOp>(task.op))
    emitScatter();
  else if (auto scan = dyn_cast<ScanOp>(task.op))
    emitScan(scan);
  else if (auto sort = dyn_cast<SortOp>(task.op))
    emitCpuSort(*this, sort);
  else
    emitReduction();
  return launch;
}

static Launch emitByRows(ElementEmitter &elements, ArrayRef<Task> tasks) {
  KernelEmitter kernel(elements);
  int64_t numRows = tasks.front().numRows, most = countLargestInput(tasks);
  bool isSpread = most >= kLeastSpread;
  auto getBound = [&](Bound bound, int64_t whole) {
    return isSpread ? elements.getIndexParameter(bound)
                    : kernel.scalars.getIndex(whole);
  };
  Value begin = getBound(Bound::Begin, 0), end = getBound(Bound::End, numRows);
  kernel.emitLoop(begin, end, kernel.scalars.getIndex(1), {},
                  [&](Value row, ValueRange) {
                    for (const Task &task : tasks) {
                      elements.setTask(task);
                      CpuEmitter(elements).emitRow(row);
                    }
                    return Values();
                  });
  return {isSpread ? numRows : 1};
}

/// Only a loop that carries a value gains from several vectors at once, and
/// they take twice as long to compile.
static void forbidInterleaving(ImplicitLocOpBuilder &b) {
  MLIRContext *context = b.getContext();
  auto hint = LLVM::LoopAnnotationAttr::get(
      context, {}, {},
      LLVM::LoopInterleaveAttr::get(context, b.getI32IntegerAttr(1)), {}, {},
      {}, {}, {}, {}, {}, {}, {}, {}, {}, {});
  b.getBlock()->walk([&](scf::ForOp loop) {
    if (loop.getNumResults() == 0)
      loop->setAttr("loop_annotation", hint);
  });
}

void spmd::emitCpuKernels(ArrayRef<Task> tasks, AddKernelFn addKernel) {
  addKernel([&](ElementEmitter &elements) {
    Launch launch = tasks.size() > 1 ? emitByRows(elements, tasks)
                                     : CpuEmitter(elements).run();
    forbidInterleaving(elements.b);
    return launch;
  });
}

Launch spmd::emitCpuEpilogue(ElementEmitter &elements) {
  CpuEmitter(elements).emitEpilogue();
  forbidInterleaving(elements.b);
  return {};
}
