//===- ShardingSearch.cpp - Plan one program on one mesh ------------------===//

#include "ShardingSearch.h"
#include "Slack.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Transforms/Localize.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/Rewrites.h"
#include "Spmd/Utils/Progress.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

/// The most solves for one mesh, in search of a plan that fits.
static constexpr unsigned kMaxRounds = 12;
/// Bounds the ops times the turns of free axes, and with that the time.
static constexpr size_t kMaxNodeTurns = 25000;
/// Three turns tell apart the axes of a mesh of three. Ten are all those of
/// six.
static constexpr size_t kMinTurns = 3, kMaxTurns = 10;
/// A smaller gain in cost is not worth another solve.
static constexpr double kNegligible = 0.005;
/// With a smaller gain, a large program's plan is not even tried.
static constexpr double kNoGain = 0.0005;
/// A share of the solver's usual effort, since it is called many times. A large
/// program gains nearly all from the short search in which its layers are tied.
static constexpr double kEffort = 0.3, kEffortIfLarge = 0.06;
/// Limits that differ by a smaller factor give the same plan.
static constexpr double kLimitResolution = 1.01, kTurnResolution = 1.03;
/// A limit of which a plan uses less did not shape that plan.
static constexpr double kBindingShare = 0.9;
/// The share of the budget by which a new limit aims low, since the solver's
/// error in memory changes with the plan.
static constexpr double kUndershoot = 0.005;
/// Where a plan leaves overlap its room, that hides about this much of what it
/// could. With part of the room, it hides that part.
static constexpr double kHiddenShare = 0.5;

void spmd::rewriteForPlanning(func::FuncOp function, const Mesh &mesh) {
  // They ran before its stages were formed.
  if (getPipelineAttr(function))
    return;
  if (splitProducts(function))
    simplify(function);
  if (mesh.getNumDevices() > 1)
    stackMatrices(function);
  dispatchRows(function, mesh.getNumDevices() > 1);
  hoistReductions(function);
  duplicateExpansions(function);
}

ShardingSearch::ShardingSearch(func::FuncOp program, const Mesh &mesh,
                               const Cluster &cluster, SearchLimits limits)
    : mesh(mesh), function(program.clone()), cluster(cluster), limits(limits),
      resharder(this->mesh, this->cluster, getStageAxes(program, mesh)) {}

std::unique_ptr<ShardingSearch> ShardingSearch::create(func::FuncOp program,
                                                       const Mesh &mesh,
                                                       const Cluster &cluster,
                                                       SearchLimits limits) {
  std::unique_ptr<ShardingSearch> search(
      new ShardingSearch(program, mesh, cluster, limits));
  FailureOr<std::unique_ptr<Graph>> graph =
      Graph::build(*search->function, search->mesh);
  if (failed(graph))
    return nullptr;
  search->graph = std::move(*graph);
  search->propagated = propagate(*search->graph, search->resharder);
  if (limits.countsOnOverlap)
    search->hidden = findSlack(*search->graph);
  return search;
}

void ShardingSearch::solve(int64_t limit) {
  encoding->problem.usageLimit = std::max<int64_t>(limit, 0);
  solver::Options settings{limits.seconds,
                           limits.isLarge ? kEffortIfLarge : kEffort,
                           encoding->initial};
  settings.progress = [&](const solver::Progress &progress) {
    reportProgress(*function->getContext(),
                   llvm::formatv("solving for the mesh {0} ({1:P0})",
                                 spellMesh(mesh.getAttr()), progress.fraction));
  };
  solution = solver::solve(encoding->problem, settings);
}

std::pair<bool, double> ShardingSearch::getRank() const {
  return {!solution.fits, solution.fits ? solution.cost : solution.peakUsage};
}

void ShardingSearch::solve(ArrayRef<FreeAxes> some, int64_t limit) {
  for (const FreeAxes &free : some) {
    std::pair<bool, double> rank = getRank();
    std::unique_ptr<Encoding> previous = std::move(encoding);
    solver::Solution earlier = solution;
    encoding = std::make_unique<Encoding>(
        *graph, previous ? previous->decode(earlier.choices) : propagated, free,
        resharder, hidden);
    solve(limit);
    if (&free != some.begin() && rank < getRank()) {
      encoding = std::move(previous);
      solution = earlier;
    }
  }
}

void ShardingSearch::solveFromData(ArrayRef<Axis> axes) {
  Axis data = axes[0];
  solve(FreeAxes{data}, INT64_MAX);
  // The state is not split over the first axis yet, so the other two get the
  // memory that this will free. With FSDP, so do its working copies.
  double state = 0;
  for (Type type : function->getArgumentTypes())
    state += (limits.countsOnOverlap ? 1.5 : 1) * getNumBytes(type) /
             mesh.getNumDevices();
  solve(FreeAxes{axes[1], axes[2]},
        std::min<double>(limits.aim + state * (data.size - 1), kMaxTotalBytes));
  turns = {{data, axes[1]}, {data, axes[2]}, {axes[1], axes[2]}};
  solve(turns, limits.aim);
}

void ShardingSearch::solveInTurns() {
  Axes others = mesh.getAxes().without(graph->stages);
  turns = getTurns(others);
  turns.truncate(
      std::min(turns.size(),
               std::clamp<size_t>(kMaxNodeTurns / (graph->nodes.size() + 1),
                                  kMinTurns, kMaxTurns)));
  // Only what lies outside a pipeline can move on the axis of its stages. While
  // the other axes split nothing, no limit on memory makes sense.
  if (others.empty())
    turns = {FreeAxes(graph->stages.begin(), graph->stages.end())};
  else if (!graph->stages.empty())
    solve(FreeAxes{graph->stages}, INT64_MAX);
  if (SmallVector<Axis> axes(others.begin(), others.end());
      limits.startsWithData && axes.size() == 3)
    return solveFromData(axes);
  solve(turns, limits.aim);
}

FailureOr<Outcome> ShardingSearch::measure(const Plan &plan) {
  reportProgress(*function->getContext(),
                 "trying a plan for the mesh " + spellMesh(mesh.getAttr()));
  applyPlan(*graph, plan, resharder);
  OwningOpRef<func::FuncOp> planned = function->clone();
  removePlan(*function);
  mergeDuplicates(*planned);
  return Outcome::measure(std::move(planned), resharder, limits.budget);
}

FailureOr<int64_t> ShardingSearch::tryOut() {
  FailureOr<Outcome> outcome = measure(encoding->decode(solution.choices));
  if (failed(outcome))
    return failure();
  auto getRank = [&](const Outcome &one) {
    double wanted = limits.budget - limits.aim,
           left = limits.budget - one.peakBytes,
           room = wanted > 0 ? std::clamp(left / wanted, 0.0, 1.0) : 0;
    return one.getRank(limits.budget, room * kHiddenShare *
                                          std::min(one.times.compute,
                                                   one.times.communication));
  };
  outcome->cost = solution.cost;
  int64_t peak = outcome->peakBytes;
  if (getRank(*outcome) < getRank(best))
    best = std::move(*outcome);
  return peak;
}

FailureOr<Outcome> ShardingSearch::finish() {
  const solver::Solution first = solution;
  const int64_t aim = limits.aim;
  // The solver's limits under which a plan is known to fit, and not to.
  int64_t limit = encoding->problem.usageLimit;
  int64_t fitting = 0, failing = INT64_MAX, turnedLimit = limit;
  double previousCost = INFINITY;
  bool isAtLeast = false, hasRoom = false;
  for (unsigned round = 1; round <= (fitting ? limits.rounds : kMaxRounds);
       ++round) {
    // Under a much lower limit, the axes that the last turn holds fixed may
    // have to move too.
    if (round > 1 && turns.size() > 1 && limit * kTurnResolution < turnedLimit)
      solve(ArrayRef(turns).take_front(kMinTurns), turnedLimit = limit);
    else if (round > 1)
      solve(limit);
    // The plan of least memory is found with no regard to its cost, so the
    // cheapest one near it is tried as well.
    if (!solution.fits) {
      if (failed(tryOut()))
        return failure();
      isAtLeast = true;
      solve(limit = kLimitResolution * solution.peakUsage);
    }
    double change =
        std::abs(std::exchange(previousCost, solution.cost) - solution.cost);
    // The solver fills any limit, however little that gains.
    if (limits.isLarge && fitting && limit > fitting &&
        change < kNoGain * solution.cost) {
      hasRoom = round == 2;
      break;
    }
    FailureOr<int64_t> peak = tryOut();
    if (failed(peak))
      return failure();
    if (*peak <= aim) {
      if (solution.peakUsage < kBindingShare * limit ||
          change < kNegligible * solution.cost)
        break;
      fitting = std::max(limit, solution.peakUsage);
    } else {
      if (isAtLeast && !fitting)
        break;
      failing = solution.peakUsage;
    }
    // Until a plan fits, aim low, and lower each time.
    limit = solution.peakUsage + (aim - *peak) -
            kUndershoot * aim * (fitting ? 1 : 1 << round);
    if (limit <= fitting || limit >= failing)
      limit =
          failing == INT64_MAX ? fitting : fitting + (failing - fitting) / 2;
    if (fitting && limit <= kLimitResolution * fitting)
      break;
  }
  best.isCramped = !hasRoom && (best.cost > first.cost ||
                                first.peakUsage >= kBindingShare * aim);
  best.lowerBound = std::clamp<solver::Cost>(first.lowerBound, 0, best.cost);
  // What the solver counts for hidden reshards is no time of the plan.
  if (limits.countsOnOverlap)
    best.cost = std::max(best.cost, Encoding::toCost(best.times.compute +
                                                     best.times.communication));
  return std::move(best);
}

FailureOr<Outcome> ShardingSearch::measurePropagated() {
  FailureOr<Outcome> outcome = measure(propagated);
  if (failed(outcome))
    return failure();
  // With no axis free, the solver only prices that plan.
  encoding =
      std::make_unique<Encoding>(*graph, propagated, FreeAxes(), resharder);
  solve(INT64_MAX);
  outcome->cost = solution.cost;
  return outcome;
}
