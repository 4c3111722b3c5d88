//===- Simulation.cpp - Count and price a schedule ------------------------===//

#include "Spmd/Schedule/Simulation.h"
#include "Spmd/Cost/Loads.h"
#include "Spmd/Cost/Resharder.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

static Work getKernelWork(const Task &task, const Cluster &cluster) {
  auto scatter = task.value ? ScatterOp() : dyn_cast<ScatterOp>(task.op);
  double elements = INFINITY, bytes = 0;
  if (task.value || scatter)
    elements = llvm::product_of(scatter ? getShape(scatter.getUpdates().front())
                                        : ArrayRef(task.sizes));
  auto add = [&](Value tensor, double share = 1) {
    bytes += share *
             std::min<double>(llvm::product_of(getShape(tensor)), elements) *
             getByteWidth(getElementTypeOrSelf(tensor));
  };
  // A table costs the rows that are looked up, on the busiest device.
  for (GatherOp gather : task.gathers)
    add(gather, getBusiestShare(gather, cluster));
  for (Value leaf : llvm::make_first_range(task.leaves))
    if (llvm::none_of(task.gathers, [&](GatherOp gather) {
          return gather.getTable() == leaf;
        }))
      add(leaf);
  ValueRange written = task.value ? ValueRange(task.value)
                       : scatter  ? ValueRange(scatter.getUpdates())
                                  : task.op->getResults();
  for (Value tensor : llvm::make_filter_range(written, isTensor))
    add(tensor, scatter ? getBusiestShare(scatter, cluster) : 1);

  Work work{.elementType = Float32Type::get(task.op->getContext()),
            .bytes = bytes};
  // Of a fused value, only the elements that are used are computed.
  for (Operation *op : task.fused)
    if (double own = llvm::product_of(getShape(op->getResult(0))))
      work.instructions += getInstructions(op) * std::min(1.0, elements / own);
  if (task.value)
    return work;
  work.instructions += getInstructions(task.op);
  if ((work.flops = getForeignFlops(task.op)) != 0)
    work.elementType = getElementTypeOrSelf(task.op->getOperand(0));
  return work;
}

static Work getProductWork(const Task &task) {
  Work work{double(task.product.getFlops()),
            getElementTypeOrSelf(task.op->getOperand(0))};
  for (Type type : task.op->getOperandTypes())
    work.bytes += getNumBytes(type);
  return work;
}

Simulation::Simulation(const Schedule &schedule, const Mesh &mesh,
                       const Cluster &cluster)
    : peakBytes(schedule.getPeakBytes()), isExact(schedule.isExact) {
  CallDescriber calls(mesh);
  // When the second stream is next free, and when each call on it ends. No call
  // is under way across a loop's bounds, so its iterations can be added up.
  double linksFree = 0;
  DenseMap<Operation *, double> ends;
  auto waitUntil = [&](double time) {
    exposedSeconds += std::max(time - getStepSeconds(), 0.0);
  };
  for (auto [number, task] : llvm::enumerate(schedule.tasks)) {
    if (task.count == 0)
      continue;
    auto compute = [&](const Work &work) {
      double once = cluster.getComputeSeconds(work);
      timeline.push_back(
          {unsigned(number), getStepSeconds(), task.count * once});
      computeSeconds += timeline.back().seconds;
    };
    if (task.kind == Task::Kind::Evaluate || task.kind == Task::Kind::Kernel) {
      compute(getKernelWork(task, cluster));
      matmulFlops += task.value ? 0 : task.count * getForeignFlops(task.op);
    } else if (task.kind == Task::Kind::Product) {
      compute(getProductWork(task));
      if (!task.product.isConvolution)
        matmulFlops += task.count * task.product.getFlops();
    } else if (task.kind == Task::Kind::Collective) {
      linksFree = std::max(linksFree, getStepSeconds());
      for (const CallDescriber::Described &made :
           calls.describe(task.collectives)) {
        double seconds = task.count * cluster.getSeconds(made.call);
        timeline.push_back({unsigned(number), linksFree, seconds, made});
        communicationSeconds += seconds;
        linksFree += seconds;
      }
      if (task.isAsync)
        ends[task.op] = linksFree;
      else
        waitUntil(linksFree);
    } else if (task.kind == Task::Kind::Wait) {
      waitUntil(ends.lookup(task.op));
    }
  }
  // The two are then equal, but for rounding.
  if (ends.empty())
    exposedSeconds = communicationSeconds;
}
