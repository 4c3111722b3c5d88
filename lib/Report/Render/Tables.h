//===- Tables.h - The wording that the formats share ------------*- C++ -*-===//

#ifndef SPMD_LIB_REPORT_RENDER_TABLES_H
#define SPMD_LIB_REPORT_RENDER_TABLES_H

#include "Spmd/Report/Render.h"

namespace mlir::spmd {

using Sentences = std::vector<std::string>;

struct Table {
  struct Column {
    StringRef title;
    bool isNumber = false;
  };
  SmallVector<Column> columns;
  /// The last cell of a short row runs on across the rest.
  std::vector<std::vector<std::string>> rows;
};

/// A row for each of the breakdown's, without its reason.
Table tabulateCollectives(const Findings &findings);
Table tabulatePhases(const Findings &findings);
Table tabulateAxes(const Findings &findings);
/// The `limit` largest of what is live at the peak, then the rest.
Table tabulateMemory(const Findings &findings, size_t limit);
Table tabulate(const Loads &loads);
Table tabulate(const Comparison &comparison);
Table tabulate(const Sweep &sweep);

/// Work, memory and time.
Sentences summarize(const Findings &findings);
std::string describePeak(const Findings &findings);
/// What the ratio of compute to communication means.
std::string getVerdict(const Findings &findings);
Sentences describeAdvice(const Findings &findings);
Sentences describe(const Loads &loads);
std::string describe(const Trace &trace);
/// As "split over tp because".
std::string introduce(const Trace::Cause &cause);
std::string recommend(const Comparison &comparison);
std::string getTitle(const Sweep &sweep);
/// Where 2D overtakes, and where ratios fall too low.
Sentences summarize(const Sweep &sweep);

/// As "8" or "400 GB/s".
std::string formatPoint(const Sweep &sweep, double value);
std::string formatRatio(double ratio);
/// As "8x32xf32".
std::string formatType(Type type);

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_RENDER_TABLES_H
