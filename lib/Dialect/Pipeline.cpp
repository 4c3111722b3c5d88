//===- Pipeline.cpp - What a stage does in each tick ----------------------===//

#include "Spmd/Dialect/Pipeline.h"

using namespace mlir;
using namespace mlir::spmd;

PipelineSchedule::Ring PipelineSchedule::allocate(int64_t stage,
                                                  Action::Kind from,
                                                  Action::Kind to,
                                                  int64_t firstChunk) const {
  Ring ring{0, std::vector<int32_t>(numMicrobatches * getInterleave())};
  SmallVector<int32_t> unused;
  for (const Action &action : actions[stage]) {
    if (action.kind == Action::Idle || action.chunk < firstChunk)
      continue;
    int32_t &slot = ring.slots[getPass(action)];
    if (action.kind == from)
      slot = unused.empty() ? ring.numSlots++ : unused.pop_back_val();
    if (action.kind == to)
      unused.push_back(slot);
  }
  return ring;
}

void PipelineSchedule::allocateRings() {
  Action::Kind loss =
      has(Action::Backward) ? Action::Backward : Action::Forward;
  Action::Kind last = has(Action::Weights) ? Action::Weights : loss;
  for (int64_t stage : llvm::seq(getNumStages())) {
    activations.push_back(allocate(stage, Action::Forward, last));
    cotangents.push_back(allocate(stage, Action::Backward, last));
  }
  outputs =
      allocate(getNumStages() - 1, Action::Forward, loss, getInterleave() - 1);

  SmallVector<int64_t> rows(getNumStages());
  int64_t first = 0;
  for (auto [chunk, count] : llvm::enumerate(layers)) {
    int64_t &row = rows[chunk % rows.size()];
    firstLayers.push_back(std::exchange(first, first + count));
    weightRows.push_back(std::exchange(row, row + count));
  }
}

SmallVector<int64_t> PipelineSchedule::getLayers(int64_t stage) const {
  SmallVector<int64_t> own;
  for (size_t chunk = stage; chunk < layers.size(); chunk += getNumStages())
    llvm::append_range(
        own, llvm::seq(firstLayers[chunk], firstLayers[chunk] + layers[chunk]));
  return own;
}

int64_t PipelineSchedule::getLargestChunk(int64_t stage) const {
  int64_t largest = 0;
  for (size_t chunk = stage; chunk < layers.size(); chunk += getNumStages())
    largest = std::max(largest, layers[chunk]);
  return largest;
}

int64_t PipelineSchedule::lookUp(ActionField field, int64_t stage,
                                 int64_t tick) const {
  const Action &action = actions[stage][tick];
  int64_t chunk = getChunk(stage, action), pass = getPass(action);
  bool isForward = action.kind == Action::Forward,
       isBackward = action.kind == Action::Backward;
  switch (field) {
  case ActionField::Embeds:
    return isForward && chunk == 0;
  case ActionField::ForwardLayers:
    return isForward ? layers[chunk] : 0;
  case ActionField::EndsForward:
    return !sharesLoss() && endsModel(Action::Forward, stage, tick);
  case ActionField::HoldsOutput:
    return sharesLoss() && tick > 0 &&
           endsModel(Action::Forward, stage, tick - 1);
  case ActionField::ComputesLoss:
    return findLoss(stage, tick) >= 0;
  case ActionField::HoldsGradient:
    return sharesLoss() && endsModel(Action::Backward, stage, tick);
  case ActionField::BackwardLayers:
    return isBackward ? layers[chunk] : 0;
  case ActionField::EndsBackward:
    return isBackward && chunk == 0;
  case ActionField::WeightLayers:
    return action.kind == Action::Weights ? layers[chunk] : 0;
  case ActionField::Microbatch:
    return action.microbatch;
  case ActionField::LossMicrobatch:
    return std::max<int64_t>(findLoss(stage, tick), 0);
  case ActionField::FirstLayer:
    return firstLayers[chunk];
  case ActionField::WeightRow:
    return weightRows[chunk];
  case ActionField::ActivationRow:
    return activations[stage].slots[pass] * getLargestChunk(stage);
  case ActionField::CotangentRow:
    return cotangents[stage].slots[pass] * getLargestChunk(stage);
  case ActionField::OutputRow:
    return stage + 1 == getNumStages() ? outputs.slots[pass] : 0;
  }
  llvm_unreachable("every field has a case");
}

std::vector<int32_t> PipelineSchedule::tabulate(ActionField field) const {
  std::vector<int32_t> table;
  for (int64_t stage : llvm::seq(getNumStages()))
    for (int64_t tick : llvm::seq(getNumTicks()))
      table.push_back(lookUp(field, stage, tick));
  return table;
}

int64_t PipelineSchedule::getTotal(ActionField field, int64_t stage) const {
  return llvm::sum_of(
      llvm::map_range(llvm::seq(getNumTicks()), [&](int64_t tick) {
        return lookUp(field, stage, tick);
      }));
}

int64_t PipelineSchedule::getNumRows(ActionField field, int64_t stage) const {
  if (field == ActionField::WeightRow)
    return std::ssize(getLayers(stage));
  if (field == ActionField::OutputRow)
    return stage + 1 == getNumStages() ? outputs.numSlots : 0;
  return (field == ActionField::ActivationRow ? activations : cotangents)[stage]
             .numSlots *
         getLargestChunk(stage);
}

int64_t PipelineSchedule::getNumRows(ActionField field) const {
  int64_t most = 0;
  for (int64_t stage : llvm::seq(getNumStages()))
    most = std::max(most, getNumRows(field, stage));
  return most;
}

int64_t PipelineSchedule::getReceiver(Phase direction, int64_t stage) const {
  return (stage + (direction == Phase::Forward ? 1 : getNumStages() - 1)) %
         getNumStages();
}

int64_t PipelineSchedule::getSender(Phase direction, int64_t stage) const {
  return getReceiver(
      direction == Phase::Forward ? Phase::Backward : Phase::Forward, stage);
}

bool PipelineSchedule::sends(Phase direction, int64_t stage,
                             int64_t tick) const {
  if (tick == 0)
    return false;
  if (sharesLoss() && errands[stage][tick - 1].passesOn[int(direction)])
    return true;
  const Action &before = actions[stage][tick - 1];
  int64_t chunk = getChunk(stage, before);
  return direction == Phase::Forward
             ? before.kind == Action::Forward && chunk + 1 < std::ssize(layers)
             : before.kind == Action::Backward && chunk > 0;
}

int64_t PipelineSchedule::countSends(Phase direction, int64_t stage) const {
  return llvm::count_if(llvm::seq(getNumTicks()), [&](int64_t tick) {
    return sends(direction, stage, tick);
  });
}
