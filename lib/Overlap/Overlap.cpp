//===- Overlap.cpp - Hide communication behind compute --------------------===//
//
// Reordering comes first, since it costs nothing. Products are cut only around
// the collectives that it leaves exposed. Every candidate is scheduled and
// simulated as lowering and the report would, and the best that fits is kept.
//
//===----------------------------------------------------------------------===//

#include "Rewrites.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;
using Function = OwningOpRef<func::FuncOp>;

/// A smaller gain is not worth a less orderly program.
static constexpr double kLeastGain = 0.002;
/// Cutting a product costs more than it could gain once this much of its
/// collective is hidden.
static constexpr double kHiddenShare = 0.7;

OpTimes::OpTimes(const Schedule &schedule, const Mesh &mesh,
                 const Cluster &cluster)
    : cluster(cluster), calls(mesh) {
  Simulation simulation(schedule, mesh, cluster);
  for (const Span &span : simulation.timeline) {
    const Task &task = schedule.tasks[span.task];
    (span.call ? transfer : compute)[task.op] += span.once;
    if (span.call)
      described.try_emplace(task.op, span.call->call);
    if (task.kind == Task::Kind::Evaluate)
      for (Value result : llvm::drop_begin(task.group.values))
        followers.insert(result.getDefiningOp());
  }
}

Operation *OpTimes::getKin(Operation *op) {
  for (Operation *kin : kins)
    if (calls.canJoin(kin, op))
      return kin;
  return calls.canJoin(op, op) ? kins.emplace_back(op) : nullptr;
}

namespace {
class Overlapper {
public:
  Overlapper(func::FuncOp function, const Mesh &mesh, const Cluster &cluster);
  void run();

private:
  struct Outcome {
    Function function;
    double seconds = INFINITY;
    /// The ops of the source that communicate while compute stands still.
    DenseSet<Operation *> exposed;
  };
  /// Interleaves a copy of `source`, within the budget if it can.
  Outcome reorder(func::FuncOp source) const;

  func::FuncOp function;
  const Mesh &mesh;
  const Cluster &cluster;
  Simulation original;
  int64_t budget;
};
} // namespace

Overlapper::Overlapper(func::FuncOp function, const Mesh &mesh,
                       const Cluster &cluster)
    : function(function), mesh(mesh), cluster(cluster),
      original(Schedule::estimate(function, mesh), mesh, cluster),
      budget(std::max(getMemoryBudget(function).value_or(cluster.getMemory()),
                      original.peakBytes)) {}

/// Undoes joining: a reduction goes back to its operand, and any other
/// collective to its first user.
static void separateCalls(func::FuncOp function) {
  SmallVector<CollectiveOpInterface> all;
  function.walk([&](CollectiveOpInterface op) {
    if (!isa<TransferOp>(*op))
      all.push_back(op);
  });
  for (CollectiveOpInterface op : all) {
    op.setJoined(false);
    op.setAsync(false);
    Operation *producer = op->getOperand(0).getDefiningOp();
    if (op.reduces() && producer && producer->getBlock() == op->getBlock())
      op->moveAfter(producer);
  }
  // Moving an op would make the block number its ops again for each query.
  DenseMap<Operation *, size_t> positions;
  walkProgram(function.front(), [&](Operation *op) {
    positions.try_emplace(op, positions.size());
  });
  for (CollectiveOpInterface op : llvm::reverse(all)) {
    if (op.reduces() || op->use_empty())
      continue;
    auto users = llvm::map_to_vector(op->getUsers(), [&](Operation *user) {
      return op->getBlock()->findAncestorOpInBlock(*user);
    });
    // Of two with one position, the one that was moved there later is first.
    Operation *first =
        *llvm::min_element(users, [&](Operation *a, Operation *b) {
          return positions[a] != positions[b] ? positions[a] < positions[b]
                                              : a->isBeforeInBlock(b);
        });
    op->moveBefore(first);
    positions[op] = positions.lookup(first);
  }
}

/// The collectives during much of which nothing is computed.
static DenseSet<Operation *> findExposed(const Schedule &schedule,
                                         const Simulation &simulation) {
  auto computing =
      llvm::filter_to_vector(llvm::make_pointer_range(simulation.timeline),
                             [](const Span *span) { return !span->call; });
  DenseSet<Operation *> exposed;
  for (const Span &span : simulation.timeline) {
    if (!span.call || span.seconds == 0)
      continue;
    double end = span.start + span.seconds, hidden = 0;
    for (auto *next = llvm::partition_point(computing,
                                            [&](const Span *other) {
                                              return other->start +
                                                         other->seconds <=
                                                     span.start;
                                            });
         next != computing.end() && (*next)->start < end; ++next)
      hidden += std::min(end, (*next)->start + (*next)->seconds) -
                std::max(span.start, (*next)->start);
    if (hidden < kHiddenShare * span.seconds)
      exposed.insert_range(schedule.tasks[span.task].collectives);
  }
  return exposed;
}

Overlapper::Outcome Overlapper::reorder(func::FuncOp source) const {
  // The reserve more than doubles each time, so few attempts settle it.
  constexpr int kAttempts = 4;
  for (int64_t attempt = 0, reserve = 0; attempt < kAttempts; ++attempt) {
    IRMapping copies;
    Function trial = cast<func::FuncOp>(source->clone(copies));
    Schedule serial = Schedule::estimate(*trial, mesh);
    OpTimes times(serial, mesh, cluster);
    hideLatency(trial->front(), times,
                budget - serial.getPeakBytes() - reserve);

    Schedule schedule = Schedule::estimate(*trial, mesh);
    if (int64_t excess = schedule.getPeakBytes() - budget; excess > 0) {
      reserve = 2 * (reserve + excess);
      continue;
    }
    Simulation simulation(schedule, mesh, cluster);
    DenseSet<Operation *> exposed = findExposed(schedule, simulation);
    Outcome outcome{std::move(trial), simulation.getStepSeconds()};
    source.walk([&](CollectiveOpInterface op) {
      if (exposed.contains(copies.lookup(op.getOperation())))
        outcome.exposed.insert(op);
    });
    return outcome;
  }
  return {};
}

static bool hasSplitAttention(func::FuncOp function) {
  return function
      .walk([](AttentionOp op) {
        return op.getMesh() ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

void Overlapper::run() {
  auto beats = [](double seconds, double other) {
    return seconds < (1 - kLeastGain) * other;
  };
  if (!beats(std::max(original.computeSeconds + original.bubbleSeconds,
                      original.communicationSeconds),
             original.getStepSeconds()))
    return;
  Function source = function.clone();
  separateCalls(*source);
  orderForMemory(*source);
  Outcome best = reorder(*source);
  if (hasSplitAttention(*source)) {
    Function rings = source->clone();
    if (formRingAttention(*rings, mesh))
      if (Outcome passed = reorder(*rings);
          beats(passed.seconds, best.seconds)) {
        best = std::move(passed);
        source = std::move(rings);
      }
  }
  // XLA cuts products for overlap itself, where its users ask for that.
  if (!function->hasAttr(kOnXlaAttr) &&
      formCollectiveMatmuls(*source, mesh, cluster, [&](Operation *op) {
        return !best.function || best.exposed.contains(op);
      }))
    if (Outcome cut = reorder(*source); beats(cut.seconds, best.seconds))
      best = std::move(cut);
  if (beats(best.seconds, original.getStepSeconds()))
    function.getBody().takeBody(best.function->getBody());
}

void spmd::overlap(func::FuncOp function, const Mesh &mesh,
                   const Cluster &cluster) {
  if (!cluster.canOverlap())
    return;
  function->setAttr(kOverlappedAttr, UnitAttr::get(function.getContext()));
  if (mesh.getNumDevices() > 1)
    Overlapper(function, mesh, cluster).run();
}

void spmd::formCollectiveMatmuls(func::FuncOp function, const Mesh &mesh,
                                 const Cluster &cluster) {
  separateCalls(function);
  formCollectiveMatmuls(function, mesh, cluster,
                        [](Operation *) { return true; });
}

void spmd::formRings(func::FuncOp function, const Mesh &mesh, const Cluster &) {
  separateCalls(function);
  formRingAttention(function, mesh);
}

void spmd::hideLatency(func::FuncOp function, const Mesh &mesh,
                       const Cluster &cluster) {
  separateCalls(function);
  Schedule serial = Schedule::estimate(function, mesh);
  OpTimes times(serial, mesh, cluster);
  int64_t budget = getMemoryBudget(function).value_or(cluster.getMemory());
  hideLatency(function.front(), times, budget - serial.getPeakBytes());
}

void spmd::arrange(func::FuncOp function, const Mesh &mesh,
                   const Cluster &cluster) {
  orderForMemory(function);
  if (std::optional<int64_t> budget = getMemoryBudget(function))
    combineWithinBudget(function, mesh, cluster, *budget);
}
