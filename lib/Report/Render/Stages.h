//===- Stages.h - What a report says of a pipeline --------------*- C++ -*-===//

#ifndef SPMD_LIB_REPORT_RENDER_STAGES_H
#define SPMD_LIB_REPORT_RENDER_STAGES_H

#include "Tables.h"

namespace mlir::spmd {

// All of these need a function that runs in stages.

/// The time that the busiest stage idles, over the time that it works, if
/// transfers took no time.
double getBubble(const Findings &findings);
std::string describeBubble(const Findings &findings);
/// What a device of `stage` holds at its peak. All set aside as much as the
/// fullest.
int64_t getStagePeak(const Findings &findings, int64_t stage);
Table tabulateStages(const Findings &findings);
/// A line of letters for each stage, and a legend.
Sentences sketchStages(const Findings &findings);
void drawStages(raw_ostream &os, const Findings &findings);

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_RENDER_STAGES_H
