//===- Variants.cpp - Programs that trade time for memory -----------------===//

#include "Variants.h"
#include "Spmd/Plan/Graph.h"
#include "Spmd/Planner/Liveness.h"
#include "Spmd/Support/Divisors.h"
#include "Spmd/Transforms/Recompute.h"
#include "Spmd/Transforms/TimeSplit.h"

using namespace mlir;
using namespace mlir::spmd;

/// What to keep of the activations, from the most to the least.
static constexpr double kKeptShares[] = {1, 0.5, 0.2, 0};
/// A temporary has several forms alive at once, as in a softmax and its
/// gradient. With each this small a share of the memory, they leave most of it
/// free.
static constexpr double kTemporaryShare = 1.0 / 32;
/// Once micro-batches make the step this many times as slow, more of them will
/// too.
static constexpr double kHopeless = 1.3;
/// After a plan that does not fit, the next estimate must be smaller by as much
/// as that was over, down to this share.
static constexpr double kLargestStep = 0.6;
/// Bounds the search for a plan that fits.
static constexpr unsigned kMaxPlans = 12;

int64_t spmd::getMaxTemporaryBytes(int64_t budget, int64_t devices) {
  return std::min<double>(kTemporaryShare * budget * devices, kMaxTotalBytes);
}

FailureOr<double> spmd::estimateLeastPeak(func::FuncOp function,
                                          const Mesh &mesh) {
  FailureOr<std::unique_ptr<Graph>> built = Graph::build(function, mesh);
  if (failed(built))
    return failure();
  const Graph *graph = built->get();
  std::map<int64_t, double> changes;
  for (auto [tensor, range] :
       llvm::zip(graph->tensors, estimateLiveRanges(*graph))) {
    auto argument = dyn_cast_or_null<BlockArgument>(tensor.value);
    if (argument && argument.getOwner() == &function.front()) {
      changes[0] += getNumBytes(tensor.type);
    } else if (range.kind == LiveRange::Stored) {
      // Most ops can write their result over an input that dies there.
      changes[range.birth + 1] += getNumBytes(tensor.type);
      changes[range.death + 1] -= getNumBytes(tensor.type);
    }
  }
  double live = 0, peak = 0;
  for (auto [time, change] : changes)
    peak = std::max(peak, live += change);
  return peak / mesh.getNumDevices();
}

double spmd::getAllowedPeak(func::FuncOp function, const Mesh &mesh,
                            int64_t budget, double margin) {
  double arguments = 0;
  for (Type type : function.getArgumentTypes())
    arguments += 1.0 * getNumBytes(type) / mesh.getNumDevices();
  return margin > 1 ? margin * budget
                    : arguments + margin * (budget - arguments);
}

namespace {

/// Goes from few micro-batches to many, and for each count keeps as much as
/// fits.
class VariantSearch {
public:
  VariantSearch(func::FuncOp function, const Mesh &mesh, const Cluster &cluster,
                const PlannerOptions &options, const Effort &effort,
                int64_t budget, std::optional<Verdict> whole, PlanFn plan);

  LogicalResult run();

private:
  /// Plans the variants with `count` micro-batches. Gives whether more could
  /// help.
  FailureOr<bool> tryCount(int64_t count);
  /// The least count at which an estimate of `peak` for `count` might fall to
  /// `allowed`.
  double getLeastCount(int64_t count, double peak, double allowed) const;

  func::FuncOp function;
  const Mesh &mesh;
  const Cluster &cluster;
  const PlannerOptions &options;
  const Effort &effort;
  int64_t budget;
  PlanFn plan;
  std::optional<Batch> batch;
  bool hasPlannedWhole;
  /// The least seconds of a plan that fits.
  double best;
  /// A device's share of the arguments, and the largest estimate worth a plan.
  double argumentBytes, limit;
  /// For each of `kKeptShares`.
  std::array<double, std::size(kKeptShares)> leastCounts = {};
  unsigned numPlans = 0;
  /// Of the variants that were passed over, the first whose estimate is within
  /// the
  /// budget, and the least of the others.
  struct Reserve {
    double peak = INFINITY;
    OwningOpRef<func::FuncOp> function;
    int64_t batch = 1;
  } nearest, leanest;
};

} // namespace

VariantSearch::VariantSearch(func::FuncOp function, const Mesh &mesh,
                             const Cluster &cluster,
                             const PlannerOptions &options,
                             const Effort &effort, int64_t budget,
                             std::optional<Verdict> whole, PlanFn plan)
    : function(function), mesh(mesh), cluster(cluster), options(options),
      effort(effort), budget(budget), plan(plan), batch(findBatch(function)),
      hasPlannedWhole(whole.has_value()),
      best(whole && whole->peakBytes <= budget ? whole->seconds : INFINITY),
      argumentBytes(getAllowedPeak(function, mesh, budget, /*margin=*/0)),
      limit(getAllowedPeak(function, mesh, budget, effort.margin)) {}

double VariantSearch::getLeastCount(int64_t count, double peak,
                                    double allowed) const {
  // At best, all but the arguments shrinks with the micro-batch.
  double least = allowed > argumentBytes ? count * (peak - argumentBytes) /
                                               (allowed - argumentBytes)
                                         : INFINITY;
  // While nothing fits, the smallest micro-batch tells how much memory would
  // do.
  return std::isinf(best) && batch ? std::min<double>(least, batch->size)
                                   : least;
}

FailureOr<bool> VariantSearch::tryCount(int64_t count) {
  if (count < *llvm::min_element(leastCounts))
    return true;
  OwningOpRef<func::FuncOp> split = function.clone();
  if (count > 1 && !splitBatch(*split, *batch, count))
    return true;
  int64_t examples = batch ? batch->size / count : 1;
  if (auto done = function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr))
    examples /= std::max<int64_t>(done.getInt(), 1);
  int64_t maxTemporary = getMaxTemporaryBytes(budget, mesh.getNumDevices());
  double previousPeak = 0;
  for (auto [share, leastCount] : llvm::zip(kKeptShares, leastCounts)) {
    if (count < leastCount)
      continue;
    OwningOpRef<func::FuncOp> variant = split->clone();
    bool isNew = recomputeActivations(
        *variant, cluster, {share, options.recompute == RecomputePolicy::Auto});
    isNew |= chunkTemporaries(*variant, maxTemporary) || count > 1 ||
             !hasPlannedWhole;
    FailureOr<double> peak = estimateLeastPeak(*variant, mesh);
    if (failed(peak))
      return failure();
    if (!isNew || *peak == std::exchange(previousPeak, *peak))
      continue;
    double allowed =
        share == 0 ? limit
                   : std::min(limit, getAllowedPeak(function, mesh, budget,
                                                    effort.keepingMargin));
    if (*peak > allowed || numPlans == kMaxPlans) {
      leastCount = getLeastCount(count, *peak, allowed);
      if (*peak <= budget && !nearest.function)
        nearest = {*peak, std::move(variant), examples};
      else if (*peak < leanest.peak)
        leanest = {*peak, std::move(variant), examples};
      continue;
    }

    ++numPlans;
    FailureOr<Verdict> verdict = plan(*variant, examples);
    if (failed(verdict))
      return failure();
    if (verdict->peakBytes > budget)
      limit = *peak * std::max(1.0 * budget / verdict->peakBytes, kLargestStep);
    // Less memory is only worth seeking while it spares traffic. With more
    // micro-batches, it may still pay to keep more.
    else if (verdict->seconds >=
                 std::exchange(best, std::min(best, verdict->seconds)) ||
             !verdict->isCramped)
      std::fill(&leastCount, leastCounts.end(), INFINITY);
    if (std::isfinite(best) &&
        (verdict->seconds > kHopeless * best || numPlans >= effort.variants))
      return false;
  }
  return true;
}

LogicalResult VariantSearch::run() {
  bool maySplit =
      batch && !options.microbatches && !function->hasAttr(kMicrobatchesAttr);
  for (int64_t count : getDivisors(maySplit ? batch->size : 1)) {
    FailureOr<bool> goesOn = tryCount(count);
    if (failed(goesOn))
      return failure();
    if (!*goesOn)
      break;
  }
  for (Reserve *reserve : {&nearest, &leanest}) {
    if (std::isfinite(best) || !reserve->function)
      continue;
    FailureOr<Verdict> verdict = plan(*reserve->function, reserve->batch);
    if (failed(verdict) || verdict->peakBytes <= budget)
      return verdict;
  }
  return success();
}

LogicalResult spmd::searchVariants(func::FuncOp function, const Mesh &mesh,
                                   const Cluster &cluster,
                                   const PlannerOptions &options,
                                   const Effort &effort, int64_t budget,
                                   std::optional<Verdict> whole, PlanFn plan) {
  return VariantSearch(function, mesh, cluster, options, effort, budget, whole,
                       plan)
      .run();
}
