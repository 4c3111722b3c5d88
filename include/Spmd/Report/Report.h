//===- Report.h - Describe a per-device program -----------------*- C++ -*-===//

#ifndef SPMD_REPORT_REPORT_H
#define SPMD_REPORT_REPORT_H

#include "Spmd/Lowering/Schedule.h"

namespace mlir::spmd {

/// What one device does in a step.
struct Report {
  struct Row {
    Call call;
    /// The group of device 0, or for a permute, its farthest pair.
    SmallVector<int64_t> devices;
    int64_t count;
    std::string source;
  };
  std::vector<Row> collectives;
  int64_t matmulFlops = 0, peakBytes = 0;
  /// Modelled, on the cluster given.
  double computeSeconds = 0, communicationSeconds = 0;
  /// Whether every trip count is known.
  bool isExact = true;

  /// The planner's own cost of a minimized plan, and its lower bound.
  std::optional<std::pair<double, double>> planSeconds;

  Report(const Schedule &schedule, const Mesh &mesh, const Cluster &cluster);
  void printJson(raw_ostream &os, const Mesh &mesh) const;
  void printText(raw_ostream &os, const Mesh &mesh) const;
};

/// The place in the user's own code that `loc` comes from, as "file:line".
std::string getSourceLine(Location loc);

} // namespace mlir::spmd

#endif // SPMD_REPORT_REPORT_H
