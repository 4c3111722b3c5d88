//===- Timeline.cpp - Draw a step's work and memory over time -------------===//
//
// A large model has more spans than the picture has pixels, so time is cut into
// slots. That bounds the size of the page too.
//
//===----------------------------------------------------------------------===//

#include "Pictures.h"
#include "Spmd/Support/Units.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr double kLeft = 110, kPlotWidth = 860;
static constexpr size_t kSlots = 430;
/// With no more spans than this, each is drawn, and says what it is.
static constexpr size_t kMaxSpans = 600;

namespace {
/// Maps modelled time to the picture.
struct TimeAxis {
  explicit TimeAxis(const Simulation &simulation)
      : end(std::max(simulation.getStepSeconds(), 1e-12)) {}

  double getX(double time) const { return kLeft + time / end * kPlotWidth; }
  static double getSlotX(size_t slot) {
    return kLeft + slot * kPlotWidth / kSlots;
  }
  /// Calls `visit` with each slot that `span` reaches, and the share of the
  /// slot that it takes.
  void forEachSlot(const Span &span,
                   function_ref<void(size_t, double)> visit) const {
    double from = span.start / end * kSlots;
    double to = (span.start + span.seconds) / end * kSlots;
    for (size_t slot = std::min<size_t>(from, kSlots - 1);
         slot < kSlots && slot <= to; ++slot)
      visit(slot,
            std::min<double>(to, slot + 1) - std::max<double>(from, slot));
  }
  void draw(Svg &svg, double y) const {
    svg.line({{kLeft, y}, {getX(end), y}}, kInk);
    for (double share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
      double x = getX(share * end);
      svg.line({{x, y}, {x, y + 4}}, kInk);
      svg.text({x, y + 17}, formatSeconds(share * end),
               {TextStyle::Middle, kFaintInk});
    }
  }

  double end;
};
} // namespace

/// The outline of bars of these `heights`, one a slot, that stand on `bottom`.
static SmallVector<Point> getSkyline(ArrayRef<double> heights, double bottom) {
  SmallVector<Point> points{{kLeft, bottom}};
  for (auto [slot, height] : llvm::enumerate(heights))
    if (double y = bottom - height; y != points.back().y)
      points.append({{TimeAxis::getSlotX(slot), points.back().y},
                     {TimeAxis::getSlotX(slot), y}});
  double right = TimeAxis::getSlotX(kSlots);
  points.append({{right, points.back().y}, {right, bottom}});
  return points;
}

static std::string describeSpan(const Span &span, const Mesh &mesh) {
  std::string seconds = formatSeconds(span.seconds);
  if (!span.call)
    return "compute: " + seconds;
  const Call &call = span.call->call;
  return llvm::formatv("{0} of {1} over {2}: {3}", getName(call.kind),
                       formatBytes(call.bytes), mesh.spell(call.group),
                       seconds);
}

static void drawLane(Svg &svg, const Findings &findings, Box lane,
                     bool isCommunication) {
  ArrayRef<Span> spans = findings.simulation.timeline;
  TimeAxis axis(findings.simulation);
  svg.text({lane.x - 8, lane.getCenter().y + 4},
           isCommunication ? "communication" : "compute", {TextStyle::End});
  svg.fill(lane, "#f3f5f7");
  std::vector<double> all(kSlots), forward(kSlots);
  for (auto [span, moment] : llvm::zip(spans, findings.breakdown.moments)) {
    if (span.call.has_value() != isCommunication)
      continue;
    bool isForward = moment.phase == Phase::Forward;
    if (spans.size() > kMaxSpans) {
      axis.forEachSlot(span, [&](size_t slot, double share) {
        all[slot] += share * lane.height;
        forward[slot] += isForward * share * lane.height;
      });
      continue;
    }
    // A hairline keeps neighbours apart.
    double width = span.seconds / axis.end * kPlotWidth;
    svg.fill({axis.getX(span.start), lane.y, width - (width > 3), lane.height},
             isForward ? kForwardColour : kBackwardColour,
             describeSpan(span, findings.mesh));
  }
  if (spans.size() <= kMaxSpans)
    return;
  svg.area(getSkyline(all, lane.getBottom()), kBackwardColour);
  svg.area(getSkyline(forward, lane.getBottom()), kForwardColour);
}

void spmd::drawTimeline(raw_ostream &os, const Findings &findings) {
  Svg svg(os, "timeline", "The modelled timeline of a step", kPictureWidth,
          156);
  drawLane(svg, findings, {kLeft, 8, kPlotWidth, 42},
           /*isCommunication=*/false);
  drawLane(svg, findings, {kLeft, 56, kPlotWidth, 42},
           /*isCommunication=*/true);
  TimeAxis(findings.simulation).draw(svg, 104);
  svg.legend({kLeft, 146},
             {{"forward", kForwardColour}, {"backward", kBackwardColour}});
  if (findings.simulation.timeline.size() > kMaxSpans)
    svg.text({kLeft + kPlotWidth, 146},
             "the height is the share of the time that is busy",
             {TextStyle::End, kFaintInk});
}

void spmd::drawMemory(raw_ostream &os, const Findings &findings) {
  constexpr double kTop = 24, kBottom = 150;
  const Simulation &simulation = findings.simulation;
  // A budget far above the peak would flatten the curve.
  bool showsBudget = findings.memoryBudget / 2 <= simulation.peakBytes;
  double most = std::max<int64_t>(
      {simulation.peakBytes, showsBudget ? findings.memoryBudget : 0, 1});
  auto getHeight = [&](double bytes) {
    return bytes / most * (kBottom - kTop);
  };

  Svg svg(os, "memory", "The memory of a device over a step", kPictureWidth,
          176);
  for (double share : {0.5, 1.0}) {
    double y = kBottom - getHeight(share * most);
    svg.line({{kLeft, y}, {kLeft + kPlotWidth, y}}, kRule);
    svg.text({kLeft - 8, y + 4}, formatBytes(share * most),
             {TextStyle::End, kFaintInk});
  }
  TimeAxis axis(simulation);
  std::vector<double> heights(kSlots);
  for (auto [span, moment] :
       llvm::zip(simulation.timeline, findings.breakdown.moments))
    axis.forEachSlot(span, [&](size_t slot, double) {
      heights[slot] = std::max(heights[slot], getHeight(moment.liveBytes));
    });
  svg.area(getSkyline(heights, kBottom), kComputeColour);
  auto peak = llvm::max_element(heights);
  svg.dot({TimeAxis::getSlotX(peak - heights.begin()), kBottom - *peak}, kInk,
          /*isHollow=*/false, "the peak, at " + findings.breakdown.peakOp);
  if (showsBudget) {
    double y = kBottom - getHeight(findings.memoryBudget);
    svg.line({{kLeft, y}, {kLeft + kPlotWidth, y}}, kAlarm, 1,
             /*isDashed=*/true);
    svg.text({kLeft + 4, y - 5}, "budget", {TextStyle::Start, kAlarm});
  }
  axis.draw(svg, kBottom);
}
