//===- Planner.cpp - Choose the plan of a function ------------------------===//
//
// There are three searches. The function as it is gets the best shardings on a
// few meshes. If it has layers and the mesh is free, layouts are searched, with
// stages among them. If memory is short, variants that need less are. All that
// they find is ranked together, by the step after overlap.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Planner/Planner.h"
#include "LayoutSearch.h"
#include "Layouts.h"
#include "Meshes.h"
#include "Spmd/Transforms/Recompute.h"
#include "Spmd/Transforms/Stages.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "Spmd/Utils/Program.h"
#include "Variants.h"

#include "Spmd/Transforms/Localize.h"
#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace mlir::spmd;

/// Overlap gathers early, and so needs memory that the plan leaves free.
static constexpr double kHeadroom = 0.06;
/// A mesh whose cost is within this factor of the least may yet win after
/// overlap. At most this many are taken that far.
static constexpr double kCloseCost = 1.1;
static constexpr size_t kMaxFinalists = 2;
/// Two plans whose steps differ by a smaller share count as one.
static constexpr double kSameTime = 0.003;
/// How many layouts a function records for its report.
static constexpr size_t kNumRecorded = 6;

namespace {
class Planner {
public:
  Planner(func::FuncOp function, const Cluster &cluster,
          const PlannerOptions &options, bool choosesMesh);
  LogicalResult run();

private:
  Mesh getMesh(MeshAttr attr) const { return {Mesh(meshOp).getSymbol(), attr}; }
  bool overlaps() const {
    return options.leavesRoomForOverlap && cluster.canOverlap() &&
           mesh.getNumDevices() > 1;
  }
  bool fits(const Outcome &outcome) const {
    return outcome.peakBytes <= limits.budget;
  }
  /// The best so far, which is empty if there is none.
  const Outcome &getBest() const;
  /// Plans `program`, which is the function or a variant of it, on the best
  /// mesh. It works on `batch` examples at a time.
  FailureOr<Verdict> plan(func::FuncOp program, int64_t batch);
  /// The plan that propagation gives the function.
  FailureOr<Outcome> propagateOn(const Mesh &chosen) const;
  /// Adds that plan, unless `solved` is sure to beat it. It may take the place
  /// of `solved`.
  void addPropagated(Outcome propagated, Outcome &solved);
  /// Whether no plan could bring the function near the budget.
  FailureOr<bool> isFarTooLarge();
  LogicalResult searchLayouts(func::FuncOp unsplit) {
    return spmd::searchLayouts(unsplit, mesh, choosesMesh, cluster, options,
                               limits, outcomes);
  }
  void leaveRoom() {
    limits.aim = overlaps() ? (1 - kHeadroom) * limits.budget : limits.budget;
  }
  /// A scan stores all its residuals, even those that are quicker to compute
  /// again. This plans the function without them, though memory is no concern.
  LogicalResult planWithFewerStacks();
  LogicalResult searchStages();
  LogicalResult search();
  /// Gives the outcomes that could win their step after overlap, and sorts them
  /// all.
  void rank();

  func::FuncOp function;
  const Cluster &cluster;
  const PlannerOptions &options;
  bool choosesMesh;
  MeshOp meshOp;
  Effort effort;
  Meshes meshes;
  /// The user's, or the likeliest.
  Mesh mesh;
  SearchLimits limits;
  std::vector<Outcome> outcomes;
};
} // namespace

Planner::Planner(func::FuncOp function, const Cluster &cluster,
                 const PlannerOptions &options, bool choosesMesh)
    : function(function), cluster(cluster), options(options),
      choosesMesh(choosesMesh),
      meshOp(*function->getParentOfType<ModuleOp>().getOps<MeshOp>().begin()),
      effort(function),
      meshes(choosesMesh ? Meshes(function.getContext(), *options.devices,
                                  cluster.getNodeSize(), effort)
                         : Meshes(meshOp.getAxes())),
      mesh(getMesh(meshes.get(/*batch=*/1).front())) {
  int64_t budget = options.memoryBudget.value_or(cluster.getMemory());
  limits = {budget, budget, options.seconds, effort.rounds, effort.isLarge};
}

const Outcome &Planner::getBest() const {
  static const Outcome none;
  auto best =
      llvm::min_element(outcomes, [&](const Outcome &a, const Outcome &b) {
        return a.getRank(limits.budget) < b.getRank(limits.budget);
      });
  return best == outcomes.end() ? none : *best;
}

FailureOr<Outcome> Planner::propagateOn(const Mesh &chosen) const {
  OwningOpRef<func::FuncOp> program = func::FuncOp(function).clone();
  dispatchRows(*program, !choosesMesh && mesh.getNumDevices() > 1);
  std::unique_ptr<ShardingSearch> search =
      ShardingSearch::create(*program, chosen, cluster, limits);
  if (!search)
    return failure();
  return search->measurePropagated();
}

void Planner::addPropagated(Outcome propagated, Outcome &solved) {
  double seconds = propagated.times.getSeconds(),
         credit = overlaps() ? seconds - propagated.getLeastSeconds() : 0;
  if (propagated.getRank(limits.budget, credit) >=
          solved.getRank(limits.budget) ||
      propagated.getRank(limits.budget) == solved.getRank(limits.budget))
    return;
  propagated.lowerBound = std::min(solved.lowerBound, propagated.cost);
  propagated.isCramped = solved.isCramped;
  // Telling two such plans apart would take seconds, and gain nothing.
  if (effort.isLarge && overlaps() && fits(propagated) &&
      std::abs(seconds / solved.times.getSeconds() - 1) < kSameTime)
    solved = std::move(propagated);
  else
    outcomes.push_back(std::move(propagated));
}

/// Whether there are loops, whose reshards could instead be made once outside,
/// where nothing hides them.
static bool isWorthHiding(func::FuncOp function) {
  return llvm::any_of(function.getOps<scf::ForOp>(), hasMatmul);
}

FailureOr<Verdict> Planner::plan(func::FuncOp program, int64_t batch) {
  OwningOpRef<func::FuncOp> rewritten = program.clone();
  rewriteForPlanning(*rewritten, mesh);
  std::vector<std::unique_ptr<ShardingSearch>> searches;
  for (MeshAttr attr : meshes.get(batch))
    if (!searches.emplace_back(
            ShardingSearch::create(*rewritten, getMesh(attr), cluster, limits)))
      return failure();
  // The result is never worse than propagation's, which runs beside the rest as
  // soon as the mesh is known.
  std::optional<FailureOr<Outcome>> propagated;
  auto forEachSearch = [&](bool knowsMesh, function_ref<void(size_t)> work) {
    bool propagates = knowsMesh && program == function && !propagated;
    parallelFor(function.getContext(), 0, searches.size() + propagates,
                [&](size_t i) {
                  if (i < searches.size())
                    work(i);
                  else
                    propagated = propagateOn(searches.front()->mesh);
                });
  };
  forEachSearch(/*knowsMesh=*/searches.size() == 1,
                [&](size_t i) { searches[i]->solveInTurns(); });
  llvm::stable_sort(searches, [](const auto &a, const auto &b) {
    return a->getRank() < b->getRank();
  });
  meshes.narrowTo(searches.front()->mesh.getAttr());

  auto [doesNotFit, cost] = searches.front()->getRank();
  searches.resize(std::min(
      searches.size(),
      overlaps() && effort.isSmall && !doesNotFit ? kMaxFinalists : 1));
  llvm::erase_if(searches, [&](const auto &search) {
    return search->getRank() > std::pair(doesNotFit, kCloseCost * cost);
  });
  // The plan that sends least may expose more than one that gathers each
  // layer's weights as it goes.
  size_t numSolved = searches.size();
  // XLA has a schedule of its own, so more traffic may not be hidden there.
  if (overlaps() && effort.isSmall && !function->hasAttr(kOnXlaAttr) &&
      isWorthHiding(*rewritten)) {
    SearchLimits hiding = limits;
    hiding.countsOnOverlap = true;
    searches.push_back(ShardingSearch::create(
        *rewritten, searches.front()->mesh, cluster, hiding));
  }
  SmallVector<FailureOr<Outcome>, 0> results(searches.size());
  forEachSearch(/*knowsMesh=*/true, [&](size_t i) {
    if (i >= numSolved)
      searches[i]->solveInTurns();
    results[i] = searches[i]->finish();
  });
  size_t first = outcomes.size();
  for (FailureOr<Outcome> &result : results) {
    if (failed(result))
      return failure();
    outcomes.push_back(std::move(*result));
  }
  if (propagated && failed(*propagated))
    return failure();
  if (propagated)
    addPropagated(std::move(**propagated), outcomes[first]);
  const Outcome &best = *llvm::min_element(
      llvm::drop_begin(outcomes, first),
      [&](const Outcome &a, const Outcome &b) {
        return a.getRank(limits.budget) < b.getRank(limits.budget);
      });
  return Verdict{best.times.getSeconds(), best.peakBytes, best.isCramped};
}

FailureOr<bool> Planner::isFarTooLarge() {
  // All that the function ever stores is a bound that takes no time to find.
  Block &body = function.front();
  MemoryClock clock(body);
  double limit =
      getAllowedPeak(function, mesh, limits.budget, effort.keepingMargin);
  if (clock.getStoredBytes(0, clock.getPosition(&body.back())) <=
      limit * mesh.getNumDevices())
    return false;
  FailureOr<double> peak = estimateLeastPeak(function, mesh);
  if (failed(peak))
    return failure();
  return *peak > limit;
}

LogicalResult Planner::searchStages() {
  leaveRoom();
  auto done = function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr);
  OwningOpRef<func::FuncOp> unsplit = function.clone();
  if (options.microbatches &&
      failed(splitIntoMicrobatches(function, *options.microbatches)))
    return failure();
  if (!done && failed(searchLayouts(*unsplit)))
    return failure();
  if (!outcomes.empty())
    return success();

  // There is nothing to search, or no layout could be built. This says why.
  StageOptions stages{options.stageAxis, options.interleave.value_or(1),
                      options.schedule};
  if (choosesMesh) {
    mesh = getMesh(
        Layout{*options.stages, *options.devices / *options.stages, 1, 1}
            .getMesh(function.getContext(), cluster.getNodeSize()));
    meshes = Meshes(mesh.getAttr());
    stages.axis = mesh.getAttr().getNames().front();
  }
  if (failed(formPipeline(
          *unsplit, mesh,
          done ? done.getInt() : options.microbatches.value_or(1), stages)))
    return failure();
  return plan(*unsplit, /*batch=*/1);
}

LogicalResult Planner::planWithFewerStacks() {
  if (!effort.isSmall || !isWorthHiding(function))
    return success();
  OwningOpRef<func::FuncOp> variant = function.clone();
  if (!recomputeActivations(*variant, cluster, {.allowsMatmuls = false}))
    return success();
  return plan(*variant, /*batch=*/1);
}

LogicalResult Planner::search() {
  bool isStaged = getPipelineAttr(function) != nullptr,
       mayVary = options.tradesTimeForMemory && !isStaged;
  if (options.asksForStages() && !isStaged)
    return searchStages();
  OwningOpRef<func::FuncOp> unsplit;
  if (mayVary && choosesMesh && mesh.getNumDevices() > 1 &&
      !function->hasAttr(kMicrobatchesAttr))
    unsplit = function.clone();
  if (options.microbatches &&
      failed(splitIntoMicrobatches(function, *options.microbatches)))
    return failure();

  FailureOr<bool> skips = mayVary ? isFarTooLarge() : FailureOr<bool>(false);
  if (failed(skips))
    return failure();
  FailureOr<Verdict> whole;
  if (!*skips) {
    std::optional<Batch> batch =
        meshes.dependOnBatch() ? findBatch(function) : std::nullopt;
    if (failed(whole = plan(function, batch ? batch->size : 1)))
      return failure();
  }
  leaveRoom();
  // Where memory has cost the plan time, micro-batches may cost less.
  bool needsVariants = mayVary && (!fits(getBest()) || getBest().isCramped);
  if (unsplit) {
    rank();
    size_t before = outcomes.size();
    if (failed(searchLayouts(*unsplit)))
      return failure();
    // Layouts cover the variants of a model, so those are only worth a second
    // look where they take no time.
    if (llvm::any_of(llvm::drop_begin(outcomes, before),
                     [&](const Outcome &one) { return fits(one); }))
      needsVariants &= effort.isSmall && !meshes.dependOnBatch();
  }
  if (!needsVariants)
    return mayVary && !unsplit ? planWithFewerStacks() : success();
  return searchVariants(function, mesh, cluster, options, effort, limits.budget,
                        *skips ? std::nullopt : std::optional(*whole),
                        [&](func::FuncOp variant, int64_t batch) {
                          return plan(variant, batch);
                        });
}

void Planner::rank() {
  if (overlaps() && llvm::count_if(outcomes, [&](const Outcome &one) {
                      return fits(one);
                    }) > 1) {
    double best = getBest().times.getSeconds();
    parallelForEach(function.getContext(), outcomes, [&](Outcome &outcome) {
      if (outcome.getLeastSeconds() <= best)
        outcome.overlap(cluster, limits.budget);
    });
  }
  llvm::stable_sort(outcomes, [&](const Outcome &a, const Outcome &b) {
    return a.getRank(limits.budget) < b.getRank(limits.budget);
  });
}

LogicalResult Planner::run() {
  removePlan(function);
  if (failed(search()))
    return failure();
  rank();
  Outcome &best = outcomes.front();
  if (!fits(best) && options.mustFit)
    return reportNoFit(function, best, limits.budget);

  SmallVector<Attribute> layouts;
  if (choosesMesh || options.asksForStages())
    for (const Outcome &outcome : ArrayRef(outcomes).take_front(kNumRecorded))
      layouts.push_back(outcome.describe());
  // For XLA, partitioning goes on to even out the arguments and results.
  if (options.overlapped && best.isOverlapped && !function->hasAttr(kOnXlaAttr))
    (*options.overlapped)[function.getNameAttr()] = std::move(best.perDevice);
  meshOp.setAxesAttr(best.mesh->getAttr());
  function.getBody().takeBody(best.function->getBody());
  function->setAttrs(best.function->getOperation()->getAttrDictionary());
  Builder b(function.getContext());
  function->setAttr(kMemoryBudgetAttr, b.getI64IntegerAttr(limits.budget));
  function->setAttr(
      kCostAttr, CostAttr::get(b.getContext(), Encoding::toSeconds(best.cost),
                               Encoding::toSeconds(best.lowerBound)));
  if (layouts.size() > 1)
    function->setAttr(kLayoutsAttr, b.getArrayAttr(layouts));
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

  PlannerOptions own = options;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function->hasAttr(kPerDeviceAttr))
      continue;
    if (failed(
            Planner(function, cluster, own, std::exchange(choosesMesh, false))
                .run()))
      return failure();
    // The later functions take the mesh of the first.
    if (std::exchange(own.stages, std::nullopt) > 1)
      own.stageAxis = getPipelineAttr(function).getAxis();
  }
  return success();
}
