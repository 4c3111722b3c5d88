//===- Render.h - Print a report as text, JSON or a page --------*- C++ -*-===//

#ifndef SPMD_RENDER_RENDER_H
#define SPMD_RENDER_RENDER_H

#include "Spmd/Advisor/Advice.h"
#include "Spmd/Advisor/Comparison.h"
#include "Spmd/Advisor/Why.h"
#include "Spmd/Report/Loads.h"

namespace mlir::spmd {

/// All that there is to say about one function.
struct Findings {
  StringRef function;
  const Mesh &mesh;
  const Report &report;
  const Breakdown &breakdown;
  const Figures &figures;
  int64_t memoryBudget;
  /// The planner's own cost of a minimized plan, and its lower bound.
  std::optional<std::pair<double, double>> planSeconds;
  std::vector<Loads> loads;
  /// Absent without the whole program, from which changes are compiled.
  std::optional<Advice> advice;
  std::vector<Trace> traces;
  std::optional<Comparison> comparison;
  std::vector<Sweep> sweeps;
};

void printText(const Findings &findings, raw_ostream &os);
void printJson(const Findings &findings, raw_ostream &os);
/// One page that loads nothing and runs no script.
void printHtml(const Findings &findings, raw_ostream &os);

} // namespace mlir::spmd

#endif // SPMD_RENDER_RENDER_H
