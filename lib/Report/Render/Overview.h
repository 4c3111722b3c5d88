//===- Overview.h - What people ask first -----------------------*- C++ -*-===//

#ifndef SPMD_LIB_REPORT_RENDER_OVERVIEW_H
#define SPMD_LIB_REPORT_RENDER_OVERVIEW_H

#include "Tables.h"

namespace mlir::spmd {

/// The cluster, whether the step fits, its time, and the plan.
Sentences introduce(const Findings &findings);

/// As "64 H100 devices of 80.0 GB, 8 to a node".
std::string describeCluster(const Findings &findings);
/// The plan in the field's words. It is empty if the program does not say.
StringRef getSummary(const Findings &findings);
int64_t countMicrobatches(const Findings &findings);
/// Of the whole step, with nothing computed twice.
std::optional<double> getModelFlops(const Findings &findings);
/// Their share of what all devices could do in the step at their peak rate.
std::optional<double> getUtilization(const Findings &findings);

/// The `limit` slowest source lines, then the rest.
Table tabulateCompute(const Findings &findings, size_t limit);

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_RENDER_OVERVIEW_H
