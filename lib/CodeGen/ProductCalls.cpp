//===- ProductCalls.cpp - What can be saved around a product --------------===//

#include "ProductCalls.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// A smaller result is still in cache when its product ends.
static constexpr int64_t kLeastEpilogueBytes = 512 << 10;

static bool overlap(const Schedule &schedule, unsigned first, unsigned second) {
  const Buffer &a = schedule.getHome(first), &b = schedule.getHome(second);
  if (a.home == Buffer::Home::Row)
    return overlap(schedule, a.position, second);
  if (b.home == Buffer::Home::Row)
    return overlap(schedule, first, b.position);
  if (a.home != Buffer::Home::Arena || b.home != Buffer::Home::Arena)
    return &a == &b;
  return a.position < b.position + b.bytes && b.position < a.position + a.bytes;
}

/// Whether the result is a dense matrix whose columns are the loop `n`.
static bool writesMatrix(const spmd_runtime::Product &product) {
  int64_t stride = product.n.size;
  auto isNextRowLoop = [&](const spmd_runtime::Loop &loop) {
    return loop.rhs == 0 &&
           loop.result == std::exchange(stride, stride * loop.size);
  };
  return product.n.result == 1 && isNextRowLoop(product.m) &&
         llvm::all_of(llvm::reverse(product.batch), isNextRowLoop);
}

bool spmd::isEpilogue(const Schedule &schedule, const Task &product,
                      const Task &next) {
  if (product.sum || next.kind != Task::Kind::Evaluate || next.numRows != 0 ||
      !next.map.isIdentity() || next.sizes.empty())
    return false;
  const View &result = product.targets[0];
  if (!writesMatrix(*product.product) ||
      next.sizes.back() != product.product->n.size)
    return false;
  bool readsResult = false;
  for (auto [input, source] : llvm::zip(next.group.inputs, next.sources)) {
    bool isInStep = input.isAligned && source.isDense(getShape(input.value));
    int64_t size = getNumElements(input.value);
    // A transpose, say, is better off in a kernel of its own.
    if (!isInStep && 4 * size > llvm::product_of(next.sizes))
      return false;
    if (schedule.getStack(source.buffer) != result.buffer)
      continue;
    if (!isInStep || size != getNumElements(product.op->getResult(0)))
      return false;
    readsResult = true;
  }
  return readsResult && llvm::all_of(next.targets, [&](const View &target) {
           return target.isDense(next.sizes) &&
                  llvm::none_of(product.sources, [&](const View &source) {
                    return overlap(schedule, target.buffer, source.buffer);
                  });
         });
}

bool spmd::isCpuEpilogue(const Schedule &schedule, const Task &product,
                         const Task &next) {
  return isEpilogue(schedule, product, next) &&
         schedule.buffers[product.targets[0].buffer].bytes >=
             kLeastEpilogueBytes;
}

ReusedOperands::ReusedOperands(const Schedule &schedule) : schedule(schedule) {
  DenseMap<unsigned, int64_t> writes;
  std::map<std::tuple<unsigned, int64_t, Shape>, int64_t> numReads;
  for (auto [number, task] : llvm::enumerate(schedule.tasks)) {
    for (const View &target : task.targets)
      writes[schedule.getStack(target.buffer)] = number;
    for (const View &source : task.sources) {
      if (!task.product || schedule.isRow(source.buffer))
        continue;
      // What a loop carries changes under the name of another buffer.
      int64_t write = writes.lookup_or(source.buffer, -1);
      if (write < 0 &&
          schedule.buffers[source.buffer].home == Buffer::Home::Arena)
        continue;
      int64_t &count = numReads[{source.buffer, source.offset, source.strides}];
      count = llvm::SaturatingAdd<uint64_t>(count, task.count) & INT64_MAX;
      if (count / 3 >= (write < 0 ? 1 : schedule.tasks[write].count) &&
          reusedInStep.insert(source.buffer).second && write >= 0)
        written[write].push_back(source.buffer);
    }
  }
  for (const Task &task : schedule.tasks)
    for (unsigned operand : llvm::seq(task.product ? 2 : 0))
      if (int64_t key = getKey(task, operand);
          key >= 0 && schedule.buffers[key].home == Buffer::Home::Argument)
        arguments.insert(key);
}

int64_t ReusedOperands::getKey(const Task &product, unsigned operand) const {
  const View &view = product.sources[operand];
  if (schedule.isRow(view.buffer))
    return -1;
  bool mayOutlastStep =
      schedule.buffers[view.buffer].home != Buffer::Home::Arena &&
      std::min(product.product->m.size, product.product->n.size) >
          spmd_runtime::Product::kSkinnySide;
  return mayOutlastStep || reusedInStep.contains(view.buffer)
             ? int64_t(view.buffer)
             : -1;
}
