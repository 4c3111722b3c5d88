//===- LayoutSearch.cpp - Plan the most promising layouts -----------------===//

#include "LayoutSearch.h"
#include "Layouts.h"
#include "Spmd/Transforms/Recompute.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "Variants.h"

#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace mlir::spmd;

/// What to keep of the activations, from the most to the least.
static constexpr double kKeptShares[] = {1, 0.75, 0.5, 0.3, 0.15, 0};
/// How many layouts are planned at once. It is fixed, since the next are chosen
/// by what these come to, and every machine must make the same plan.
static constexpr size_t kAtOnce = 2;
/// The most that are planned on one mesh once one fits there, and in all while
/// none does.
static constexpr unsigned kMaxPerMesh = 3, kMaxUnfitting = 12;
/// A layout is planned if it could beat the best, and fit, were its estimates
/// too high by this much.
static constexpr double kDoubt = 1.06;

namespace {
class LayoutSearch {
public:
  LayoutSearch(func::FuncOp layered, Batch batch, const LayoutSpace &space,
               SearchLimits limits, std::vector<Outcome> &outcomes)
      : layered(layered), batch(batch), space(space), limits(limits),
        outcomes(outcomes) {}
  LogicalResult run();

private:
  /// What the plans on one mesh have shown.
  struct Experience {
    /// Estimates of more bytes than this do not fit.
    double byteLimit = INFINITY;
    /// The least estimate that has been planned.
    double leastBytes = INFINITY;
    double bestSeconds = INFINITY;
    unsigned numFitting = 0;
    bool isCramped = false;
  };

  LogicalResult profile();
  MeshAttr getMesh(const Layout &layout) const {
    return space.choosesMesh ? layout.getMesh(layered->getContext(),
                                              space.cluster.getNodeSize())
                             : space.mesh.getAttr();
  }
  double getBestSeconds() const;
  /// Unless it `retries`, only on a mesh on which nothing fits yet.
  bool isPromising(const Layout &layout, double best, bool retries);
  /// Removes from `layouts` those to plan next, and returns them.
  SmallVector<Layout> takeNext(bool isNearEnd);
  /// Gives an outcome with no function if the layout cannot be built.
  FailureOr<Outcome> plan(const Layout &layout) const;
  void learn(const Layout &layout, const Outcome &outcome);

  func::FuncOp layered;
  Batch batch;
  const LayoutSpace &space;
  SearchLimits limits;
  std::vector<Outcome> &outcomes;
  SmallVector<ModelProfile, 0> profiles;
  SmallVector<double> keptShares;
  std::vector<Layout> layouts;
  DenseMap<MeshAttr, Experience> experience;
  /// The least that a plan has come to, over its estimate.
  std::optional<double> calibration;
};
} // namespace

LogicalResult LayoutSearch::profile() {
  const Cluster *cluster = &space.cluster;
  Cluster sustained;
  for (double share : kKeptShares) {
    OwningOpRef<func::FuncOp> variant = layered.clone();
    recomputeActivations(
        *variant, space.cluster,
        {share, space.options.recompute == RecomputePolicy::Auto});
    std::optional<LayerLoops> layers = LayerLoops::find(variant->front());
    if (!layers)
      continue;
    FailureOr<ModelProfile> model =
        ModelProfile::get(*variant, *layers, batch.size, space.mesh, *cluster);
    if (succeeded(model) && profiles.empty()) {
      cluster = &(sustained = space.cluster.sustain(
                      model->productSeconds / space.mesh.getNumDevices()));
      model = ModelProfile::get(*variant, *layers, batch.size, space.mesh,
                                *cluster);
    }
    if (failed(model))
      return failure();
    if (profiles.empty() ||
        model->activationBytes < profiles.back().activationBytes) {
      profiles.push_back(*model);
      keptShares.push_back(share);
    }
  }
  return success();
}

double LayoutSearch::getBestSeconds() const {
  double best = INFINITY;
  for (const Outcome &outcome : outcomes)
    if (outcome.peakBytes <= limits.budget)
      best = std::min(best, outcome.times.getSeconds());
  return best;
}

bool LayoutSearch::isPromising(const Layout &layout, double best,
                               bool retries) {
  const Experience &known = experience[getMesh(layout)];
  if (layout.bytes > std::min(known.byteLimit, kDoubt * limits.budget) ||
      layout.seconds * calibration.value_or(1) > kDoubt * best)
    return false;
  if (known.numFitting == 0 || !retries)
    return known.numFitting == 0;
  // A second layout on one mesh is slower by its estimate. It can win only if
  // memory held the first back, or that mesh leads.
  return known.numFitting < kMaxPerMesh &&
         (known.isCramped ? kDoubt * layout.bytes < known.leastBytes &&
                                known.bestSeconds < kDoubt * best
                          : known.bestSeconds == best);
}

SmallVector<Layout> LayoutSearch::takeNext(bool isNearEnd) {
  double best = getBestSeconds();
  SmallVector<Layout> next;
  auto isTaken = [&](const Layout &layout) {
    return llvm::any_of(next, [&](const Layout &other) {
      return getMesh(layout) == getMesh(other) &&
             std::tie(layout.microbatches, layout.interleave, layout.schedule,
                      layout.profile) ==
                 std::tie(other.microbatches, other.interleave, other.schedule,
                          other.profile);
    });
  };
  // New meshes come first, while there is time left to go back to the best.
  for (bool retries : {isNearEnd, true}) {
    for (const Layout &layout : layouts) {
      bool sharesMesh = llvm::any_of(next, [&](const Layout &other) {
        return getMesh(layout) == getMesh(other);
      });
      if (next.size() < kAtOnce && !(sharesMesh && space.choosesMesh) &&
          !isTaken(layout) && isPromising(layout, best, retries))
        next.push_back(layout);
    }
  }
  // Where stages must be formed, the leanest layout tells how much memory would
  // do.
  if (next.empty() && std::isinf(best) && space.options.asksForStages() &&
      !layouts.empty()) {
    next.push_back(
        *llvm::min_element(layouts, [](const Layout &a, const Layout &b) {
          return a.bytes < b.bytes;
        }));
    layouts.clear();
  }
  llvm::erase_if(layouts, isTaken);
  return next;
}

FailureOr<Outcome> LayoutSearch::plan(const Layout &layout) const {
  const PlannerOptions &options = space.options;
  Mesh mesh(space.mesh.getSymbol(), getMesh(layout));
  OwningOpRef<func::FuncOp> variant = func::FuncOp(layered).clone();
  if ((layout.microbatches > 1 || layout.stages > 1) &&
      !splitBatch(*variant, batch, layout.microbatches))
    return Outcome();
  recomputeActivations(
      *variant, space.cluster,
      {keptShares[layout.profile], options.recompute == RecomputePolicy::Auto});
  chunkTemporaries(*variant,
                   getMaxTemporaryBytes(limits.budget,
                                        mesh.getNumDevices() / layout.stages));
  rewriteForPlanning(*variant, mesh);
  if (layout.stages > 1) {
    StringAttr axis = space.choosesMesh ? mesh.getAttr().getNames().front()
                                        : options.stageAxis;
    if (llvm::Error error = splitIntoStages(
            *variant, mesh, {axis, layout.interleave, layout.schedule})) {
      llvm::consumeError(std::move(error));
      return Outcome();
    }
  }
  SearchLimits own = limits;
  own.countsOnOverlap = layout.shardsWeights && options.leavesRoomForOverlap &&
                        space.cluster.canOverlap();
  own.startsWithData = space.choosesMesh;
  std::unique_ptr<ShardingSearch> search =
      ShardingSearch::create(*variant, mesh, space.cluster, own);
  if (!search)
    return failure();
  search->solveInTurns();
  FailureOr<Outcome> outcome = search->finish();
  if (succeeded(outcome) && options.leavesRoomForOverlap)
    outcome->overlap(space.cluster, limits.budget);
  return outcome;
}

void LayoutSearch::learn(const Layout &layout, const Outcome &outcome) {
  Experience &known = experience[getMesh(layout)];
  known.leastBytes = std::min(known.leastBytes, layout.bytes);
  if (outcome.peakBytes > limits.budget) {
    known.byteLimit = std::min(known.byteLimit, layout.bytes * limits.budget /
                                                    outcome.peakBytes);
    return;
  }
  double seconds = outcome.times.getSeconds();
  ++known.numFitting;
  known.bestSeconds = std::min(known.bestSeconds, seconds);
  known.isCramped = outcome.isCramped;
  calibration =
      std::min(calibration.value_or(INFINITY), seconds / layout.seconds);
}

LogicalResult LayoutSearch::run() {
  if (failed(profile()))
    return failure();
  layouts = rankLayouts(space, profiles);
  unsigned most = space.options.maxLayouts.value_or(Effort(layered).layouts);
  for (unsigned count = 0;
       count <
       (std::isinf(getBestSeconds()) ? std::max(kMaxUnfitting, most) : most);) {
    SmallVector<Layout> next = takeNext(/*isNearEnd=*/4 * count >= 3 * most);
    if (next.empty())
      break;
    SmallVector<FailureOr<Outcome>, 0> results(next.size());
    parallelFor(layered.getContext(), 0, next.size(),
                [&](size_t i) { results[i] = plan(next[i]); });
    for (auto [layout, result] : llvm::zip(next, results)) {
      // A third axis takes three turns in place of one.
      count += getMesh(layout).getSizes().size() - (layout.stages > 1) > 2 &&
                       space.choosesMesh
                   ? 3
                   : 1;
      if (failed(result))
        return failure();
      if (result->function) {
        learn(layout, *result);
        outcomes.push_back(std::move(*result));
      } else if (layout.stages > 1) {
        // What stands against a shared loss may leave the other schedules open.
        llvm::erase_if(layouts, [&](const Layout &other) {
          return other.stages > 1 &&
                 (layout.schedule != SchedulePolicy::SharedLoss ||
                  other.schedule == layout.schedule);
        });
      }
    }
  }
  return success();
}

LogicalResult spmd::searchLayouts(func::FuncOp function, const Mesh &mesh,
                                  bool choosesMesh, const Cluster &cluster,
                                  const PlannerOptions &options,
                                  SearchLimits limits,
                                  std::vector<Outcome> &outcomes) {
  OwningOpRef<func::FuncOp> layered = function.clone();
  std::optional<Batch> batch =
      findOrRollLayers(*layered) ? findBatch(*layered) : std::nullopt;
  if (!batch)
    return success();
  Effort effort(*layered);
  limits.rounds = effort.rounds;
  limits.isLarge = effort.isLarge;
  LayoutSpace space{options,
                    cluster,
                    mesh,
                    choosesMesh,
                    batch->size,
                    limits.budget,
                    function->hasAttr(kOnXlaAttr)};
  return LayoutSearch(*layered, *batch, space, limits, outcomes).run();
}
