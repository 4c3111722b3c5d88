//===- Simulation.cpp - Count and price a schedule ------------------------===//

#include "Spmd/Schedule/Simulation.h"
#include "Spmd/Utils/Program.h"
#include "TaskWork.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// The two streams of a device. No call is under way across a loop's bounds, so
/// its iterations can be added up. A transfer between stages is, and is left to
/// `StageTimeline`.
struct Streams {
  double getNow() const { return compute + exposed + bubble; }
  void waitUntil(double time) { exposed += std::max(time - getNow(), 0.0); }

  double compute = 0, communication = 0, exposed = 0, bubble = 0, recompute = 0;
  int64_t matmulFlops = 0;
  /// When the second stream is next free.
  double linksFree = 0;
  /// When each call on it ends.
  DenseMap<Operation *, double> ends;
  std::vector<Span> spans;
};

class Simulator {
public:
  Simulator(const Schedule &schedule, const Mesh &mesh, const Cluster &cluster);
  void run(Simulation &simulation);

private:
  /// Runs task `number` that many times.
  void advance(Streams &streams, size_t number, int64_t count);
  /// The `Leave` that goes with the `Enter` of a loop.
  size_t findEnd(size_t enter) const;
  /// Runs that many iterations of the loop that starts at `enter`.
  void repeat(Streams &streams, size_t enter, int64_t count);
  /// The bytes that an iteration of that loop adds to ring buffers.
  int64_t getSavedBytes(size_t enter) const;
  /// Runs the loop over ticks.
  PipelineSimulation runStages(Streams &streams, size_t enter);

  ArrayRef<Task> tasks;
  CallDescriber calls;
  std::vector<std::optional<Work>> work;
  Cluster cluster;
};
} // namespace

Simulator::Simulator(const Schedule &schedule, const Mesh &mesh,
                     const Cluster &given)
    : tasks(schedule.tasks), calls(mesh),
      work(getTaskWork(schedule, mesh, given)) {
  double productSeconds = 0;
  for (auto [task, own] : llvm::zip(tasks, work))
    productSeconds += own ? task.count * given.getProductSeconds(*own) : 0;
  cluster = given.sustain(productSeconds);
}

void Simulator::advance(Streams &streams, size_t number, int64_t count) {
  const Task &task = tasks[number];
  if (task.count == 0)
    return;
  if (const std::optional<Work> &own = work[number]) {
    double once = cluster.getComputeSeconds(*own), seconds = count * once,
           now = streams.getNow();
    if (task.kind == Task::Kind::CountLookups && once == 0)
      return;
    streams.spans.push_back({unsigned(number), now, seconds, std::nullopt,
                             count * own->flops, once});
    streams.compute += seconds;
    streams.recompute += task.op->hasAttr(kRecomputedAttr) ? seconds : 0;
    double slowdown = cluster.getOverlapSlowdown();
    streams.exposed += slowdown * std::clamp(streams.linksFree - now, 0.0,
                                             seconds / (1 - slowdown));
    if (task.kind == Task::Kind::LibraryCall &&
        !(task.product && task.product->isConvolution))
      streams.matmulFlops += count * (task.product ? task.product->getFlops()
                                                   : int64_t(own->flops));
  } else if (task.kind == Task::Kind::Collective) {
    double end = std::max(streams.linksFree, streams.getNow());
    for (const CallDescriber::Described &made :
         calls.describe(task.collectives)) {
      double once = cluster.getSeconds(made.call);
      streams.spans.push_back(
          {unsigned(number), end, count * once, made, 0, once});
      streams.communication += count * once;
      end += count * once;
    }
    if (isa<TransferOp>(task.op))
      return;
    streams.linksFree = end;
    if (task.isAsync)
      streams.ends[task.op] = end;
    else
      streams.waitUntil(end);
  } else if (task.kind == Task::Kind::Wait) {
    streams.waitUntil(streams.ends.lookup(task.op));
  }
}

size_t Simulator::findEnd(size_t enter) const {
  return llvm::find_if(tasks.drop_front(enter),
                       [&](const Task &task) {
                         return task.kind == Task::Kind::Leave &&
                                task.op == tasks[enter].op;
                       }) -
         tasks.begin();
}

void Simulator::repeat(Streams &streams, size_t enter, int64_t count) {
  for (size_t number : llvm::seq(enter, findEnd(enter)))
    advance(streams, number,
            tasks[number].count / std::max<int64_t>(tasks[enter].count, 1) *
                count);
}

int64_t Simulator::getSavedBytes(size_t enter) const {
  int64_t bytes = 0;
  for (ScatterOp write : cast<scf::ForOp>(tasks[enter].op).getOps<ScatterOp>())
    if (write->hasAttr(kKeepsOrderAttr) && !write->hasAttr(kAccumulatesAttr))
      bytes += getNumBytes(write.getUpdates().front().getType());
  return bytes;
}

PipelineSimulation Simulator::runStages(Streams &streams, size_t enter) {
  PipelineSchedule schedule = PipelineSchedule::of(tasks[enter].op);
  TickCosts costs{.isLockstep =
                      tasks[enter].op->getParentOp()->hasAttr(kOnXlaAttr)};
  SmallVector<int64_t> flops(schedule.getNumStages()), unusedBytes = flops;
  // The tasks that stand directly in the loop, each with its trip count if it
  // starts a part.
  SmallVector<std::pair<size_t, ActionOp>> outline;
  Streams overhead;
  for (size_t number = enter + 1, end = findEnd(enter); number < end;
       ++number) {
    const Task &task = tasks[number];
    ActionOp trips =
        task.kind == Task::Kind::Enter ? getTripAction(task.op) : nullptr;
    outline.emplace_back(number, trips);
    if (auto transfer = dyn_cast<TransferOp>(task.op);
        transfer && task.kind == Task::Kind::Collective) {
      costs.transfers.emplace_back(
          transfer.getDirection(),
          cluster.getSeconds(calls.describe(task.op).front().call));
    } else if (!trips) {
      advance(overhead, number, task.count / schedule.getNumTicks());
    } else {
      Streams part;
      repeat(part, number, 1);
      costs.parts.push_back({trips.getField(), part.getNow()});
      int64_t saved = trips.getField() == ActionField::ForwardLayers
                          ? getSavedBytes(number)
                          : 0;
      for (auto [stage, own, unused] : llvm::enumerate(flops, unusedBytes)) {
        own += part.matmulFlops * schedule.getTotal(trips.getField(), stage);
        unused +=
            saved * (schedule.getNumRows(ActionField::ActivationRow) -
                     schedule.getNumRows(ActionField::ActivationRow, stage));
      }
      number = findEnd(number);
    }
  }
  costs.overheadSeconds = overhead.getNow();

  StageTimeline timeline(schedule, costs);
  int64_t busiest = timeline.getBusiest();
  for (auto [number, trips] : outline) {
    auto transfer = dyn_cast<TransferOp>(tasks[number].op);
    if (trips)
      repeat(streams, number, schedule.getTotal(trips.getField(), busiest));
    else if (transfer && tasks[number].kind == Task::Kind::Collective &&
             !costs.isLockstep)
      advance(streams, number,
              schedule.countSends(transfer.getDirection(), busiest));
    else
      advance(streams, number, tasks[number].count);
  }
  streams.matmulFlops += *llvm::max_element(flops) - flops[busiest];

  for (double &seconds : llvm::make_second_range(costs.transfers))
    seconds = 0;
  double ideal = StageTimeline(schedule, costs).seconds;
  streams.bubble += std::max(ideal - timeline.stages[busiest].busySeconds, 0.0);
  streams.exposed += std::max(timeline.seconds - ideal, 0.0);
  return {std::move(schedule), std::move(timeline), unusedBytes};
}

void Simulator::run(Simulation &simulation) {
  Streams streams;
  for (size_t number = 0; number < tasks.size(); ++number) {
    if (tasks[number].kind != Task::Kind::Enter ||
        !isTickLoop(tasks[number].op)) {
      advance(streams, number, tasks[number].count);
      continue;
    }
    simulation.pipeline = runStages(streams, number);
    number = findEnd(number);
  }
  simulation.timeline = std::move(streams.spans);
  simulation.matmulFlops = streams.matmulFlops;
  simulation.computeSeconds = streams.compute;
  simulation.recomputeSeconds = streams.recompute;
  simulation.communicationSeconds = streams.communication;
  simulation.bubbleSeconds = streams.bubble;
  // With no overlap the two are equal, but for rounding.
  simulation.exposedSeconds = streams.ends.empty() && !simulation.pipeline
                                  ? streams.communication
                                  : streams.exposed;
}

Simulation::Simulation(const Schedule &schedule, const Mesh &mesh,
                       const Cluster &cluster)
    : peakBytes(schedule.getPeakBytes()), isExact(schedule.isExact),
      isRouted(schedule.isRouted) {
  Simulator(schedule, mesh, cluster).run(*this);
}
