//===- Planner.cpp - Choose shardings by cost -----------------------------===//
//
// The solver's view of memory is an estimate. Each plan that it offers is
// therefore partitioned and scheduled, and its limit moved by the error, until
// a plan fits in truth.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Planner/Planner.h"
#include "Encoding.h"
#include "Meshes.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Schedule/MemoryClock.h"
#include "Spmd/Schedule/MemoryUse.h"
#include "Spmd/Schedule/Simulation.h"
#include "Spmd/Support/Units.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/Rewrites.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "Spmd/Utils/Program.h"
#include "Variants.h"

#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using namespace mlir::spmd;

/// The most solves for one mesh, in search of a plan that fits.
static constexpr unsigned kMaxRounds = 12;
/// A share of the solver's usual effort, since it is called many times.
static constexpr double kEffort = 0.3;
/// Bounds the ops times the turns of free axes, and with that the time.
static constexpr size_t kMaxNodeTurns = 25000;
/// Three turns tell apart the axes of a mesh of three. Ten are all those of
/// six.
static constexpr size_t kMinTurns = 3, kMaxTurns = 10;
/// A smaller gain in cost is not worth another solve.
static constexpr double kNegligible = 0.005;
/// Limits that differ by a smaller factor give the same plan.
static constexpr double kLimitResolution = 1.01;
/// A limit of which a plan uses less did not shape that plan.
static constexpr double kBindingShare = 0.9;
/// The share of the budget by which a new limit aims low, since the solver's
/// error in memory changes with the plan.
static constexpr double kUndershoot = 0.005;
/// Overlap gathers early, and so needs memory that the plan leaves free. With
/// this share of the budget, it hides about this much of what it could.
static constexpr double kHeadroom = 0.06, kHiddenShare = 0.5;
/// A solve of fewer nodes ends too soon to need a sign of progress.
static constexpr size_t kSlowProblem = 2000;
/// How many tensors an error about memory names.
static constexpr size_t kNumLargest = 5;

namespace {
/// A planned function, and what it comes to once it is scheduled.
struct Outcome {
  OwningOpRef<func::FuncOp> function;
  MeshAttr mesh;
  /// As the solver sees it.
  solver::Cost cost = 0, lowerBound = 0;
  double seconds = INFINITY;
  /// What overlap may take off that, if the plan leaves it room.
  double hiddenSeconds = 0;
  int64_t peakBytes = INT64_MAX;
  /// Whether more memory would give a faster plan.
  bool isCramped = false;
  /// The largest tensors that are live at the peak.
  SmallVector<std::pair<Type, Location>, 0> largest;

  /// The least is the best. Time is a float, so that the order of a sum does
  /// not decide a tie.
  auto getRank(int64_t budget, int64_t aim) const {
    double credit = aim < budget && peakBytes <= aim ? hiddenSeconds : 0;
    return std::tuple(std::max(peakBytes, budget), float(seconds - credit),
                      peakBytes);
  }
};

/// Plans one function, and keeps the best of the plans that it tries.
class Planner {
public:
  Planner(func::FuncOp function, const Cluster &cluster,
          const PlannerOptions &options, const Effort &effort, Meshes &meshes)
      : function(function), cluster(cluster), options(options), effort(effort),
        meshes(meshes),
        budget(options.memoryBudget.value_or(cluster.getMemory())),
        meshOp(
            *function->getParentOfType<ModuleOp>().getOps<MeshOp>().begin()) {}

  LogicalResult run();

private:
  /// A copy of the function on one mesh, encoded.
  struct Candidate {
    Candidate(func::FuncOp function, MeshOp meshOp, const Cluster &cluster)
        : function(function.clone()), attr(meshOp.getAxes()), mesh(meshOp),
          resharder(mesh, cluster) {}

    OwningOpRef<func::FuncOp> function;
    MeshAttr attr;
    Mesh mesh;
    Resharder resharder;
    std::unique_ptr<Graph> graph;
    Plan propagated;
    std::unique_ptr<Encoding> encoding;
    solver::Solution solution{};
  };

  std::unique_ptr<Candidate> createCandidate(func::FuncOp source,
                                             MeshAttr mesh);
  void solve(Candidate &candidate, int64_t limit);
  /// Solves for each turn of free axes, around the best solution so far.
  void solveInTurns(Candidate &candidate);
  /// Returns the true peak of `plan`.
  FailureOr<int64_t> measure(Candidate &candidate, const Plan &plan);
  LogicalResult search(Candidate &candidate);
  /// Plans `program`, which is the function or a variant of it, on the best
  /// mesh. It works on `batch` examples at a time.
  FailureOr<Verdict> plan(func::FuncOp program, int64_t batch);
  /// Whether no plan could bring the function near the budget.
  FailureOr<bool> isFarTooLarge(const Mesh &mesh);
  LogicalResult reportNoFit();

  func::FuncOp function;
  const Cluster &cluster;
  const PlannerOptions &options;
  const Effort &effort;
  Meshes &meshes;
  int64_t budget;
  /// The peak that the search works toward.
  int64_t aim = budget;
  MeshOp meshOp;
  /// Of the program that is being planned.
  Outcome best;
};
} // namespace

std::unique_ptr<Planner::Candidate>
Planner::createCandidate(func::FuncOp source, MeshAttr mesh) {
  meshOp.setAxesAttr(mesh);
  auto candidate = std::make_unique<Candidate>(source, meshOp, cluster);
  FailureOr<std::unique_ptr<Graph>> graph =
      Graph::build(*candidate->function, candidate->mesh);
  if (failed(graph))
    return nullptr;
  candidate->graph = std::move(*graph);
  candidate->propagated = propagate(*candidate->graph, candidate->resharder);
  return candidate;
}

void Planner::solve(Candidate &candidate, int64_t limit) {
  Encoding &encoding = *candidate.encoding;
  encoding.problem.usageLimit = std::max<int64_t>(limit, 0);
  solver::Options settings{options.seconds, kEffort, encoding.initial};
  bool hasShownProgress = false;
  if (llvm::sys::Process::StandardErrIsDisplayed() &&
      encoding.problem.nodes.size() > kSlowProblem)
    settings.progress = [&](const solver::Progress &progress) {
      llvm::errs() << llvm::formatv("\rplanning @{0}: {1,3:P0} ",
                                    function.getName(), progress.fraction);
      hasShownProgress = true;
    };
  candidate.solution = solver::solve(encoding.problem, settings);
  if (hasShownProgress)
    llvm::errs() << "\r\033[K";
}

/// What makes one solution better than another, as a number to minimize.
static std::pair<bool, double> getRank(const solver::Solution &solution) {
  return {!solution.fits, solution.fits ? solution.cost : solution.peakUsage};
}

void Planner::solveInTurns(Candidate &candidate) {
  SmallVector<FreeAxes> turns = getTurns(candidate.mesh);
  turns.truncate(std::min(
      turns.size(),
      std::clamp<size_t>(kMaxNodeTurns / (candidate.graph->nodes.size() + 1),
                         kMinTurns, kMaxTurns)));
  for (const FreeAxes &free : turns) {
    std::unique_ptr<Encoding> previous = std::move(candidate.encoding);
    solver::Solution solution = candidate.solution;
    candidate.encoding = std::make_unique<Encoding>(
        *candidate.graph,
        previous ? previous->decode(solution.choices) : candidate.propagated,
        free, candidate.resharder);
    solve(candidate, aim);
    if (previous && getRank(solution) < getRank(candidate.solution)) {
      candidate.encoding = std::move(previous);
      candidate.solution = solution;
    }
  }
}

static SmallVector<std::pair<Type, Location>, 0>
findLargest(const Schedule &schedule) {
  return llvm::map_to_vector<0>(
      ArrayRef(MemoryUse(schedule).liveAtPeak).take_front(kNumLargest),
      [](const MemoryUse::Live &live) {
        return std::pair(live.value.getType(), live.value.getLoc());
      });
}

FailureOr<int64_t> Planner::measure(Candidate &candidate, const Plan &plan) {
  applyPlan(*candidate.graph, plan, candidate.resharder);
  Outcome outcome{candidate.function->clone(), candidate.attr,
                  candidate.solution.cost};
  mergeDuplicates(*outcome.function);
  OwningOpRef<func::FuncOp> local = outcome.function->clone();
  removePlan(*candidate.function);
  if (failed(partition(*local, candidate.resharder, GatherPolicy::Ignore)))
    return failure();
  orderForMemory(*local);
  Schedule schedule = Schedule::estimate(*local, candidate.mesh);
  Simulation simulation(schedule, candidate.mesh, cluster);
  outcome.seconds = simulation.getStepSeconds();
  outcome.hiddenSeconds =
      kHiddenShare *
      std::min(simulation.computeSeconds, simulation.communicationSeconds);
  outcome.peakBytes = simulation.peakBytes;
  if (outcome.peakBytes > budget)
    outcome.largest = findLargest(schedule);

  if (outcome.getRank(budget, aim) < best.getRank(budget, aim))
    best = std::move(outcome);
  return simulation.peakBytes;
}

LogicalResult Planner::search(Candidate &candidate) {
  const solver::Solution &solution = candidate.solution;
  // The solver's limits under which a plan is known to fit, and not to.
  int64_t limit = candidate.encoding->problem.usageLimit;
  int64_t fitting = 0, failing = INT64_MAX;
  double previousCost = INFINITY;
  bool isAtLeast = false;
  for (unsigned round = 1; round <= (fitting ? effort.rounds : kMaxRounds);
       ++round) {
    if (round > 1)
      solve(candidate, limit);
    // The plan of least memory is found with no regard to its cost, so the
    // cheapest one near it is tried as well.
    if (!solution.fits) {
      if (failed(
              measure(candidate, candidate.encoding->decode(solution.choices))))
        return failure();
      isAtLeast = true;
      solve(candidate, limit = kLimitResolution * solution.peakUsage);
    }
    FailureOr<int64_t> peak =
        measure(candidate, candidate.encoding->decode(solution.choices));
    if (failed(peak))
      return failure();
    double change =
        std::abs(std::exchange(previousCost, solution.cost) - solution.cost);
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
  return success();
}

LogicalResult Planner::reportNoFit() {
  InFlightDiagnostic error = emitError(function.getLoc());
  error << "@" << function.getName() << " does not fit in " << budget
        << " bytes a device; the least that any plan found needs is "
        << best.peakBytes;
  int64_t devices = llvm::product_of(best.mesh.getSizes());
  Diagnostic &remedy = error.attachNote(function.getLoc());
  // Another budget leads the search another way, so it needs some slack.
  double needed = 1.1 * best.peakBytes;
  remedy << "about " << formatBytes(needed)
         << " a device would do, in place of " << formatBytes(budget);
  if (double enough = devices * std::ceil(1.0 * best.peakBytes / budget);
      enough <= kMaxDevices)
    remedy << "; or, if the memory splits evenly, " << int64_t(enough)
           << " devices in place of " << devices;
  for (auto [type, loc] : best.largest)
    error.attachNote(loc) << "at that peak, " << type << " takes "
                          << formatBytes(getNumBytes(type));
  return error;
}

FailureOr<Verdict> Planner::plan(func::FuncOp program, int64_t batch) {
  Outcome earlier = std::exchange(best, {});
  OwningOpRef<func::FuncOp> rewritten = program.clone();
  bool isRewritten = splitProducts(*rewritten);
  if (isRewritten)
    simplify(*rewritten);
  isRewritten |= hoistReductions(*rewritten);
  isRewritten |= duplicateExpansions(*rewritten);

  std::unique_ptr<Candidate> chosen;
  for (MeshAttr mesh : meshes.get(batch)) {
    std::unique_ptr<Candidate> candidate = createCandidate(*rewritten, mesh);
    if (!candidate)
      return failure();
    solveInTurns(*candidate);
    if (!chosen || getRank(candidate->solution) < getRank(chosen->solution))
      chosen = std::move(candidate);
  }
  meshes.narrowTo(chosen->attr);
  solver::Solution first = chosen->solution;
  if (failed(search(*chosen)))
    return failure();
  best.isCramped =
      best.cost > first.cost || first.peakUsage >= kBindingShare * aim;

  // The result is never worse than propagation's.
  if (program == function) {
    if (isRewritten)
      chosen = createCandidate(program, chosen->attr);
    func::FuncOp solved = *best.function;
    if (failed(measure(*chosen, chosen->propagated)))
      return failure();
    // With no axis free, the solver only prices that plan.
    if (*best.function != solved) {
      chosen->encoding = std::make_unique<Encoding>(
          *chosen->graph, chosen->propagated, FreeAxes(), chosen->resharder);
      solve(*chosen, INT64_MAX);
      best.cost = chosen->solution.cost;
    }
  }
  best.lowerBound = std::clamp<solver::Cost>(first.lowerBound, 0, best.cost);

  Verdict verdict{best.seconds, best.peakBytes, best.isCramped};
  if (earlier.getRank(budget, aim) <= best.getRank(budget, aim))
    best = std::move(earlier);
  return verdict;
}

FailureOr<bool> Planner::isFarTooLarge(const Mesh &mesh) {
  // All that the function ever stores is a bound that takes no time to find.
  Block &body = function.front();
  MemoryClock clock(body);
  double limit = getAllowedPeak(function, mesh, budget, effort.keepingMargin);
  if (clock.getStoredBytes(0, clock.getPosition(&body.back())) <=
      limit * mesh.getNumDevices())
    return false;
  FailureOr<double> peak = estimateLeastPeak(function, mesh);
  if (failed(peak))
    return failure();
  return *peak > limit;
}

LogicalResult Planner::run() {
  removePlan(function);
  meshOp.setAxesAttr(meshes.get(/*batch=*/1).front());
  Mesh mesh(meshOp);
  auto planWhole = [&] {
    std::optional<Batch> batch =
        meshes.dependOnBatch() ? findBatch(function) : std::nullopt;
    return plan(function, batch ? batch->size : 1);
  };
  FailureOr<bool> skips = options.tradesTimeForMemory ? isFarTooLarge(mesh)
                                                      : FailureOr<bool>(false);
  FailureOr<Verdict> whole;
  if (failed(skips) || (!*skips && failed(whole = planWhole())))
    return failure();
  if (cluster.canOverlap() && mesh.getNumDevices() > 1 &&
      options.leavesRoomForOverlap)
    aim = (1 - kHeadroom) * budget;
  // Where memory has cost the plan time, micro-batches may cost less.
  if (options.tradesTimeForMemory &&
      (best.peakBytes > budget || best.isCramped) &&
      failed(searchVariants(function, mesh, cluster, options, effort, budget,
                            *skips ? std::nullopt : std::optional(*whole),
                            [&](func::FuncOp variant, int64_t batch) {
                              return plan(variant, batch);
                            })))
    return failure();

  if (best.peakBytes > budget && options.mustFit)
    return reportNoFit();

  meshOp.setAxesAttr(best.mesh);
  function.getBody().takeBody(best.function->getBody());
  function->setAttrs(best.function->getOperation()->getAttrDictionary());
  Builder b(function.getContext());
  function->setAttr(kMemoryBudgetAttr, b.getI64IntegerAttr(budget));
  function->setAttr(
      kCostAttr, CostAttr::get(b.getContext(), Encoding::toSeconds(best.cost),
                               Encoding::toSeconds(best.lowerBound)));
  return success();
}

LogicalResult spmd::minimizeReshards(ModuleOp module, const Cluster &cluster,
                                     const PlannerOptions &options) {
  MeshOp mesh = *module.getOps<MeshOp>().begin();
  bool choosesMesh = options.devices && mesh.getAxes().getNames().empty();
  if (options.devices && !choosesMesh &&
      Mesh(mesh).getNumDevices() != *options.devices)
    return emitError(mesh.getLoc())
           << "the mesh has " << Mesh(mesh).getNumDevices()
           << " devices, but devices=" << *options.devices << " was given";
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function->hasAttr(kPerDeviceAttr))
      continue;
    Effort effort(function);
    Meshes meshes = std::exchange(choosesMesh, false)
                        ? Meshes(module.getContext(), *options.devices,
                                 cluster.getNodeSize(), effort)
                        : Meshes(mesh.getAxes());
    if (failed(Planner(function, cluster, options, effort, meshes).run()))
      return failure();
  }
  return success();
}
