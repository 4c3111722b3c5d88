//===- Comparison.cpp - Compare layouts, and sweep the cluster ------------===//

#include "Spmd/Report/Comparison.h"
#include "Schemes.h"
#include "Spmd/Support/Units.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr int64_t kMostDevices = 4096;
/// A sweep searches at each of its points, so each search is short.
static constexpr unsigned kLayoutsPerPoint = 2;
/// A sweep takes the bandwidth this many times up, and as many down.
static constexpr double kBandwidthRange = 16;
/// Within this share of the time, the scheme that is listed first is preferred.
static constexpr double kTie = 0.001;

StringRef spmd::getName(Scheme scheme) {
  static constexpr StringLiteral names[] = {
      "data-parallel", "row", "column", "2D", "own", "hybrid"};
  return names[int(scheme)];
}

static bool isBetter(const Figures &a, const Figures &b) {
  if (a.fits != b.fits)
    return a.fits;
  return a.fits ? a.stepSeconds < (1 - kTie) * b.stepSeconds
                : a.peakBytes < b.peakBytes;
}

Comparison spmd::compare(func::FuncOp whole, const Figures &own,
                         const Conditions &conditions) {
  BareProgram bare(whole);
  Comparison comparison{.weight = bare.findLargestWeight()};
  std::vector<Entrant> &entrants = comparison.entrants;
  for (Scheme scheme : kFixedSchemes)
    entrants.push_back(bare.compile(scheme, own.devices, conditions));
  entrants.push_back(
      Trial(whole).hasAnnotations()
          ? Entrant{Scheme::Own, own}
          : Entrant{Scheme::Own, std::nullopt, "nothing is annotated"});
  entrants.push_back(bare.compile(Scheme::Hybrid, own.devices, conditions));

  comparison.layouts = own.layouts.empty() && entrants.back().figures
                           ? entrants.back().figures->layouts
                           : own.layouts;

  const Entrant *best = nullptr;
  for (const Entrant &entrant : entrants)
    if (entrant.figures &&
        (!best || isBetter(*entrant.figures, *best->figures)))
      best = &entrant;
  if (best)
    comparison.recommended = best->scheme;
  return comparison;
}

/// The parts of its step, and what a sentence calls each.
static std::array<std::pair<double, StringRef>, 4> getParts(LayoutAttr layout) {
  return {
      {{layout.getCompute().getValueAsDouble(), "compute"},
       {layout.getRecomputation().getValueAsDouble(), "recomputation"},
       {layout.getCommunication().getValueAsDouble(), "exposed communication"},
       {layout.getBubble().getValueAsDouble(), "bubble"}}};
}

double spmd::getStepSeconds(LayoutAttr layout) {
  return llvm::sum_of(llvm::make_first_range(getParts(layout)));
}

std::string spmd::explainLoss(LayoutAttr layout, LayoutAttr best,
                              int64_t budget) {
  if (layout.getPeakBytes() > budget)
    return "it is " + formatBytes(layout.getPeakBytes() - budget) +
           " over the budget";
  std::pair<double, StringRef> worst{0, ""};
  for (auto [own, other] : llvm::zip(getParts(layout), getParts(best)))
    worst = std::max(worst, {own.first - other.first, own.second});
  if (getStepSeconds(layout) <= getStepSeconds(best))
    return "it is no faster";
  return ("its " + worst.second + " takes " + formatSeconds(worst.first) +
          " longer")
      .str();
}

/// The planner's own layout for `devices`, if it fits.
static std::optional<Figures> planForSweep(const BareProgram &bare,
                                           func::FuncOp whole, int64_t devices,
                                           Conditions conditions) {
  double argumentBytes = 0;
  for (Type type : whole.getArgumentTypes())
    argumentBytes += getNumBytes(type);
  if (argumentBytes / devices > conditions.memoryBudget)
    return std::nullopt;
  conditions.maxLayouts = kLayoutsPerPoint;
  std::optional<Figures> figures =
      bare.compile(Scheme::Hybrid, devices, conditions).figures;
  return figures && figures->fits ? figures : std::nullopt;
}

const Sweep::Point *Sweep::findFewest() const {
  auto first = llvm::find_if(
      points, [](const Point &point) { return point.planned.has_value(); });
  return first == points.end() ? nullptr : &*first;
}

Sweep spmd::sweep(func::FuncOp whole, SweepKind kind, int64_t devices,
                  const Conditions &conditions) {
  BareProgram bare(whole);
  Sweep result{kind};
  auto addPoint = [&](double value, int64_t count, const Conditions &there) {
    Sweep::Point &point = result.points.emplace_back(Sweep::Point{value});
    for (Scheme scheme : kFixedSchemes)
      point.entrants.push_back(bare.compile(scheme, count, there));
  };
  if (kind == SweepKind::Devices) {
    for (int64_t count = 2; count <= kMostDevices; count *= 2) {
      addPoint(count, count, conditions);
      result.points.back().planned =
          planForSweep(bare, whole, count, conditions);
    }
    return result;
  }
  for (double factor = kBandwidthRange; factor >= 1 / kBandwidthRange;
       factor /= 2) {
    Conditions scaled = conditions;
    scaled.cluster = conditions.cluster.scaleBandwidth(factor);
    addPoint(scaled.cluster.getBandwidth(), devices, scaled);
  }
  return result;
}

std::optional<double> Sweep::findOvertaking() const {
  std::optional<double> found;
  for (const Point &point : llvm::reverse(points)) {
    auto getSeconds = [&](Scheme scheme) {
      const std::optional<Figures> &figures =
          point.entrants[int(scheme)].figures;
      return figures ? figures->stepSeconds : INFINITY;
    };
    if (getSeconds(Scheme::Grid) >=
        std::min(getSeconds(Scheme::Row), getSeconds(Scheme::Column)))
      break;
    found = point.value;
  }
  return found;
}

std::optional<double> Sweep::findUnhealthy(Scheme scheme) const {
  for (const Point &point : points)
    if (const std::optional<Figures> &figures =
            point.entrants[int(scheme)].figures;
        figures && figures->ratio < kHealthyRatio)
      return point.value;
  return std::nullopt;
}
