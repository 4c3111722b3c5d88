//===- TaskWork.cpp - What each task asks of a device ---------------------===//

#include "TaskWork.h"
#include "Spmd/Cost/Loads.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// `cached` has the buffers that its kernel has used already, and gets the
/// rest.
static Work getKernelWork(const Task &task, const Cluster &cluster,
                          SmallVectorImpl<unsigned> &cached) {
  bool evaluates = task.kind == Task::Kind::Evaluate;
  auto scatter = evaluates ? nullptr : dyn_cast<LookupOpInterface>(task.op);
  ValueRange written = evaluates ? ValueRange(task.group.values)
                       : scatter ? scatter.getRows()
                                 : task.op->getResults();
  // No tensor is used at more elements than such a kernel has iterations.
  double elements = evaluates ? llvm::product_of(task.sizes, 1.0)
                    : scatter ? llvm::product_of(getShape(written.front()), 1.0)
                              : INFINITY;
  Work work{.elementType = Float32Type::get(task.op->getContext())};
  auto addTraffic = [&](Value tensor, double share) {
    work.bytes += share *
                  std::min(llvm::product_of(getShape(tensor), 1.0), elements) *
                  getByteWidth(getElementTypeOrSelf(tensor));
  };
  // A table costs the rows that are looked up, on the busiest device.
  SmallVector<Value> tables;
  for (Operation *gather : task.group.getLookups()) {
    addTraffic(gather->getResult(0), getBusiestShare(gather, cluster));
    tables.push_back(gather->getOperand(0));
  }
  if (task.isJoined)
    work.numLaunches = 0;
  else
    cached.clear();
  for (auto [input, source] : llvm::zip(task.group.inputs, task.sources))
    if (!llvm::is_contained(tables, input.value) &&
        !llvm::is_contained(cached, source.buffer))
      addTraffic(input.value, 1);
  for (const View &view : llvm::concat<const View>(task.sources, task.targets))
    cached.push_back(view.buffer);
  double passes = !evaluates && task.op->hasAttr(kAccumulatesAttr) ? 2 : 1;
  for (Value tensor : llvm::make_filter_range(written, isTensor))
    addTraffic(tensor,
               scatter ? passes * getBusiestShare(scatter, cluster) : 1);
  for (Operation *op : task.group.ops)
    if (double own = getNumElements(op->getResult(0)))
      work.instructions +=
          getArithmetic(op).instructions * std::min(1.0, elements / own);
  if (evaluates)
    return work;
  Arithmetic own = getArithmetic(task.op);
  work.instructions += own.instructions;
  // A sparse product skips the rows of other devices, so its traffic bounds it.
  if (task.group.getLookups().empty() && (work.flops = own.flops) != 0)
    work.elementType = getElementTypeOrSelf(task.op->getOperand(0));
  return work;
}

/// With a mask or padding, attention gives the devices different work.
static int64_t findBusiestDevice(const Schedule &schedule, const Mesh &mesh) {
  SmallVector<const Task *> calls;
  Axes differing;
  for (const Task &task : schedule.tasks) {
    if (!task.attention || !cast<AttentionOp>(task.op).getMesh())
      continue;
    calls.push_back(&task);
    auto op = cast<AttentionOp>(task.op);
    for (Axis axis : mesh.getAxes())
      for (PositionsAttr positions : {op.getQueriesAttr(), op.getKeysAttr()})
        if (!differing.overlaps(axis) &&
            mesh.resolve(positions.getAxes()).overlaps(axis))
          differing.append(axis);
  }
  std::pair<double, int64_t> busiest{0, 0};
  for (int64_t device : differing.getGroup()) {
    double flops = 0;
    for (const Task *call : calls)
      flops += call->count * call->attention->getFlops(device);
    busiest = std::max(busiest, {flops, device});
  }
  return busiest.second;
}

static Work getLibraryCallWork(const Task &task, int64_t device) {
  Arithmetic own = task.attention ? Arithmetic{task.attention->getFlops(device)}
                                  : getArithmetic(task.op);
  Work work{task.product ? task.product->getFlops() : own.flops,
            getElementTypeOrSelf(task.op->getOperand(0)), 0, own.instructions,
            task.attention != nullptr};
  // A GEMM's last operand stands for its result.
  ValueRange results = task.product ? ValueRange() : task.op->getResults();
  for (Value value :
       llvm::concat<Value>(ValueRange(task.op->getOperands()), results))
    work.bytes += isTensor(value) ? getNumBytes(value.getType()) : 0;
  // Each group is a product of its own.
  if (auto grouped = dyn_cast<GroupedMatmulOp>(task.op))
    work.numLaunches = grouped.getSizes().getType().getNumElements();
  // A sum is read and written, in its own type.
  if (Value result = task.op->getResult(0); task.sum)
    work.bytes += 2 * llvm::product_of(getShape(result), 1.0) *
                      getByteWidth(getElementTypeOrSelf(task.sum)) -
                  getNumBytes(result.getType());
  return work;
}

std::vector<std::optional<Work>> spmd::getTaskWork(const Schedule &schedule,
                                                   const Mesh &mesh,
                                                   const Cluster &cluster) {
  int64_t busiest = findBusiestDevice(schedule, mesh);
  std::vector<std::optional<Work>> all;
  SmallVector<unsigned> cached;
  for (const Task &task : schedule.tasks) {
    std::optional<Work> &work = all.emplace_back();
    if (task.kind == Task::Kind::Evaluate || task.kind == Task::Kind::Kernel)
      work = getKernelWork(task, cluster, cached);
    else if (task.kind == Task::Kind::LibraryCall)
      work = getLibraryCallWork(task, busiest);
    else if (task.kind == Task::Kind::CountLookups)
      work = Work{.elementType = Float32Type::get(task.op->getContext())};
    if (work)
      work->isKernel = true;
  }
  return all;
}
