//===- Pipeline.cpp - Pipeline schedules as values ------------------------===//

#include "Spmd/Dialect/Pipeline.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::spmd;

/// For each `Action::Kind`.
static constexpr StringLiteral kLetters = ".FBW";
/// For each `SchedulePolicy`, what reports and options call it.
static constexpr std::pair<StringLiteral, StringLiteral> kPolicies[] = {
    {"", "auto"},
    {"1F1B", "1f1b"},
    {"interleaved 1F1B", "interleaved"},
    {"zero bubble", "zero-bubble"},
    {"GPipe", "gpipe"},
    {"interleaved 1F1B with a shared loss", "shared-loss"}};

std::string Action::str() const {
  std::string word(1, kLetters[kind]);
  if (kind != Idle)
    word += std::to_string(microbatch) +
            (chunk == 0 ? "" : ":" + std::to_string(chunk));
  return word;
}

static std::optional<Action> parseAction(StringRef word) {
  Action action;
  if (word == ".")
    return action;
  size_t kind = kLetters.find(word.front(), /*From=*/1);
  auto [microbatch, chunk] = word.drop_front().split(':');
  if (kind == StringRef::npos ||
      microbatch.getAsInteger(10, action.microbatch) ||
      (word.contains(':') && chunk.getAsInteger(10, action.chunk)) ||
      action.microbatch < 0 || action.chunk < 0)
    return std::nullopt;
  action.kind = Action::Kind(kind);
  return action;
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

FailureOr<PipelineSchedule> PipelineSchedule::read(PipelineAttr attr,
                                                   EmitErrorFn emitError) {
  if (attr.getVersion() != kPipelineVersion)
    return emitError() << "the schedule has format " << attr.getVersion()
                       << ", but this release reads format "
                       << kPipelineVersion;
  PipelineSchedule schedule;
  schedule.name = attr.getName().str();
  schedule.layers = SmallVector<int64_t>(attr.getLayers().asArrayRef());
  size_t numStages = attr.getActions().size(),
         numChunks = schedule.layers.size();
  if (numStages < 2 || numChunks == 0 || numChunks % numStages != 0 ||
      !llvm::all_of(
          schedule.layers,
          [](int64_t count) { return count >= 0 && count <= INT16_MAX; }))
    return emitError() << "expected two stages or more, and for each the same "
                          "number of chunks, of 0 to "
                       << INT16_MAX << " layers";

  for (auto [stage, entry] : llvm::enumerate(attr.getActions())) {
    SmallVector<StringRef> words;
    if (auto text = dyn_cast<StringAttr>(entry))
      llvm::SplitString(text, words);
    std::vector<Action> &row = schedule.actions.emplace_back();
    for (StringRef word : words) {
      std::optional<Action> action = parseAction(word);
      if (!action || size_t(action->chunk) >= numChunks / numStages)
        return emitError() << "stage " << stage << " has the action '" << word
                           << "'; expected one like F0, B0, W0 or '.', on a "
                              "chunk that there is";
      row.push_back(*action);
      schedule.kinds |= 1 << action->kind;
      schedule.numMicrobatches =
          std::max(schedule.numMicrobatches, action->microbatch + int64_t(1));
    }
    if (row.empty() || row.size() != schedule.actions.front().size())
      return emitError() << "expected stage " << stage
                         << " to have a string with an action for each tick";
  }
  if (schedule.numMicrobatches > kMaxPipelinePasses / int64_t(numChunks))
    return emitError()
           << "the schedule's chunks times its micro-batches pass the limit of "
           << kMaxPipelinePasses;
  if (failed(schedule.verifyOrder(emitError)))
    return failure();
  if (DenseI64ArrayAttr losses = attr.getLosses()) {
    schedule.lossStages = SmallVector<int64_t>(losses.asArrayRef());
    if (failed(schedule.routeLosses(emitError)))
      return failure();
  }
  schedule.allocateRings();
  return schedule;
}

LogicalResult PipelineSchedule::verifyOrder(EmitErrorFn emitError) const {
  int64_t numChunks = layers.size(), numKinds = has(Action::Weights)    ? 3
                                                : has(Action::Backward) ? 2
                                                                        : 1;
  std::vector<int64_t> ticks(numKinds * numChunks * numMicrobatches, -1);
  auto getEntry = [&](int64_t kind, int64_t chunk,
                      int64_t microbatch) -> int64_t & {
    return ticks[((kind - Action::Forward) * numChunks + chunk) *
                     numMicrobatches +
                 microbatch];
  };
  auto fail = [&](int64_t stage, const Action &action) {
    return emitError() << action.str() << " on stage " << stage << " ";
  };
  for (auto [stage, row] : llvm::enumerate(actions))
    for (auto [tick, action] : llvm::enumerate(row))
      if (action.kind != Action::Idle &&
          std::exchange(
              getEntry(action.kind, getChunk(stage, action), action.microbatch),
              tick) >= 0)
        return fail(stage, action) << "runs twice";
  if (size_t i = llvm::find(ticks, -1) - ticks.begin(); i != ticks.size()) {
    int64_t chunk = i / numMicrobatches % numChunks;
    return fail(
               chunk % getNumStages(),
               {Action::Kind(Action::Forward + i / numMicrobatches / numChunks),
                int32_t(i % numMicrobatches), int32_t(chunk / getNumStages())})
           << "never runs";
  }

  for (auto [stage, row] : llvm::enumerate(actions)) {
    for (auto [tick, action] : llvm::enumerate(row)) {
      int64_t chunk = getChunk(stage, action), now = tick;
      if (action.kind > Action::Forward &&
          getEntry(action.kind - 1, chunk, action.microbatch) > now)
        return fail(stage, action)
               << "runs before the pass whose values it reads";
      int64_t source = chunk + (action.kind == Action::Forward ? -1 : 1);
      if (action.kind == Action::Idle || action.kind == Action::Weights ||
          source < 0 || source == numChunks)
        continue;
      if (int64_t made = getEntry(action.kind, source, action.microbatch);
          made != now - kHop)
        return fail(stage, action)
               << "is in tick " << now << ", but its input is made in tick "
               << made << ", so "
               << (made > now - kHop ? "the stages would deadlock"
                                     : "it would be overwritten")
               << "; expected tick " << made + kHop;
    }
  }
  return success();
}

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

PipelineSchedule PipelineSchedule::of(Operation *op) {
  return *read(getPipelineAttr(op), [&] { return op->emitError(); });
}

PipelineAttr PipelineSchedule::getAttr(StringAttr axis) const {
  Builder b(axis.getContext());
  auto rows =
      llvm::map_to_vector(actions, [&](ArrayRef<Action> row) -> Attribute {
        return b.getStringAttr(
            llvm::join(llvm::map_range(row, std::mem_fn(&Action::str)), " "));
      });
  return PipelineAttr::get(
      b.getContext(), kPipelineVersion, b.getStringAttr(name), axis,
      b.getDenseI64ArrayAttr(layers), b.getArrayAttr(rows),
      sharesLoss() ? b.getDenseI64ArrayAttr(lossStages) : nullptr);
}

std::string PipelineSchedule::spellOptions() const {
  std::string options = "interleave=" + std::to_string(getInterleave());
  for (auto [title, option] : kPolicies)
    if (title == name)
      options += " schedule=" + option.str();
  return options;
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

PipelineAttr spmd::getPipelineAttr(Operation *op) {
  if (!isa<FunctionOpInterface>(op))
    op = op->getParentOfType<FunctionOpInterface>();
  return op ? op->getAttrOfType<PipelineAttr>(kPipelineAttr) : nullptr;
}

Axes spmd::getStageAxes(Operation *op, const Mesh &mesh) {
  PipelineAttr attr = getPipelineAttr(op);
  return attr ? mesh.find(attr.getAxis()) : Axes();
}
