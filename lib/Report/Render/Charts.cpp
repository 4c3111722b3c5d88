//===- Charts.cpp - Draw the comparison and the sweeps --------------------===//

#include "Pictures.h"
#include "Spmd/Support/Units.h"
#include "Tables.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr StringLiteral kChosenColour = "#1b7f4b";
/// For each of `kFixedSchemes`.
static constexpr StringLiteral kSchemeColours[] = {"#616e7c", "#2f7ed8",
                                                   "#e8762c", "#1b7f4b"};

/// Stacks the parts of the step in `box`, whose height stands for `longest`.
static void drawCostBar(Svg &svg, Box box, const Figures &figures,
                        double longest) {
  double top = box.getBottom();
  auto add = [&](StringRef what, double seconds, StringRef colour) {
    double height = seconds / longest * box.height;
    top -= height;
    svg.fill({box.x, top, box.width, height}, colour,
             what.str() + ": " + formatSeconds(seconds));
  };
  add("compute", figures.computeSeconds, kComputeColour);
  add("forward communication", figures.byPhase.forward.traffic.getSeconds(),
      kForwardColour);
  add("backward communication", figures.byPhase.backward.traffic.getSeconds(),
      kBackwardColour);
  svg.text({box.getCenter().x, top - 5}, formatSeconds(figures.stepSeconds),
           {TextStyle::Middle, kInk, true});
}

void spmd::drawLayouts(raw_ostream &os, const Comparison &comparison) {
  auto entrants = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_filter_range(comparison.entrants, [](const Entrant &entrant) {
        return entrant.figures.has_value();
      })));
  double longest = 1e-12;
  for (const Entrant *entrant : entrants)
    longest = std::max(longest, entrant->figures->stepSeconds);

  constexpr double kSide = 112, kBarHeight = 130;
  double barTop = comparison.weight ? 196 : 68, bottom = barTop + kBarHeight;
  Svg svg(os, "strategies", "The layouts side by side, with their costs",
          kPictureWidth, bottom + 108);
  double width = kPictureWidth / std::max<size_t>(entrants.size(), 1);
  std::string caption = "modelled time of a step";
  for (auto [i, entrant] : llvm::enumerate(entrants)) {
    const Figures &figures = *entrant->figures;
    double x = (i + 0.5) * width;
    auto write = [&](double y, StringRef text, StringRef colour = kFaintInk) {
      svg.text({x, y}, text, {TextStyle::Middle, colour, false, 26});
    };
    svg.text({x, 22}, getName(entrant->scheme),
             {TextStyle::Middle, kInk, true});
    write(38, figures.mesh);
    if (comparison.weight) {
      const Tiling &weight = figures.tilings[*comparison.weight];
      drawTiles(svg, {x - kSide / 2, 48, kSide, kSide}, weight);
      caption = "tiles: the weight \"" + weight.name +
                "\" by device; bars: modelled time";
    }
    drawCostBar(svg, {x - 32, barTop, 64, kBarHeight}, figures, longest);
    svg.line({{x - kSide / 2, bottom}, {x + kSide / 2, bottom}}, kInk);
    write(bottom + 17, "sends " + formatBytes(figures.getSentBytes()));
    write(bottom + 33,
          "holds " + formatBytes(figures.peakBytes) +
              (figures.fits ? "" : ": too much"),
          figures.fits ? kFaintInk : kAlarm);
    write(bottom + 49, "ratio " + formatRatio(figures.ratio));
    if (entrant->scheme != comparison.recommended || !figures.fits)
      continue;
    svg.text({x, bottom + 67}, "recommended",
             {TextStyle::Middle, kChosenColour, true});
    svg.frame({i * width + 4, 4, width - 8, bottom + 72}, kChosenColour, 1.5);
  }
  svg.legend({10, bottom + 98}, {{"compute", kComputeColour},
                                 {"forward communication", kForwardColour},
                                 {"backward communication", kBackwardColour}});
  svg.text({kPictureWidth - 10, bottom + 98}, caption,
           {TextStyle::End, kFaintInk, false, 72});
}

namespace {
/// One figure of each scheme over a sweep, on logarithmic axes.
class Panel {
public:
  using Getter = double (*)(const Figures &);
  using Formatter = std::string (*)(double);

  Panel(Svg &svg, Box box, const Sweep &sweep, Getter get, Formatter format);
  void draw(StringRef title);
  /// Draws a dashed line at `value`, which the axis is extended to show.
  void setThreshold(double value);

private:
  void include(double value);
  /// Absent where a logarithmic axis has no place for it.
  std::optional<double> getValue(const Entrant &entrant) const;
  double getX(size_t point) const {
    return box.x + box.width * point / (sweep.points.size() - 1);
  }
  double getY(double value) const {
    return box.getBottom() -
           box.height * (std::log10(value) - low) / (high - low);
  }
  void drawAxes();
  void drawScheme(Scheme scheme);

  Svg &svg;
  Box box;
  const Sweep &sweep;
  Getter get;
  Formatter format;
  /// The powers of ten at the ends of the axis.
  int low = INT_MAX, high = INT_MIN;
  std::optional<double> threshold;
};
} // namespace

Panel::Panel(Svg &svg, Box box, const Sweep &sweep, Getter get,
             Formatter format)
    : svg(svg), box(box), sweep(sweep), get(get), format(format) {
  for (const Sweep::Point &point : sweep.points)
    for (const Entrant &entrant : point.entrants)
      if (std::optional<double> value = getValue(entrant))
        include(*value);
  if (low > high)
    include(1);
}

void Panel::include(double value) {
  int power = std::floor(std::log10(value));
  low = std::min(low, power);
  high = std::max(high, power + 1);
}

void Panel::setThreshold(double value) {
  include(value);
  threshold = value;
}

std::optional<double> Panel::getValue(const Entrant &entrant) const {
  double value = entrant.figures ? get(*entrant.figures) : 0;
  return value > 0 && std::isfinite(value) ? std::optional(value)
                                           : std::nullopt;
}

void Panel::drawAxes() {
  for (int power = low; power <= high; power += 1 + (high - low) / 8) {
    double value = std::pow(10, power), y = getY(value);
    svg.line({{box.x, y}, {box.getRight(), y}}, kRule);
    svg.text({box.x - 5, y + 4}, format(value), {TextStyle::End, kFaintInk});
  }
  size_t labelled = sweep.kind == SweepKind::Devices ? 2 : 4;
  for (auto [i, point] : llvm::enumerate(sweep.points)) {
    double x = getX(i), y = box.getBottom();
    svg.line({{x, y}, {x, y + 4}}, kFaintInk);
    if ((sweep.points.size() - 1 - i) % labelled == 0)
      svg.text({x, y + 17}, formatPoint(sweep, point.value),
               {TextStyle::Middle, kFaintInk});
    if (point.value == sweep.findOvertaking())
      svg.line({{x, box.y}, {x, y}}, kChosenColour, 1, /*isDashed=*/true);
  }
  if (threshold)
    svg.line({{box.x, getY(*threshold)}, {box.getRight(), getY(*threshold)}},
             kAlarm, 1, /*isDashed=*/true);
}

void Panel::drawScheme(Scheme scheme) {
  StringRef colour = kSchemeColours[int(scheme)];
  SmallVector<Point> points;
  SmallVector<const Figures *> figures;
  for (auto [i, point] : llvm::enumerate(sweep.points)) {
    const Entrant &entrant = point.entrants[int(scheme)];
    if (std::optional<double> value = getValue(entrant)) {
      points.push_back({getX(i), getY(*value)});
      figures.push_back(&*entrant.figures);
    }
  }
  svg.line(points, colour, 1.5);
  for (auto [point, there] : llvm::zip(points, figures))
    svg.dot(point, colour, /*isHollow=*/!there->fits,
            llvm::formatv("{0} on {1}: {2}", getName(scheme), there->mesh,
                          format(get(*there)))
                .str());
}

void Panel::draw(StringRef title) {
  svg.text({box.getCenter().x, box.y - 14}, title,
           {TextStyle::Middle, kInk, true});
  drawAxes();
  for (Scheme scheme : kFixedSchemes)
    drawScheme(scheme);
}

void spmd::drawSweep(raw_ostream &os, const Sweep &sweep) {
  Svg svg(os,
          sweep.kind == SweepKind::Devices ? "device-sweep" : "bandwidth-sweep",
          getTitle(sweep), kPictureWidth, 300);
  auto getBox = [](int i) { return Box{66 + i * 330.0, 34, 240, 210}; };
  Panel(
      svg, getBox(0), sweep, [](const Figures &f) { return f.stepSeconds; },
      formatSeconds)
      .draw("modelled step");
  Panel(
      svg, getBox(1), sweep, [](const Figures &f) { return f.getSentBytes(); },
      formatBytes)
      .draw("sent by a device");
  Panel ratio(
      svg, getBox(2), sweep, [](const Figures &f) { return f.ratio; },
      formatRatio);
  ratio.setThreshold(kHealthyRatio);
  ratio.draw("compute to communication");

  SmallVector<std::pair<StringRef, StringRef>> entries;
  for (auto [scheme, colour] : llvm::zip(kFixedSchemes, kSchemeColours))
    entries.push_back({getName(scheme), colour});
  svg.legend({10, 290}, entries);
  svg.text({kPictureWidth - 10, 290},
           "hollow: does not fit; green dashes: 2D overtakes 1D; red dashes: a "
           "ratio of 3",
           {TextStyle::End, kFaintInk});
}
