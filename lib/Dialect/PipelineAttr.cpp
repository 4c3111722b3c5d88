//===- PipelineAttr.cpp - Read, check and write a schedule ----------------===//

#include "Spmd/Dialect/Pipeline.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::spmd;

/// For each `Action::Kind`.
static constexpr StringLiteral kLetters = ".FBW";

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

PipelineAttr spmd::getPipelineAttr(Operation *op) {
  if (!isa<FunctionOpInterface>(op))
    op = op->getParentOfType<FunctionOpInterface>();
  return op ? op->getAttrOfType<PipelineAttr>(kPipelineAttr) : nullptr;
}

Axes spmd::getStageAxes(Operation *op, const Mesh &mesh) {
  PipelineAttr attr = getPipelineAttr(op);
  return attr ? mesh.find(attr.getAxis()) : Axes();
}
