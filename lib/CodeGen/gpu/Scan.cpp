//===- Scan.cpp - Scans, for a GPU ----------------------------------------===//

#include "GpuEmitter.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr int64_t kThreads = GpuEmitter::kThreads;

/// A block goes along a row in tiles. Each thread totals a short run, takes the
/// totals of the threads before it from shared memory, and goes over its run
/// again.
static void emitBlockScan(GpuEmitter &gpu, ScanOp op, const Indices &row) {
  constexpr int64_t kRun = 4, kGroup = 16,
                    kSlots = kThreads + kThreads / kGroup;
  int64_t length = getShape(op.getResult(0))[op.getDim()];
  Value shared = gpu.getSharedSlots(kSlots * op.getNumResults());
  Value thread = gpu.getThread(), group = gpu.divide(thread, kGroup);
  Value groupStart = gpu.multiply(group, kGroup);
  Value zero = gpu.scalars.getIndex(0), one = gpu.scalars.getIndex(1),
        groupSlots = gpu.scalars.getIndex(kThreads);
  Values neutral = gpu.startScan();
  auto addSlots = [&](ValueRange running, Value begin, Value end) {
    return gpu.emitLoop(
        begin, end, one, running, [&](Value slot, ValueRange sum) {
          return gpu.combine(sum, gpu.loadSlots(ValueRange(neutral).getTypes(),
                                                shared, kSlots, slot));
        });
  };
  auto scanTile = [&](Value tile, ValueRange carried) {
    Value first = gpu.add(tile, gpu.multiply(thread, kRun));
    SmallVector<Indices> positions;
    SmallVector<Values> items;
    Values total = neutral;
    for (int64_t i = 0; i < kRun; ++i) {
      // What is read past the end comes after all that is stored.
      Indices loops = row;
      loops[op.getDim()] =
          gpu.elements.addVariable(gpu.min(gpu.add(first, i), length - 1));
      positions.push_back(gpu.getScanPosition(loops));
      items.push_back(gpu.getAll(op.getInputs(), positions.back()));
      total = gpu.combine(total, items.back());
    }
    gpu.storeSlots(total, shared, kSlots, thread);
    gpu.emitBarrier();
    Values inGroup = addSlots(neutral, groupStart, thread);
    Value ownSlot = gpu.add(groupSlots, group);
    gpu.emitIf(gpu.isBelow(gpu.add(groupStart, kGroup - 2), thread), [&] {
      gpu.storeSlots(gpu.combine(inGroup, total), shared, kSlots, ownSlot);
    });
    gpu.emitBarrier();
    Values before = addSlots(carried, groupSlots, ownSlot);
    Values running = gpu.combine(before, inGroup);
    for (int64_t i = 0; i < kRun; ++i) {
      running = gpu.combine(running, items[i]);
      gpu.emitIf(gpu.isBelow(gpu.add(first, i), length),
                 [&] { gpu.storeResults(running, positions[i]); });
    }
    return addSlots(before, ownSlot, gpu.scalars.getIndex(kSlots));
  };
  Value end = gpu.scalars.getIndex(length);
  gpu.emitLoop(zero, end, gpu.scalars.getIndex(kThreads * kRun), neutral,
               scanTile);
}

void spmd::emitGpuScan(GpuEmitter &gpu) {
  auto op = cast<ScanOp>(gpu.task.op);
  ArrayRef<int64_t> sizes = getShape(op.getResult(0));
  GpuEmitter::Digits digits = GpuEmitter::getDigits(
      getLoops(sizes.size(),
               [&](uint64_t loop) { return loop != op.getDim(); }),
      sizes);
  int64_t rows = GpuEmitter::countValues(digits);
  bool areRowsAdjacent =
      llvm::product_of(sizes.drop_front(op.getDim() + 1)) > 1;
  Indices zeros = gpu.getZeros(sizes.size());
  if (sizes[op.getDim()] <= 64 || (areRowsAdjacent && rows >= 1024) ||
      op.getNumResults() > GpuEmitter::kMostSharedValues)
    return gpu.forEachThread(rows, [&](Value row) {
      Indices loops = gpu.decode(row, digits, zeros);
      gpu.emitScanRow(loops);
    });
  gpu.forEachBlock(rows, [&](Value row) {
    emitBlockScan(gpu, op, gpu.decode(row, digits, zeros));
  });
}
