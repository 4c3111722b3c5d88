//===- Svg.cpp - Write an inline picture ----------------------------------===//

#include "Svg.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::formatv;

/// About that of a letter, in pixels.
static constexpr double kLetterWidth = 6.8;

void spmd::printEscaped(raw_ostream &os, StringRef text) {
  std::string clean =
      llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
  std::ranges::replace_if(clean, [](uint8_t c) { return c < ' '; }, '?');
  llvm::printHTMLEscaped(clean, os);
}

Svg::Svg(raw_ostream &os, StringRef id, StringRef label, double width,
         double height)
    : os(os) {
  os << formatv(R"(<svg id="{0}" width="{1:F0}" height="{2:F0}" )"
                R"(viewBox="0 0 {1:F0} {2:F0}" font-family="sans-serif" )"
                R"(font-size="12" role="img" aria-label=")",
                id, width, height);
  printEscaped(os, label);
  os << "\">\n";
  fill({0, 0, width, height}, "#fff");
}

void Svg::finish(StringRef element, StringRef tooltip) {
  if (tooltip.empty()) {
    os << "/>\n";
    return;
  }
  printEscaped(os << "><title>", tooltip);
  os << "</title></" << element << ">\n";
}

void Svg::startBox(Box box) {
  os << formatv(R"(<rect x="{0:F1}" y="{1:F1}" width="{2:F1}" height="{3:F1}")",
                box.x, box.y, box.width, box.height);
}

void Svg::fill(Box box, StringRef colour, StringRef tooltip) {
  startBox(box);
  os << formatv(R"( fill="{0}")", colour);
  finish("rect", tooltip);
}

void Svg::frame(Box box, StringRef colour, double width) {
  startBox(box);
  os << formatv(R"( fill="none" stroke="{0}" stroke-width="{1:F1}"/>)", colour,
                width)
     << "\n";
}

void Svg::printPoints(ArrayRef<Point> points) {
  os << " points=\"";
  llvm::interleave(
      points, os,
      [&](Point point) { os << formatv("{0:F1},{1:F1}", point.x, point.y); },
      " ");
  os << "\"/>\n";
}

void Svg::line(ArrayRef<Point> points, StringRef colour, double width,
               bool isDashed) {
  os << formatv(
      R"(<polyline fill="none" stroke="{0}" stroke-width="{1:F1}"{2})", colour,
      width, isDashed ? R"( stroke-dasharray="4 3")" : "");
  printPoints(points);
}

void Svg::area(ArrayRef<Point> points, StringRef colour) {
  os << formatv(R"(<polygon fill="{0}")", colour);
  printPoints(points);
}

void Svg::dot(Point center, StringRef colour, bool isHollow,
              StringRef tooltip) {
  os << formatv(R"(<circle cx="{0:F1}" cy="{1:F1}" r="3" fill="{2}" )"
                R"(stroke="{3}")",
                center.x, center.y, isHollow ? "#fff" : colour, colour);
  finish("circle", tooltip);
}

void Svg::text(Point at, StringRef text, TextStyle style) {
  static constexpr StringLiteral anchors[] = {"start", "middle", "end"};
  os << formatv(
      R"(<text x="{0:F1}" y="{1:F1}" text-anchor="{2}" fill="{3}"{4}>)", at.x,
      at.y, anchors[style.anchor], style.colour,
      style.isBold ? R"( font-weight="bold")" : "");
  if (text.size() <= style.maxLength) {
    printEscaped(os, text);
  } else {
    size_t head = style.maxLength / 4;
    printEscaped(os, text.take_front(head));
    printEscaped(os << "&#8230;", text.take_back(style.maxLength - head - 1));
    printEscaped(os << "<title>", text);
    os << "</title>";
  }
  os << "</text>\n";
}

void Svg::legend(Point at, ArrayRef<std::pair<StringRef, StringRef>> entries) {
  for (auto [label, colour] : entries) {
    fill({at.x, at.y - 10, 11, 11}, colour);
    text({at.x + 16, at.y}, label);
    at.x += 34 + kLetterWidth * label.size();
  }
}
