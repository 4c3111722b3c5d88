//===- Comparison.h - Compare layouts, and sweep the cluster ----*- C++ -*-===//

#ifndef SPMD_REPORT_COMPARISON_H
#define SPMD_REPORT_COMPARISON_H

#include "Spmd/Report/Trial.h"

namespace mlir::spmd {

/// The first four are annotations of the arguments, which are then propagated.
/// For `Hybrid`, the planner chooses the mesh and every sharding.
enum class Scheme { DataParallel, Row, Column, Grid, Own, Hybrid };
constexpr Scheme kFixedSchemes[] = {Scheme::DataParallel, Scheme::Row,
                                    Scheme::Column, Scheme::Grid};

/// As reports spell it: "data-parallel".
StringRef getName(Scheme scheme);

struct Entrant {
  Scheme scheme;
  /// Absent if the scheme does not apply, and then `obstacle` says why.
  std::optional<Figures> figures;
  std::string obstacle;
};

struct Comparison {
  std::vector<Entrant> entrants;
  /// The fastest that fits, or if none does, the least in memory.
  std::optional<Scheme> recommended;
  /// What the planner compiled for that many devices, with the best first.
  SmallVector<LayoutAttr, 0> layouts;
  /// The argument that is the largest weight.
  std::optional<unsigned> weight;
};

/// Compiles `whole` under each scheme, for as many devices as `own` has, which
/// is what the program comes to as it is.
Comparison compare(func::FuncOp whole, const Figures &own,
                   const Conditions &conditions);

/// Why `layout` lost to `best`, as "its bubble takes 20 ms longer".
std::string explainLoss(LayoutAttr layout, LayoutAttr best, int64_t budget);
double getStepSeconds(LayoutAttr layout);

enum class SweepKind { Devices, Bandwidth };

struct Sweep {
  SweepKind kind;
  struct Point {
    /// A number of devices, or the bandwidth of the innermost links.
    double value;
    /// One for each of `kFixedSchemes`.
    std::vector<Entrant> entrants;
    /// In a sweep of the devices, the planner's own layout, if it finds one
    /// that fits.
    std::optional<Figures> planned;
  };
  /// Communication weighs ever more: the devices rise, or the bandwidth falls.
  std::vector<Point> points;

  /// The first point at which the planner's layout fits, or null.
  const Point *findFewest() const;
  /// The value from which on 2D is faster than both row and column.
  std::optional<double> findOvertaking() const;
  /// The first value at which the ratio of `scheme` is under `kHealthyRatio`.
  std::optional<double> findUnhealthy(Scheme scheme) const;
};

/// Compiles `whole` under each fixed scheme at each point. `devices` is for a
/// sweep of the bandwidth.
Sweep sweep(func::FuncOp whole, SweepKind kind, int64_t devices,
            const Conditions &conditions);

} // namespace mlir::spmd

#endif // SPMD_REPORT_COMPARISON_H
