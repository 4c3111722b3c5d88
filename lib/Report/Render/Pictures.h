//===- Pictures.h - The pictures of the page --------------------*- C++ -*-===//

#ifndef SPMD_LIB_REPORT_RENDER_PICTURES_H
#define SPMD_LIB_REPORT_RENDER_PICTURES_H

#include "Spmd/Report/Render.h"
#include "Svg.h"

namespace mlir::spmd {

constexpr double kPictureWidth = 1000;
constexpr StringLiteral kComputeColour = "#9aa5b1", kForwardColour = "#2f7ed8",
                        kBackwardColour = "#e8762c";

/// Draws a tensor in `box`, with each tile in the colour of its device.
void drawTiles(Svg &svg, Box box, const Tiling &tiling);
/// The largest of `tilings` that differ in type or sharding, side by side.
void drawTensors(raw_ostream &os, ArrayRef<Tiling> tilings);

void drawLayouts(raw_ostream &os, const Comparison &comparison);
void drawSweep(raw_ostream &os, const Sweep &sweep);
void drawTimeline(raw_ostream &os, const Findings &findings);
void drawMemory(raw_ostream &os, const Findings &findings);

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_RENDER_PICTURES_H
