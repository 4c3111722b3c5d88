//===- Trial.h - Compile a changed program, and price it --------*- C++ -*-===//
//
// Comparisons, sweeps and advice have no formulas of their own. Each of their
// figures comes from a copy of the program that went through the real passes.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_REPORT_TRIAL_H
#define SPMD_REPORT_TRIAL_H

#include "Spmd/Report/Breakdown.h"
#include "Spmd/Support/Policies.h"

namespace mlir::spmd {

/// How a tensor lies on the devices.
struct Tiling {
  std::string name;
  RankedTensorType type;
  Sharding sharding;
  /// As `Mesh::spell` gives it.
  std::string spelling;
  int64_t devices;
  /// That of a pipeline's layers, or null.
  OrderAttr layerOrder;
};

/// The tilings of the arguments, then the results, of a per-device function.
std::vector<Tiling> getTilings(func::FuncOp function, const Mesh &mesh);

/// What a compiled program comes to.
struct Figures {
  Figures(func::FuncOp function, const Simulation &simulation,
          const Breakdown &breakdown, int64_t budget);

  /// As `mesh=` takes it: "dp:2,tp:4".
  std::string mesh;
  int64_t devices;
  PhaseTotals byPhase;
  double computeSeconds, communicationSeconds, stepSeconds, ratio;
  int64_t peakBytes;
  bool fits;
  /// Of its arguments, then its results.
  std::vector<Tiling> tilings;
  /// Its plan in the field's words, and the layouts that the planner compiled
  /// for it.
  std::string summary;
  SmallVector<LayoutAttr, 0> layouts;

  double getSentBytes() const {
    return byPhase.forward.traffic.sentBytes +
           byPhase.backward.traffic.sentBytes;
  }
};

/// What trials are priced on and held to.
struct Conditions {
  Cluster cluster;
  int64_t memoryBudget;
  /// A deadline for each solve.
  std::optional<double> seconds;
  /// Whether trials go through `--spmd-overlap`, as the program did.
  bool overlaps = true;
  /// If set, the most layouts for the planner to compile.
  std::optional<unsigned> maxLayouts;
};

/// A copy of a whole function and its mesh, to change and then compile.
class Trial {
public:
  /// The copy has no plan, whether or not `whole` has.
  explicit Trial(func::FuncOp whole);

  func::FuncOp getFunction() const { return function; }
  MeshAttr getMesh() const;
  void setMesh(MeshAttr mesh);
  bool hasAnnotations() const;
  void removeAnnotations();

  /// Gives nothing, and emits nothing, if the copy cannot be compiled. A plan
  /// that does not fit is no failure. With `devices`, the planner chooses the
  /// mesh, which takes a copy without annotations.
  std::optional<Figures> compile(PlanKind plan, const Conditions &conditions,
                                 std::optional<int64_t> devices = {}) &&;

private:
  /// Calls `visit` on each annotation, with the type that it annotates.
  void walkAnnotations(function_ref<void(ShardingAttr, Type)> visit) const;

  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
};

} // namespace mlir::spmd

#endif // SPMD_REPORT_TRIAL_H
