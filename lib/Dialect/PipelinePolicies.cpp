//===- PipelinePolicies.cpp - The schedules that have names ---------------===//

#include "Spmd/Dialect/Pipeline.h"

using namespace mlir;
using namespace mlir::spmd;

/// For each `SchedulePolicy`, what reports and options call it.
static constexpr std::pair<StringLiteral, StringLiteral> kPolicies[] = {
    {"", "auto"},
    {"1F1B", "1f1b"},
    {"interleaved 1F1B", "interleaved"},
    {"zero bubble", "zero-bubble"},
    {"GPipe", "gpipe"},
    {"interleaved 1F1B with a shared loss", "shared-loss"}};

StringRef spmd::spellPolicy(SchedulePolicy policy) {
  return kPolicies[int(policy)].second;
}

SchedulePolicy spmd::resolvePolicy(SchedulePolicy asked, int64_t interleave) {
  using enum SchedulePolicy;
  if (interleave > 1 && asked != SharedLoss)
    return Interleaved;
  return asked == Auto ? OneForwardOneBackward : asked;
}

/// The tick of `action` on stage s of p, which has v chunks, with m
/// micro-batches.
static int64_t getTick(SchedulePolicy policy, Action action, int64_t s,
                       int64_t p, int64_t v, int64_t m) {
  constexpr int64_t kHop = PipelineSchedule::kHop;
  int64_t k = action.microbatch;
  bool isForward = action.kind == Action::Forward;
  if (policy == SchedulePolicy::GPipe)
    return kHop * (isForward ? s + k : m + 2 * (p - 1) - s + k);
  if (policy == SchedulePolicy::SharedLoss) {
    // The backward passes of a group wait for its losses. The first output of
    // the group has gone farthest, so its gradient is the last to return.
    if (!isForward)
      action.microbatch += p - 1 - 2 * (k % p);
    return getTick(SchedulePolicy::Interleaved, action, s, p, v, m) +
           (isForward ? 0 : kHop * p);
  }
  if (policy == SchedulePolicy::Interleaved) {
    // Groups of p micro-batches go through one chunk after another. Forward
    // passes take the even ticks and backward passes the odd ones, so each
    // hides the other's sends.
    int64_t turn = k / p * p * v + k % p +
                   p * (isForward ? action.chunk : v - 1 - action.chunk);
    return isForward ? kHop * (s + turn)
                     : kHop * (v * p + p - 2 - s + turn) + 1;
  }
  auto getBackwardTick = [&](int64_t microbatch) {
    return kHop * (2 * p - 1 - s + 2 * microbatch);
  };
  if (action.kind != Action::Weights)
    return isForward ? kHop * (s + 2 * k) : getBackwardTick(k);
  // Stage s is s micro-batches behind with its weights, and catches up where it
  // would otherwise wait for the stages before it to end.
  return k + s < m
             ? getBackwardTick(k + s) + 1
             : getBackwardTick(m - 1) + 2 + k - std::max<int64_t>(m - s, 0);
}

PipelineSchedule::PipelineSchedule(SchedulePolicy policy, int64_t numStages,
                                   int64_t numMicrobatches,
                                   ArrayRef<int64_t> layers, bool hasBackward)
    : layers(layers), actions(numStages), numMicrobatches(numMicrobatches) {
  name = hasBackward ? kPolicies[int(policy)].first : "forward only";
  SmallVector<Action::Kind> passes{Action::Forward};
  if (!hasBackward)
    policy = SchedulePolicy::Interleaved;
  else
    passes.push_back(Action::Backward);
  if (policy == SchedulePolicy::ZeroBubble)
    passes.push_back(Action::Weights);

  size_t numTicks = 0;
  for (auto [stage, row] : llvm::enumerate(actions))
    for (Action::Kind kind : passes)
      for (int32_t microbatch : llvm::seq(numMicrobatches))
        for (int32_t chunk : llvm::seq(getInterleave())) {
          Action action{kind, microbatch, chunk};
          size_t tick = getTick(policy, action, stage, numStages,
                                getInterleave(), numMicrobatches);
          row.resize(numTicks = std::max(numTicks, tick + 1));
          row[tick] = action;
          kinds |= 1 << kind;
        }
  for (std::vector<Action> &row : actions)
    row.resize(numTicks);
  allocateRings();
  if (policy != SchedulePolicy::SharedLoss)
    return;
  // Each output goes one stage less far than the one before it, so those of a
  // group arrive together.
  for (int64_t microbatch : llvm::seq(numMicrobatches))
    lossStages.push_back(
        llvm::mod(numStages - 2 - microbatch % numStages, numStages));
  (void)routeLosses([]() -> InFlightDiagnostic {
    llvm_unreachable("the passes leave every other tick to the loss");
  });
}

std::string PipelineSchedule::spellOptions() const {
  std::string options = "interleave=" + std::to_string(getInterleave());
  for (auto [title, option] : kPolicies)
    if (title == name)
      options += " schedule=" + option.str();
  return options;
}
