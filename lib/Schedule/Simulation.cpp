//===- Simulation.cpp - Count and price a schedule ------------------------===//

#include "Spmd/Schedule/Simulation.h"
#include "Spmd/Cost/Loads.h"
#include "Spmd/Cost/Resharder.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

static Work getKernelWork(const Step &step, const Cluster &cluster) {
  auto scatter = step.value ? ScatterOp() : dyn_cast<ScatterOp>(step.op);
  double elements = INFINITY, bytes = 0;
  if (step.value || scatter)
    elements = llvm::product_of(scatter ? getShape(scatter.getUpdates().front())
                                        : ArrayRef(step.sizes));
  auto add = [&](Value tensor, double share = 1) {
    bytes += share *
             std::min<double>(llvm::product_of(getShape(tensor)), elements) *
             getByteWidth(getElementTypeOrSelf(tensor));
  };
  // A table costs the rows that are looked up, on the busiest device.
  for (GatherOp gather : step.gathers)
    add(gather, getBusiestShare(gather, cluster));
  for (Value leaf : llvm::make_first_range(step.leaves))
    if (llvm::none_of(step.gathers, [&](GatherOp gather) {
          return gather.getTable() == leaf;
        }))
      add(leaf);
  ValueRange written = step.value ? ValueRange(step.value)
                       : scatter  ? ValueRange(scatter.getUpdates())
                                  : step.op->getResults();
  for (Value tensor : llvm::make_filter_range(written, isTensor))
    add(tensor, scatter ? getBusiestShare(scatter, cluster) : 1);

  Work work{.elementType = Float32Type::get(step.op->getContext()),
            .bytes = bytes};
  // Of a fused value, only the elements that are used are computed.
  for (Operation *op : step.fused)
    if (double own = llvm::product_of(getShape(op->getResult(0))))
      work.instructions += getInstructions(op) * std::min(1.0, elements / own);
  if (step.value)
    return work;
  work.instructions += getInstructions(step.op);
  if ((work.flops = getForeignFlops(step.op)) != 0)
    work.elementType = getElementTypeOrSelf(step.op->getOperand(0));
  return work;
}

static Work getProductWork(const Step &step) {
  Work work{double(step.product.getFlops()),
            getElementTypeOrSelf(step.op->getOperand(0))};
  for (Type type : step.op->getOperandTypes())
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
  for (auto [number, step] : llvm::enumerate(schedule.steps)) {
    if (step.count == 0)
      continue;
    auto compute = [&](const Work &work) {
      double once = cluster.getComputeSeconds(work);
      timeline.push_back(
          {unsigned(number), getStepSeconds(), step.count * once});
      computeSeconds += timeline.back().seconds;
    };
    if (step.kind == Step::Kind::Evaluate || step.kind == Step::Kind::Kernel) {
      compute(getKernelWork(step, cluster));
      matmulFlops += step.value ? 0 : step.count * getForeignFlops(step.op);
    } else if (step.kind == Step::Kind::Product) {
      compute(getProductWork(step));
      if (!step.product.isConvolution)
        matmulFlops += step.count * step.product.getFlops();
    } else if (step.kind == Step::Kind::Collective) {
      linksFree = std::max(linksFree, getStepSeconds());
      for (const CallDescriber::Described &made :
           calls.describe(step.collectives)) {
        double seconds = step.count * cluster.getSeconds(made.call);
        timeline.push_back({unsigned(number), linksFree, seconds, made});
        communicationSeconds += seconds;
        linksFree += seconds;
      }
      if (step.isAsync)
        ends[step.op] = linksFree;
      else
        waitUntil(linksFree);
    } else if (step.kind == Step::Kind::Wait) {
      waitUntil(ends.lookup(step.op));
    }
  }
  // The two are then equal, but for rounding.
  if (ends.empty())
    exposedSeconds = communicationSeconds;
}
