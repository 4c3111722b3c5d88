//===- Render.h - Print a report as text, JSON or a page --------*- C++ -*-===//

#ifndef SPMD_REPORT_RENDER_H
#define SPMD_REPORT_RENDER_H

#include "Spmd/Cost/Loads.h"
#include "Spmd/Report/Advice.h"
#include "Spmd/Report/Comparison.h"
#include "Spmd/Report/Why.h"

namespace mlir::spmd {

/// All that there is to say about one function.
struct Findings {
  func::FuncOp function;
  const Cluster &cluster;
  const Mesh &mesh;
  const Simulation &simulation;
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

#endif // SPMD_REPORT_RENDER_H
