//===- Layouts.cpp - The outer choices of a plan --------------------------===//

#include "Layouts.h"
#include "Spmd/Support/Divisors.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::spmd;

/// Tensor parallelism gathers or scatters the activations about this often for
/// each matmul with a weight, since those in a block share their input.
static constexpr double kCallsPerProduct = 0.7;
/// FSDP gathers the weights of a layer in about this many calls, once they are
/// combined.
static constexpr double kCallsPerLayer = 3;
/// The shares that overlap leaves exposed: of traffic that the next op needs,
/// and of traffic that can go ahead of it.
static constexpr double kExposedIfNeeded = 0.6, kExposedIfPrefetched = 0.25;
/// Putting off the gradients of weights stores their operands, and gathers some
/// of them again.
static constexpr double kDeferralCost = 1.05;
/// More chunks gain little, and each adds sends.
static constexpr int64_t kMaxInterleave = 8;
/// A longer schedule would make each plan slow to simulate.
static constexpr int64_t kMaxSearchedPasses = 1 << 16;

MeshAttr Layout::getMesh(MLIRContext *mlirContext, int64_t nodeSize) const {
  Builder b(mlirContext);
  SmallVector<StringAttr> names;
  SmallVector<int64_t> sizes;
  if (stages > 1) {
    names.push_back(b.getStringAttr("stage"));
    sizes.push_back(stages);
  }
  // With its nodes as an axis of their own, data parallelism can treat them
  // differently.
  int64_t inner = context * tensor == 1 && data % nodeSize == 0 ? nodeSize : 1;
  if (experts > 1 && experts < data)
    inner = experts;
  char name = 'x';
  for (int64_t size : {data / inner, inner, context, tensor}) {
    if (size == 1)
      continue;
    names.push_back(b.getStringAttr(Twine(name++)));
    sizes.push_back(size);
  }
  return MeshAttr::get(mlirContext, names, sizes);
}

namespace {
class Estimator {
public:
  Estimator(const LayoutSpace &space, const ModelProfile &model, Layout &layout)
      : space(space), cluster(space.cluster), model(model), layout(layout),
        replicas(layout.data * layout.context),
        devices(space.mesh.getNumDevices()),
        parts(layout.microbatches * replicas),
        denseShare(1 - model.expertShare),
        ownShare(denseShare + model.expertShare / layout.experts) {}
  /// `criticalWork` is that of the layout's `LayerSplit`.
  double getSeconds(double criticalWork) const;
  double getBytes() const;

private:
  double getCall(CollectiveKind kind, int64_t stride, int64_t size,
                 double bytes) const {
    return size == 1 ? 0
                     : cluster.getSeconds(
                           {kind, Axis{0, int32_t(stride), int32_t(size)},
                            int64_t(bytes)});
  }
  /// To gather a device's part of `bytes` of weights from its replicas.
  double getGathering(double bytes) const {
    return getCall(CollectiveKind::AllGather, layout.tensor, replicas,
                   denseShare * bytes) +
           (model.expertShare == 0 ? 0
                                   : getCall(CollectiveKind::AllGather,
                                             layout.tensor * layout.experts,
                                             replicas / layout.experts,
                                             (ownShare - denseShare) * bytes));
  }
  /// Whether forward and backward passes take the even and the odd ticks.
  bool alternates() const {
    return layout.schedule == SchedulePolicy::Interleaved ||
           layout.schedule == SchedulePolicy::SharedLoss;
  }
  /// How many micro-batches the first stage holds the activations of.
  double getNumHeld() const;
  /// Of one layer and one micro-batch.
  double getLayerSeconds() const;

  const LayoutSpace &space;
  const Cluster &cluster;
  const ModelProfile &model;
  const Layout &layout;
  /// `parts` is the number of pieces into which the batch is cut, in time and
  /// over devices.
  int64_t replicas, devices, parts;
  /// Of a layer's weights, those of no expert, and all that one device uses.
  double denseShare, ownShare;
};
} // namespace

double Estimator::getLayerSeconds() const {
  using enum CollectiveKind;
  double weights = model.weightBytes / model.numLayers / layout.tensor,
         passes = model.isTraining ? 3 : 1;
  double traffic = model.isTraining
                       ? 2 * weights + 2 * model.gradientBytes /
                                           model.numLayers / layout.tensor
                       : weights;
  Type type = Float32Type::get(space.mesh.getAttr().getContext());
  double compute =
      std::max(model.layerSeconds / model.numLayers / parts / layout.tensor,
               cluster.getComputeSeconds(0, type, ownShare * traffic)) +
      model.numKernels *
          cluster.getComputeSeconds({.elementType = type, .isKernel = true});

  double needed =
      kCallsPerProduct * model.numProducts *
      getCall(AllGather, 1, layout.tensor, model.carriedBytes / parts);
  needed += (model.isTraining ? 4 : 2) *
            getCall(AllToAll, layout.context * layout.tensor, layout.experts,
                    model.routedBytes / parts);
  // A split sequence sends its keys, and about as much again to even out the
  // causal work.
  double prefetched = 0;
  needed += 2 * passes *
            getCall(AllGather, layout.tensor, layout.context,
                    model.keyBytes * layout.context / parts / layout.tensor);
  if (layout.shardsWeights)
    prefetched +=
        passes * kCallsPerLayer * getGathering(weights / kCallsPerLayer);
  if (!cluster.canOverlap())
    return compute + needed + prefetched;
  return std::max(compute + kExposedIfNeeded * needed +
                      kExposedIfPrefetched * prefetched,
                  kExposedIfPrefetched * compute + needed + prefetched);
}

double Estimator::getSeconds(double criticalWork) const {
  using enum CollectiveKind;
  double p = layout.stages, v = layout.interleave, m = layout.microbatches;
  double layer = getLayerSeconds(),
         local =
             (model.weightBytes / p + model.otherWeightBytes) / layout.tensor;
  // Without FSDP, the weights are gathered once, and their gradients scattered
  // once.
  double once = layout.shardsWeights
                    ? 0
                    : (model.isTraining ? 3 : 1) * getGathering(local);
  if (layout.stages == 1)
    return m * model.numLayers * layer + model.otherSeconds / devices + once;

  double send = getCall(Permute, devices / layout.stages, layout.stages,
                        model.carriedBytes / parts / layout.tensor);
  double turn = criticalWork * layer +
                (alternates() && !space.isLockstep ? 0 : 2 * v * send);
  if (layout.schedule == SchedulePolicy::ZeroBubble)
    turn *= kDeferralCost;
  // In lockstep, a forward pass takes as long as the backward pass beside it.
  if (space.isLockstep && !alternates())
    turn *= 4.0 / 3;
  double bubble =
      (p - 1) / v / (layout.schedule == SchedulePolicy::ZeroBubble ? 2 : 1);
  // Layers that cannot be stored in the stages' order go to their stages, and
  // their gradients come back.
  if ((v > 1 && space.isLockstep) || model.numLayers % layout.stages != 0)
    once += getCall(AllToAll, devices / layout.stages, layout.stages,
                    (model.weightBytes + model.gradientBytes) / devices);
  // Interleaving takes the micro-batches in groups of p, and a short group
  // leaves gaps.
  bubble += (std::ceil(m / p) * p - m) * (v - 1) / v;
  return (m + bubble) * turn + once +
         getCall(AllReduce, devices / layout.stages, layout.stages,
                 4 * model.otherWeightBytes / layout.tensor / replicas);
}

double Estimator::getNumHeld() const {
  double p = layout.stages, v = layout.interleave, m = layout.microbatches;
  switch (layout.schedule) {
  case SchedulePolicy::GPipe:
    return m;
  case SchedulePolicy::Interleaved:
    return std::min(m, p + (p - 1) / v);
  case SchedulePolicy::SharedLoss:
    return std::min(m, p + (2 * p - 1) / v);
  default:
    return std::min(m, p);
  }
}

double Estimator::getBytes() const {
  double p = layout.stages, m = layout.microbatches;
  // The embedding is about as large as the weights of the loss, and all stages
  // have room for both.
  double copies = 1 + (!model.isTraining ? 0
                       : m > 1 || p > 1  ? model.gradientBytes /
                                               std::max(model.weightBytes, 1.0)
                                         : 1);
  double weights =
      copies * (ownShare * model.weightBytes / p + 2 * model.otherWeightBytes) /
      layout.tensor;
  if (layout.shardsWeights)
    weights = copies * (model.weightBytes / p + 2 * model.otherWeightBytes) /
                  layout.tensor / replicas +
              2 *
                  (ownShare * model.weightBytes / model.numLayers +
                   model.otherWeightBytes) /
                  layout.tensor;
  double activations =
      model.activationBytes + (layout.schedule == SchedulePolicy::ZeroBubble
                                   ? model.numLayers * model.workingBytes
                                   : 0);
  activations = activations / p * getNumHeld() + model.workingBytes;
  // Chunks bound the logits.
  double logits = std::min(3 * model.largestBytes / parts / layout.tensor,
                           space.budget / 12.0);
  return model.argumentBytes / devices + weights +
         activations / parts / layout.tensor + logits;
}

/// Calls `visit` with each way for `stages` to be scheduled.
static void forEachSchedule(const PlannerOptions &options,
                            const ModelProfile &model, int64_t stages,
                            function_ref<void(int64_t, SchedulePolicy)> visit) {
  using enum SchedulePolicy;
  if (stages == 1)
    return visit(1, Auto);
  bool mayInterleave = llvm::is_contained(
      {Auto, OneForwardOneBackward, Interleaved, SharedLoss}, options.schedule);
  int64_t most = mayInterleave ? std::clamp<int64_t>(model.numLayers / stages,
                                                     1, kMaxInterleave)
                               : 1;
  for (int64_t interleave : llvm::seq_inclusive(
           options.interleave.value_or(1), options.interleave.value_or(most))) {
    if (!model.isTraining) {
      visit(interleave, Interleaved);
    } else if (options.schedule == Auto && !options.interleave) {
      for (SchedulePolicy schedule :
           {OneForwardOneBackward, Interleaved, ZeroBubble, SharedLoss})
        if (interleave == 1 || schedule == Interleaved ||
            schedule == SharedLoss)
          visit(interleave, schedule);
    } else {
      visit(interleave, resolvePolicy(options.schedule, interleave));
    }
  }
}

static SmallVector<int64_t> getStageCounts(const LayoutSpace &space,
                                           int64_t numLayers) {
  if (!space.choosesMesh)
    return {space.options.stageAxis
                ? space.mesh.find(space.options.stageAxis).getSize()
                : 1};
  if (space.options.stages)
    return {*space.options.stages};
  return llvm::filter_to_vector(
      getDivisors(space.mesh.getNumDevices()), [&](int64_t stages) {
        return stages == 1 ||
               stages <= numLayers / space.options.interleave.value_or(1);
      });
}

/// Of the layouts that differ only in how they save memory, adds those that no
/// other beats in both time and memory.
static void addFrontier(std::vector<Layout> some, std::vector<Layout> &all) {
  llvm::stable_sort(some, [](const Layout &a, const Layout &b) {
    return a.seconds < b.seconds;
  });
  double least = INFINITY;
  for (const Layout &layout : some)
    if (layout.bytes < std::exchange(least, std::min(least, layout.bytes)))
      all.push_back(layout);
}

/// Adds `layout` to `all` with each way of placing its weights.
static void addEstimates(const LayoutSpace &space, const ModelProfile &profile,
                         double criticalWork, Layout layout,
                         std::vector<Layout> &all) {
  for (int64_t experts : getDivisors(
           std::gcd(layout.data, std::max<int64_t>(profile.numExperts, 1)))) {
    for (bool shardsWeights : {false, true}) {
      std::tie(layout.experts, layout.shardsWeights) =
          std::pair(experts, shardsWeights);
      Estimator estimator(space, profile, layout);
      layout.seconds = estimator.getSeconds(criticalWork);
      layout.bytes = estimator.getBytes();
      all.push_back(layout);
    }
  }
}

std::vector<Layout> spmd::rankLayouts(const LayoutSpace &space,
                                      ArrayRef<ModelProfile> profiles) {
  const PlannerOptions &options = space.options;
  const ModelProfile &model = profiles.front();
  SmallVector<int64_t> counts =
      options.microbatches ? SmallVector<int64_t>{*options.microbatches}
                           : getDivisors(space.batch);
  std::vector<Layout> all;
  for (int64_t stages : getStageCounts(space, model.numLayers)) {
    int64_t rest = space.mesh.getNumDevices() / stages;
    for (int64_t tensor : getDivisors(rest)) {
      if (tensor > 2 * space.cluster.getNodeSize())
        break;
      if (model.featureDivisor % tensor != 0 && space.choosesMesh)
        continue;
      std::vector<Layout> some;
      forEachSchedule(
          options, model, stages,
          [&](int64_t interleave, SchedulePolicy schedule) {
            double criticalWork =
                LayerSplit(model.numLayers, stages, interleave, model.ends,
                           schedule == SchedulePolicy::SharedLoss)
                    .criticalWork;
            for (int64_t count : counts) {
              if (count > counts.front() && stages > 1 &&
                  count > kMaxSearchedPasses / (stages * interleave))
                break;
              int64_t data = std::gcd(rest / tensor, space.batch / count);
              if (model.tokensPerExample % (rest / tensor / data) != 0 &&
                  space.choosesMesh && !options.asksForStages())
                continue;
              for (auto [number, profile] : llvm::enumerate(profiles))
                addEstimates(space, profile, criticalWork,
                             {stages, data, rest / tensor / data, tensor, count,
                              interleave, schedule, number},
                             some);
            }
          });
      addFrontier(std::move(some), all);
    }
  }
  llvm::stable_sort(all, [](const Layout &a, const Layout &b) {
    return a.seconds < b.seconds;
  });
  return all;
}
