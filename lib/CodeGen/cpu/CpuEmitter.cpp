//===- CpuEmitter.cpp - The loops of one task, for a CPU ------------------===//

#include "CpuEmitter.h"
#include "ColumnTile.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::spmd;

/// The side of the squares in which a transpose is done.
static constexpr int64_t kCrossTile = 32;
/// A kernel with fewer iterations is not worth waking a core for.
static constexpr int64_t kLeastSpread = 1 << 17;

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

Value CpuEmitter::emitScratch(int64_t count) {
  OpBuilder::InsertionGuard guard(b);
  while (isa<scf::ForOp>(b.getBlock()->getParentOp()))
    b.setInsertionPoint(b.getBlock()->getParentOp());
  return LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()),
                                b.getI64Type(),
                                buildNumber(b, b.getI64Type(), count), 64);
}

void CpuEmitter::emitEvaluate() {
  Shape order = getTargetOrder();
  Indices loops = getZeros(task.sizes.size());
  auto copyElement = [&] { storeTargets(evaluateGroup(loops), loops); };
  std::optional<int64_t> cross = findCrossLoop();
  // Vectors run across rows that are too short for them.
  if (order.size() > 1 && isShortRow(task.sizes[order.back()]) &&
      task.sizes[order.end()[-2]] > kCrossTile) {
    cross = order.back();
    std::swap(order.back(), order.end()[-2]);
  }
  if (!cross || task.sizes[order.back()] <= kCrossTile)
    return emitParallelNest(order, task.sizes, loops, copyElement);

  // Within a tile, both the lines that are read and written stay cached.
  int64_t inner = order.back(), area = kCrossTile * kCrossTile,
          length =
              area / std::clamp<int64_t>(task.sizes[*cross], 1, kCrossTile);
  Shape sizes = task.sizes;
  sizes[*cross] = llvm::divideCeil(sizes[*cross], kCrossTile);
  sizes[inner] = llvm::divideCeil(sizes[inner], length);
  sizes.push_back(area);
  emitParallelNest(order, sizes, loops, [&] {
    AffineExpr row = loops[*cross] * kCrossTile, column = loops[inner] * length;
    emitTile(row, kCrossTile, task.sizes[*cross], [&](Value i) {
      loops[*cross] = row + elements.addVariable(i);
      emitTile(column, length, task.sizes[inner], [&](Value j) {
        loops[inner] = column + elements.addVariable(j);
        copyElement();
      });
    });
  });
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
  int64_t dim = op.getDim();
  Shape others = getLoops(sizes.size(), [&](int64_t i) { return i != dim; });
  if (llvm::product_of(sizes.drop_front(dim + 1)) <= 1)
    return emitParallelNest(others, sizes, loops, [&] { emitScanRow(loops); });
  ColumnTile tile(*this, others, others.size() - dim, sizes, loops);
  tile.forEach([&] { return startScanRow(); },
               [&] {
                 emitNest(dim, sizes, loops, [&] {
                   tile.update([&](ValueRange running) {
                     return advanceScanRow(loops, running);
                   });
                 });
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
