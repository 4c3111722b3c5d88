//===- Pipeline.h - Pipeline schedules as values ----------------*- C++ -*-===//
//
// A schedule is a table of stages by ticks. This is 1F1B for two stages:
//
//   stage 0   F0 .  .  .  F1 .  B0 .  .  .  B1
//   stage 1   .  .  F0 .  B0 .  F1 .  B1 .  .
//
// A tick orders the work and has no length of its own: a stage waits only for
// the neighbours that it exchanges with. An activation travels in the tick
// after it is made, so whatever its two ends do in that tick overlaps with it.
//
// With a large vocabulary the loss is as much work as a layer, and no split of
// the layers evens that out. The stages can share it instead: each takes one
// micro-batch of a group, and all compute their losses in the same tick.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_DIALECT_PIPELINE_H
#define SPMD_DIALECT_PIPELINE_H

#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Support/Policies.h"

namespace mlir::spmd {

constexpr int64_t kPipelineVersion = 1;
/// Of stages times chunks times micro-batches.
constexpr int64_t kMaxPipelinePasses = 1 << 20;

/// What `schedule=` calls it.
StringRef spellPolicy(SchedulePolicy policy);
/// The policy that `asked` comes to with `interleave` chunks for each stage.
SchedulePolicy resolvePolicy(SchedulePolicy asked, int64_t interleave);

/// What a stage does in one tick.
struct Action {
  enum Kind : char { Idle, Forward, Backward, Weights };
  Kind kind = Idle;
  int32_t microbatch = 0;
  /// Among those of its stage.
  int32_t chunk = 0;

  /// As "F3", or "F3:1" for a chunk after the first.
  std::string str() const;
};

class PipelineSchedule {
public:
  /// From the tick that makes an activation to the one that uses it.
  static constexpr int64_t kHop = 2;

  /// `layers` has the same number of chunks for each stage. Only `Interleaved`
  /// and `SharedLoss` take more than one.
  PipelineSchedule(SchedulePolicy policy, int64_t numStages,
                   int64_t numMicrobatches, ArrayRef<int64_t> layers,
                   bool hasBackward);
  /// Reads `attr`, and checks that every pass runs once, and finds its input
  /// there.
  static FailureOr<PipelineSchedule> read(PipelineAttr attr,
                                          EmitErrorFn emitError);
  /// That of the function that is or holds `op`, which has been verified.
  static PipelineSchedule of(Operation *op);
  PipelineAttr getAttr(StringAttr axis) const;

  StringRef getName() const { return name; }
  /// As "interleave=2 schedule=interleaved".
  std::string spellOptions() const;
  int64_t getNumStages() const { return actions.size(); }
  int64_t getNumTicks() const { return actions.front().size(); }
  int64_t getInterleave() const { return layers.size() / actions.size(); }
  int64_t getNumMicrobatches() const { return numMicrobatches; }
  bool has(Action::Kind kind) const { return kinds >> kind & 1; }
  bool sharesLoss() const { return !lossStages.empty(); }
  /// The stage that computes the loss of `microbatch`.
  int64_t getLossStage(int64_t microbatch) const {
    return sharesLoss() ? lossStages[microbatch] : getNumStages() - 1;
  }
  /// The layers of the model that `stage` has, in its own order.
  SmallVector<int64_t> getLayers(int64_t stage) const;

  const Action &getAction(int64_t stage, int64_t tick) const {
    return actions[stage][tick];
  }
  int64_t lookUp(ActionField field, int64_t stage, int64_t tick) const;
  /// The same for every tick of stage 0, then of stage 1, and so on.
  std::vector<int32_t> tabulate(ActionField field) const;
  /// The sum of a trip count over the ticks of `stage`.
  int64_t getTotal(ActionField field, int64_t stage) const;
  /// How many rows `stage` needs in the buffer that `field` points into.
  int64_t getNumRows(ActionField field, int64_t stage) const;
  /// The most that any stage does.
  int64_t getNumRows(ActionField field) const;
  /// The most chunks whose activations `stage` holds at a time.
  int64_t getNumInFlight(int64_t stage) const {
    return activations[stage].numSlots;
  }

  /// The stage to which `stage` sends in `direction`. The last and the first
  /// are neighbours.
  int64_t getReceiver(Phase direction, int64_t stage) const;
  int64_t getSender(Phase direction, int64_t stage) const;
  bool sends(Phase direction, int64_t stage, int64_t tick) const;
  int64_t countSends(Phase direction, int64_t stage) const;

private:
  /// Which slot of a stage's ring buffer each pass has.
  struct Ring {
    int64_t numSlots = 0;
    /// By `getPass`.
    std::vector<int32_t> slots;
  };

  /// What a stage does in one tick for a shared loss, beside its action.
  struct Errand {
    /// The micro-batch whose loss it computes, or -1.
    int32_t loss = -1;
    /// By `Phase`: whether it has an output or a gradient that is on its way,
    /// and whether that goes on to a neighbour.
    std::array<bool, 2> carries = {}, passesOn = {};
  };

  PipelineSchedule() = default;
  /// The number of a chunk in the model.
  int64_t getChunk(int64_t stage, const Action &action) const {
    return action.chunk * getNumStages() + stage;
  }
  int64_t getPass(const Action &action) const {
    return action.microbatch * getInterleave() + action.chunk;
  }
  int64_t getLargestChunk(int64_t stage) const;
  LogicalResult verifyOrder(EmitErrorFn emitError) const;
  /// Fills in `errands`. Fails if an output or a gradient finds its way taken,
  /// or is not back in time.
  LogicalResult routeLosses(EmitErrorFn emitError);
  /// Whether `stage` runs the pass of `kind` of the model's last chunk.
  bool endsModel(Action::Kind kind, int64_t stage, int64_t tick) const;
  /// The micro-batch whose loss `stage` computes, or -1.
  int64_t findLoss(int64_t stage, int64_t tick) const;
  /// Gives a slot to each pass of the chunks from `firstChunk` on, from its
  /// action of kind `from` to that of kind `to`.
  Ring allocate(int64_t stage, Action::Kind from, Action::Kind to,
                int64_t firstChunk = 0) const;
  void allocateRings();

  std::string name;
  SmallVector<int64_t> layers;
  /// By stage, and then by tick.
  std::vector<std::vector<Action>> actions;
  /// By micro-batch, and like `actions`. They are empty unless the stages share
  /// the loss.
  SmallVector<int64_t> lossStages;
  std::vector<std::vector<Errand>> errands;
  int64_t numMicrobatches = 0;
  /// A bit for each kind of action that there is.
  unsigned kinds = 0;
  /// For each chunk, the number of its first layer in the model and in its
  /// stage.
  SmallVector<int64_t> firstLayers, weightRows;
  std::vector<Ring> activations, cotangents;
  Ring outputs;
};

/// The schedule of the function that is or holds `op`, or null.
PipelineAttr getPipelineAttr(Operation *op);
/// The axis that holds the stages of that function. It is empty if there are
/// none.
Axes getStageAxes(Operation *op, const Mesh &mesh);

} // namespace mlir::spmd

#endif // SPMD_DIALECT_PIPELINE_H
