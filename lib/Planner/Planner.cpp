//===- Planner.cpp - Choose shardings by cost -----------------------------===//
//
// The solver's view of memory is an estimate. Each plan that it offers is
// therefore partitioned and scheduled, and its limit moved by the error, until
// a plan fits in truth.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Planner/Planner.h"
#include "Encoding.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Schedule/MemoryUse.h"
#include "Spmd/Schedule/Simulation.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/Rewrites.h"
#include "Spmd/Utils/Program.h"

#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using namespace mlir::spmd;

/// The most solves for one mesh.
static constexpr unsigned kMaxRounds = 6;
/// A share of the solver's usual effort, since it is called many times.
static constexpr double kEffort = 0.3;
/// Bounds the ops times the turns of free axes, and with that the time.
static constexpr size_t kMaxNodeTurns = 25000;
/// Two turns free each axis of a mesh of three. Ten are all those of six axes.
static constexpr size_t kMinTurns = 2, kMaxTurns = 10;
/// A smaller gain in cost is not worth another solve.
static constexpr double kNegligible = 0.005;
/// Limits that differ by a smaller factor give the same plan.
static constexpr double kLimitResolution = 1.01;
/// A limit of which a plan uses less did not shape that plan.
static constexpr double kBindingShare = 0.9;
/// The share of the budget by which a new limit aims low, since the solver's
/// error in memory changes with the plan.
static constexpr double kUndershoot = 0.005;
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
  solver::Cost cost = 0;
  double seconds = INFINITY;
  int64_t peakBytes = INT64_MAX;
  /// The largest tensors that are live at the peak.
  SmallVector<std::pair<Type, Location>, 0> largest;
};

/// Plans one function, and keeps the best of the plans that it tries.
class Planner {
public:
  Planner(func::FuncOp function, const Cluster &cluster,
          const PlannerOptions &options)
      : function(function), cluster(cluster), options(options),
        budget(options.memoryBudget.value_or(cluster.getMemory())),
        meshOp(
            *function->getParentOfType<ModuleOp>().getOps<MeshOp>().begin()) {}

  LogicalResult run(ArrayRef<MeshAttr> meshes);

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
  LogicalResult reportNoFit();

  func::FuncOp function;
  const Cluster &cluster;
  const PlannerOptions &options;
  int64_t budget;
  MeshOp meshOp;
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
    solve(candidate, budget);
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
  outcome.peakBytes = simulation.peakBytes;
  if (outcome.peakBytes > budget)
    outcome.largest = findLargest(schedule);

  auto getRank = [&](const Outcome &one) {
    // A float, so that the order of a sum of times does not decide a tie.
    return std::tuple(std::max(one.peakBytes, budget), float(one.seconds),
                      one.peakBytes);
  };
  if (getRank(outcome) < getRank(best))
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
  for (unsigned round = 1; round <= (fitting ? 1 : 2) * kMaxRounds; ++round) {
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
    if (*peak <= budget) {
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
    limit = solution.peakUsage + (budget - *peak) -
            kUndershoot * budget * (fitting ? 1 : 1 << round);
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
  for (auto [type, loc] : best.largest)
    error.attachNote(loc) << "at that peak, " << type << " takes "
                          << getNumBytes(type) << " bytes";
  return error;
}

LogicalResult Planner::run(ArrayRef<MeshAttr> meshes) {
  removePlan(function);
  OwningOpRef<func::FuncOp> rewritten = function.clone();
  bool isRewritten = splitProducts(*rewritten);
  if (isRewritten)
    simplify(*rewritten);
  isRewritten |= hoistReductions(*rewritten);
  isRewritten |= duplicateExpansions(*rewritten);

  std::unique_ptr<Candidate> chosen;
  for (MeshAttr mesh : meshes) {
    std::unique_ptr<Candidate> candidate = createCandidate(*rewritten, mesh);
    if (!candidate)
      return failure();
    solveInTurns(*candidate);
    if (!chosen || getRank(candidate->solution) < getRank(chosen->solution))
      chosen = std::move(candidate);
  }
  solver::Cost lowerBound = chosen->solution.lowerBound;
  if (failed(search(*chosen)))
    return failure();

  // The result is never worse than propagation's.
  if (isRewritten)
    chosen = createCandidate(function, chosen->attr);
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
  if (best.peakBytes > budget && options.mustFit)
    return reportNoFit();

  meshOp.setAxesAttr(best.mesh);
  function.getBody().takeBody(best.function->getBody());
  function->setAttrs(best.function->getOperation()->getAttrDictionary());
  Builder b(function.getContext());
  function->setAttr(kMemoryBudgetAttr, b.getI64IntegerAttr(budget));
  function->setAttr(
      kCostAttr, CostAttr::get(b.getContext(), Encoding::toSeconds(best.cost),
                               Encoding::toSeconds(std::clamp<solver::Cost>(
                                   lowerBound, 0, best.cost))));
  return success();
}

/// Meshes of two axes, whose inner one is nearest in size to a node. One of
/// them can do all that a mesh of one axis can.
static SmallVector<MeshAttr> getMeshes(int64_t devices, const Cluster &cluster,
                                       size_t most, MLIRContext *context) {
  int64_t node = cluster.getNodeSize();
  SmallVector<int64_t> inner;
  for (int64_t size = 2; size < devices; ++size)
    // Within a node, the order of the axes does not matter.
    if (devices % size == 0 && (devices > node || size * size >= devices))
      inner.push_back(size);
  // At an equal distance, the axis that stays inside a node comes first.
  auto getDistance = [&](int64_t size) {
    return std::max(1.0 * size / node, 1.0 * node / size);
  };
  llvm::stable_sort(inner, [&](int64_t a, int64_t b) {
    return getDistance(a) < getDistance(b);
  });
  Builder b(context);
  if (inner.empty())
    return {MeshAttr::get(context, b.getStringAttr("x"), devices)};
  return llvm::map_to_vector(
      ArrayRef(inner).take_front(most), [&](int64_t size) {
        return MeshAttr::get(context,
                             {b.getStringAttr("x"), b.getStringAttr("y")},
                             {devices / size, size});
      });
}

/// How many meshes to try. Each takes a solve, which grows with the program.
static size_t countMeshes(func::FuncOp function) {
  constexpr size_t kMediumProgram = 2000, kLargeProgram = 12000;
  // Two put the inner axis within a node and across nodes. Eight are all the
  // meshes of up to 512 devices.
  constexpr size_t kFewestMeshes = 2, kFewMeshes = 3, kAllMeshes = 8;
  size_t ops = 0;
  walkProgram(function.front(), [&](Operation *) { ++ops; });
  return ops > kLargeProgram    ? kFewestMeshes
         : ops > kMediumProgram ? kFewMeshes
                                : kAllMeshes;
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
    SmallVector<MeshAttr> meshes{mesh.getAxes()};
    if (std::exchange(choosesMesh, false)) {
      meshes = getMeshes(*options.devices, cluster, countMeshes(function),
                         module.getContext());
    }
    if (failed(Planner(function, cluster, options).run(meshes)))
      return failure();
  }
  return success();
}
