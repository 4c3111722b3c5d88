//===- Stages.cpp - What a report says of a pipeline ----------------------===//

#include "Stages.h"
#include "Pictures.h"
#include "Spmd/Support/Units.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::formatv;

/// For each `Action::Kind`.
static constexpr StringLiteral kColours[] = {"#f3f5f7", kForwardColour,
                                             kBackwardColour, "#1b7f4b"};
/// With no more passes than this, each is drawn, and says what it is.
static constexpr size_t kMaxDrawnPasses = 2000;

double spmd::getBubble(const Findings &findings) {
  const StageTimeline &timeline = findings.simulation.pipeline->timeline;
  double busy = timeline.stages[timeline.getBusiest()].busySeconds;
  return busy > 0 ? findings.simulation.bubbleSeconds / busy : 0;
}

std::string spmd::describeBubble(const Findings &findings) {
  return formatv("The pipeline's bubble takes {0}, which is {1}% of the work "
                 "of its busiest stage.",
                 formatSeconds(findings.simulation.bubbleSeconds),
                 formatNumber(100 * getBubble(findings)));
}

int64_t spmd::getStagePeak(const Findings &findings, int64_t stage) {
  return findings.simulation.peakBytes -
         findings.simulation.pipeline->unusedBytes[stage];
}

/// As "0-3, 8-11".
static std::string spellLayers(ArrayRef<int64_t> layers) {
  SmallVector<std::string> runs;
  for (size_t first = 0, end; first < layers.size(); first = end) {
    for (end = first + 1;
         end < layers.size() && layers[end] == layers[end - 1] + 1;)
      ++end;
    runs.push_back(
        std::to_string(layers[first]) +
        (end == first + 1 ? "" : "-" + std::to_string(layers[end - 1])));
  }
  return runs.empty() ? "none" : llvm::join(runs, ", ");
}

Table spmd::tabulateStages(const Findings &findings) {
  const auto &[schedule, timeline, unused] = *findings.simulation.pipeline;
  Table table{{{"stage", true},
               {"busy", true},
               {"idle", true},
               {"passes held", true},
               {"peak", true},
               {"layers"}}};
  for (auto [number, stage] : llvm::enumerate(timeline.stages))
    table.rows.push_back(
        {std::to_string(number), formatSeconds(stage.busySeconds),
         formatSeconds(std::max(timeline.seconds - stage.busySeconds, 0.0)),
         std::to_string(schedule.getNumInFlight(number)),
         formatBytes(getStagePeak(findings, number)),
         spellLayers(schedule.getLayers(number))});
  return table;
}

/// What `stage` does in the middle of each of `count` equal slots of the run.
static SmallVector<Action::Kind> sample(const StageTimeline &timeline,
                                        const StageTimeline::Stage &stage,
                                        size_t count) {
  return llvm::map_to_vector(llvm::seq(count), [&](size_t slot) {
    double time = (slot + 0.5) / count * timeline.seconds;
    auto next = llvm::partition_point(stage.intervals,
                                      [&](const StageTimeline::Interval &one) {
                                        return one.start + one.seconds <= time;
                                      });
    return next != stage.intervals.end() && next->start <= time
               ? next->action.kind
               : Action::Idle;
  });
}

Sentences spmd::sketchStages(const Findings &findings) {
  constexpr size_t kWidth = 90;
  const StageTimeline &timeline = findings.simulation.pipeline->timeline;
  Sentences lines;
  for (auto [number, stage] : llvm::enumerate(timeline.stages)) {
    std::string &line = lines.emplace_back(formatv("{0,5}  ", number));
    for (Action::Kind kind : sample(timeline, stage, kWidth))
      line += Action{kind}.str().front();
  }
  lines.push_back(formatv("Time runs to the right, for {0}. F is forward, B "
                          "backward, and W the gradients of weights.",
                          formatSeconds(timeline.seconds)));
  return lines;
}

void spmd::drawStages(raw_ostream &os, const Findings &findings) {
  constexpr double kLeft = 110, kWidth = 860, kMostHeight = 640;
  constexpr size_t kSlots = 215;
  const auto &[schedule, timeline, unused] = *findings.simulation.pipeline;
  double pitch = std::min(24.0, kMostHeight / timeline.stages.size()),
         bottom = 8 + pitch * timeline.stages.size();
  bool drawsEach =
      timeline.stages.size() * timeline.stages.front().intervals.size() <=
      kMaxDrawnPasses;
  Svg svg(os, "stages", "The modelled schedule of the pipeline", kPictureWidth,
          bottom + 30);
  for (auto [number, stage] : llvm::enumerate(timeline.stages)) {
    Box lane{kLeft, 8 + pitch * number, kWidth, 0.9 * pitch};
    if (pitch > 12)
      svg.text({kLeft - 8, lane.getCenter().y + 4},
               "stage " + std::to_string(number), {TextStyle::End});
    svg.fill(lane, kColours[Action::Idle]);
    if (drawsEach) {
      double scale = kWidth / std::max(timeline.seconds, 1e-12);
      for (const auto &[action, start, seconds] : stage.intervals)
        svg.fill({kLeft + start * scale, lane.y,
                  seconds * scale - (seconds * scale > 3), lane.height},
                 kColours[action.kind],
                 action.str() + ": " + formatSeconds(seconds));
      continue;
    }
    for (auto [slot, kind] : llvm::enumerate(sample(timeline, stage, kSlots)))
      if (kind != Action::Idle)
        svg.fill({kLeft + slot * kWidth / kSlots, lane.y, kWidth / kSlots,
                  lane.height},
                 kColours[kind]);
  }
  SmallVector<std::pair<StringRef, StringRef>> legend{
      {"forward", kForwardColour}, {"backward", kBackwardColour}};
  if (schedule.has(Action::Weights))
    legend.push_back({"gradients of weights", kColours[Action::Weights]});
  svg.legend({kLeft, bottom + 20}, legend);
  svg.text({kLeft + kWidth, bottom + 20}, formatSeconds(timeline.seconds),
           {TextStyle::End, kFaintInk});
}
