//===- Rows.cpp - Joined tasks, for a GPU ---------------------------------===//
//
// A team of threads takes a row through all the tasks, with a barrier after
// each. What one task stores or reads, the next finds in the cache.
//
//===----------------------------------------------------------------------===//

#include "GpuEmitter.h"

using namespace mlir;
using namespace mlir::spmd;

static void evaluateRow(GpuEmitter &gpu, const RowTeam &team) {
  const Task &task = gpu.task;
  auto [rows, others] = gpu.splitAtRows();
  GpuEmitter::Digits runs =
      GpuEmitter::getRuns(others, task.sizes, gpu.getLongestRun());
  gpu.emitIf(team.isInside, [&] {
    Indices row = gpu.decode(team.row, GpuEmitter::getDigits(rows, task.sizes),
                             gpu.getZeros(task.sizes.size()));
    Value end = gpu.scalars.getIndex(GpuEmitter::countValues(runs));
    gpu.emitLoop(team.lane, end, gpu.scalars.getIndex(team.lanes), {},
                 [&](Value number, ValueRange) {
                   gpu.evaluateBlock(gpu.decode(number, runs, row), runs[0]);
                   return Values();
                 });
  });
  gpu.emitBarrier();
}

void spmd::emitGpuRows(GpuEmitter &gpu, ArrayRef<Task> tasks) {
  // With fewer elements than this, a lane spends its time at barriers.
  constexpr int64_t kLeastShare = 16, kLeastLanes = 8;
  int64_t numRows = tasks.front().numRows, most = countLargestInput(tasks);
  int64_t lanes = std::clamp<int64_t>(
              llvm::PowerOf2Ceil(most / numRows / kLeastShare), kLeastLanes,
              GpuEmitter::kThreads),
          numTeams = GpuEmitter::kThreads / lanes;
  gpu.launch.sharesBuffers = true;
  gpu.forEachBlock(llvm::divideCeil(numRows, numTeams), [&](Value block) {
    Value thread = gpu.getThread();
    Value wanted =
        gpu.add(gpu.multiply(block, numTeams), gpu.divide(thread, lanes));
    RowTeam team{gpu.min(wanted, numRows - 1), gpu.remainder(thread, lanes),
                 lanes, gpu.isBelow(wanted, numRows)};
    for (const Task &task : tasks) {
      gpu.elements.setTask(task);
      GpuEmitter own(gpu.elements);
      (task.kind == Task::Kind::Kernel ? emitGpuRowReduction
                                       : evaluateRow)(own, team);
    }
  });
}
