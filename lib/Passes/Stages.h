//===- Stages.h - What the passes are made of -------------------*- C++ -*-===//

#ifndef SPMD_LIB_PASSES_STAGES_H
#define SPMD_LIB_PASSES_STAGES_H

#include "HostSymbols.h"
#include "Spmd/Passes.h"
#include "Spmd/Planner/Planner.h"

namespace mlir::spmd {

/// Reports `error` at `module`.
LogicalResult report(ModuleOp module, llvm::Error error);

/// What a host gives to price with, which no flag can carry.
struct Prices {
  std::optional<Cluster> cluster;
  std::shared_ptr<const CostModel> model;

  /// They take the place of what `module` records.
  FailureOr<Cluster> getCluster(ModuleOp module) const;
};

/// The options that the passes which plan have in common.
struct PlanningFlags {
  std::string cluster, memoryBudget;
  ArrayRef<std::string> mesh;
  int64_t devices;
  double seconds;
  PartialSums partialSums = PartialSums::Auto;
  bool mustFit = true;

  FailureOr<PlannerOptions> parse(ModuleOp module) const;
};

/// Prepares `module`, and plans the functions that are not partitioned.
LogicalResult planModule(ModuleOp module, PlanKind kind,
                         const PlanningFlags &flags, const Prices &prices = {});

/// The planned functions of a module from before they were partitioned, which a
/// later report compiles changes from. It cannot be worked out from the IR, so
/// it is empty unless the pass that partitions fills it and preserves it.
struct WholeProgram {
  explicit WholeProgram(Operation *) {}
  OwningOpRef<ModuleOp> module;
};

/// Partitions a prepared module, after propagation where it has no plan.
LogicalResult insertCollectives(ModuleOp module, GatherPolicy gathers,
                                WholeProgram &whole, const Prices &prices = {});

/// Makes `module` record the cluster that `name` gives. If that is empty, it
/// keeps its own, or else gets `h100`.
LogicalResult recordCluster(ModuleOp module, StringRef name);
/// Overlaps each per-device function, for the cluster that `module` records.
LogicalResult overlapModule(ModuleOp module, const Prices &prices = {});

/// A pass whose work is `Derived::run`.
template <typename Derived, template <typename> class Base>
struct FalliblePass : Base<Derived> {
  using Base<Derived>::Base;
  void runOnOperation() override {
    HostSymbols setAside(this->getOperation());
    if (failed(static_cast<Derived *>(this)->run(this->getOperation())))
      this->signalPassFailure();
  }

  /// For a pass that plans.
  void setPlanningOptions(const PipelineOptions &options) {
    this->plan = options.plan;
    this->devices = options.devices;
    this->seconds = options.seconds;
    this->partialSums = options.partialSums;
    if (options.memoryBudget)
      this->memoryBudget =
          std::to_string(std::min(*options.memoryBudget, int64_t(1) << 60));
    this->mesh = llvm::map_to_vector(options.mesh, [](const MeshAxis &axis) {
      return axis.name + ":" + std::to_string(axis.size);
    });
    prices = {options.cluster, options.costModel};
  }

protected:
  Prices prices;

  /// It stays available to the next pass.
  WholeProgram &keepWholeProgram() {
    this->template markAnalysesPreserved<WholeProgram>();
    return this->template getAnalysis<WholeProgram>();
  }
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PASSES_STAGES_H
