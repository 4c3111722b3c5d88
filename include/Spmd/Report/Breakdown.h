//===- Breakdown.h - Where traffic and memory come from ---------*- C++ -*-===//

#ifndef SPMD_REPORT_BREAKDOWN_H
#define SPMD_REPORT_BREAKDOWN_H

#include "Spmd/Report/Purposes.h"
#include "Spmd/Schedule/MemoryUse.h"
#include "Spmd/Schedule/Simulation.h"

#include <map>

namespace mlir::spmd {

/// The sum of some calls, for one device.
struct Totals {
  std::map<CollectiveKind, int64_t> calls;
  double sentBytes = 0, bandwidthSeconds = 0, latencySeconds = 0;

  int64_t getNumCalls() const;
  double getSeconds() const { return bandwidthSeconds + latencySeconds; }
  Totals &operator+=(const Totals &other);
};

/// The totals of a step, in its two phases.
struct PhaseTotals {
  struct Part {
    Totals traffic;
    double computeSeconds = 0;
  };
  Part forward, backward;

  Part &operator[](Phase phase) {
    return phase == Phase::Forward ? forward : backward;
  }
  const Part &operator[](Phase phase) const {
    return phase == Phase::Forward ? forward : backward;
  }
};

/// A report in terms of the user's program, with repeated layers folded.
struct Breakdown {
  Breakdown(func::FuncOp function, const Schedule &schedule,
            const Simulation &simulation, const Cluster &cluster);

  struct Row : CallDescriber::Described {
    Phase phase;
    /// Of the first call; of its largest collective, if several share it.
    std::string reason;
    /// That collective's line, then the others that the row stands for.
    std::vector<std::string> sources;
    Totals totals;
  };
  /// In order of their first calls.
  std::vector<Row> collectives;
  PhaseTotals byPhase;
  std::vector<std::pair<Axes, Totals>> byAxes;

  /// The kernels of one kind that one source line has.
  struct Computed {
    std::string source, action;
    int64_t count = 0;
    double flops = 0, seconds = 0;
  };
  /// The slowest first. The second has only the calls of attention.
  std::vector<Computed> bySource, attention;
  /// That of the most FLOPs, and that of attention. Null if there are none.
  Type productType, attentionType;

  /// Tensors of one type that repeated layers hold.
  struct Held {
    /// Of the first of them.
    std::string description;
    Type type;
    Purpose purpose;
    int64_t count = 0, bytes = 0;
  };
  /// The largest first.
  std::vector<Held> liveAtPeak;
  /// Their bytes.
  std::array<int64_t, std::size(kPurposes)> byPurpose = {};
  /// What runs at the peak.
  std::string peakOp;

  /// For each span of the report's timeline.
  struct Moment {
    Phase phase;
    int64_t liveBytes;
  };
  std::vector<Moment> moments;
};

} // namespace mlir::spmd

#endif // SPMD_REPORT_BREAKDOWN_H
