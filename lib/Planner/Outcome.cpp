//===- Outcome.cpp - A plan, and what it comes to -------------------------===//

#include "Outcome.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Schedule/MemoryUse.h"
#include "Spmd/Support/Units.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/TimeSplit.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

/// How many tensors an error about memory names.
static constexpr size_t kNumLargest = 5;

StepTimes::StepTimes(const Simulation &simulation)
    : compute(simulation.computeSeconds),
      recompute(simulation.recomputeSeconds),
      communication(simulation.communicationSeconds),
      exposed(simulation.exposedSeconds), bubble(simulation.bubbleSeconds) {}

FailureOr<Outcome> Outcome::measure(OwningOpRef<func::FuncOp> planned,
                                    Resharder &resharder, int64_t budget) {
  // Partitioning builds a new body, and hands the old one back.
  OwningOpRef<func::FuncOp> local = planned->cloneWithoutRegions();
  local->getBody().takeBody(planned->getBody());
  if (failed(partition(*local, resharder, GatherPolicy::Ignore,
                       &planned->getBody())))
    return failure();
  orderForMemory(*local);
  const Mesh &mesh = resharder.getMesh();
  Schedule schedule = Schedule::estimate(*local, mesh);
  Outcome outcome{std::move(planned), std::move(local), mesh};
  outcome.times = StepTimes(Simulation(schedule, mesh, resharder.getCluster()));
  outcome.peakBytes = schedule.getPeakBytes();
  if (outcome.peakBytes > budget)
    outcome.largest = llvm::map_to_vector<0>(
        ArrayRef(MemoryUse(schedule).liveAtPeak).take_front(kNumLargest),
        [](const MemoryUse::Live &live) {
          return std::pair(live.value.getType(), live.value.getLoc());
        });
  return outcome;
}

void Outcome::overlap(const Cluster &cluster, int64_t budget) {
  if (isOverlapped || peakBytes > budget)
    return;
  isOverlapped = true;
  func::FuncOp local = *perDevice;
  local->setAttr(kMemoryBudgetAttr, Builder(local).getI64IntegerAttr(budget));
  arrange(local, *mesh, cluster);
  spmd::overlap(local, *mesh, cluster);
  Schedule schedule = Schedule::estimate(local, *mesh);
  times = StepTimes(Simulation(schedule, *mesh, cluster));
}

LayoutAttr Outcome::describe() const {
  Operation *op = function.get();
  std::string options = "mesh=" + spellMesh(mesh->getAttr());
  if (PipelineAttr pipeline = getPipelineAttr(op))
    options +=
        llvm::formatv(" stage-axis={0} {1}", pipeline.getAxis().getValue(),
                      PipelineSchedule::of(op).spellOptions());
  auto count = op->getAttrOfType<IntegerAttr>(kMicrobatchesAttr);
  options += llvm::formatv(" microbatches={0}", count ? count.getInt() : 1);
  Builder b(op);
  return LayoutAttr::get(b.getContext(), b.getStringAttr(options),
                         b.getF64FloatAttr(times.compute - times.recompute),
                         b.getF64FloatAttr(times.recompute),
                         b.getF64FloatAttr(times.exposed),
                         b.getF64FloatAttr(times.bubble), peakBytes);
}

LogicalResult spmd::reportNoFit(func::FuncOp function, const Outcome &leanest,
                                int64_t budget) {
  InFlightDiagnostic error = emitError(function.getLoc());
  error << "@" << function.getName() << " does not fit in " << budget
        << " bytes a device; the least that any plan found needs is "
        << leanest.peakBytes;
  int64_t devices = leanest.mesh->getNumDevices();
  Diagnostic &remedy = error.attachNote(function.getLoc());
  // Another budget leads the search another way, so it needs some slack.
  double needed = 1.1 * leanest.peakBytes;
  remedy << "about " << formatBytes(needed)
         << " a device would do, in place of " << formatBytes(budget);
  if (double enough = devices * std::ceil(1.0 * leanest.peakBytes / budget);
      enough <= kMaxDevices)
    remedy << "; or, if the memory splits evenly, " << int64_t(enough)
           << " devices in place of " << devices;
  if (std::string obstacle = describeObstacle(function); !obstacle.empty())
    error.attachNote(function.getLoc()) << obstacle;
  // An argument's location may be only a name.
  for (auto [type, loc] : leanest.largest)
    error.attachNote(loc->findInstanceOf<FileLineColLoc>() ? loc
                                                           : function.getLoc())
        << "at that peak, " << type << " takes "
        << formatBytes(getNumBytes(type));
  return error;
}
