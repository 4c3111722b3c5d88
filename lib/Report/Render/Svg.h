//===- Svg.h - Write an inline picture --------------------------*- C++ -*-===//

#ifndef SPMD_LIB_REPORT_RENDER_SVG_H
#define SPMD_LIB_REPORT_RENDER_SVG_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::spmd {

/// Writes `text` so that it is only ever text, in an element or an attribute.
void printEscaped(raw_ostream &os, StringRef text);

struct Point {
  double x, y;
};

struct Box {
  double x, y, width, height;

  double getRight() const { return x + width; }
  double getBottom() const { return y + height; }
  Point getCenter() const { return {x + width / 2, y + height / 2}; }
  Box inset(double by) const {
    return {x + by, y + by, width - 2 * by, height - 2 * by};
  }
};

constexpr StringLiteral kInk = "#1f2933", kFaintInk = "#616e7c",
                        kRule = "#d9dee3", kAlarm = "#c0262d";

struct TextStyle {
  enum Anchor { Start, Middle, End } anchor = Start;
  StringRef colour = kInk;
  bool isBold = false;
  /// Longer text loses its middle, and is whole in a tooltip.
  size_t maxLength = 120;
};

/// An `svg` element, which ends when this does. It is styled by attributes
/// alone, so that it looks the same when it is cut out of the page.
class Svg {
public:
  Svg(raw_ostream &os, StringRef id, StringRef label, double width,
      double height);
  Svg(const Svg &) = delete;
  ~Svg() { os << "</svg>\n"; }

  void fill(Box box, StringRef colour, StringRef tooltip = "");
  void frame(Box box, StringRef colour, double width = 1);
  void line(ArrayRef<Point> points, StringRef colour, double width = 1,
            bool isDashed = false);
  void area(ArrayRef<Point> points, StringRef colour);
  void dot(Point center, StringRef colour, bool isHollow, StringRef tooltip);
  /// `at` is on the baseline.
  void text(Point at, StringRef text, TextStyle style = {});
  /// Swatches and their labels, in a row.
  void legend(Point at, ArrayRef<std::pair<StringRef, StringRef>> entries);

private:
  void startBox(Box box);
  void printPoints(ArrayRef<Point> points);
  /// Ends the start tag of `element`, and then the element.
  void finish(StringRef element, StringRef tooltip);

  raw_ostream &os;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_RENDER_SVG_H
