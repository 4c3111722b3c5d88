//===- PassSupport.h - What the passes are made of --------------*- C++ -*-===//

#ifndef SPMD_LIB_PASSES_PASSSUPPORT_H
#define SPMD_LIB_PASSES_PASSSUPPORT_H

#include "HostSymbols.h"
#include "Spmd/Passes.h"
#include "Spmd/Planner/Planner.h"
#include "Spmd/Utils/ErrorFile.h"
#include "Spmd/Utils/Progress.h"

namespace mlir::spmd {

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
  std::string microbatches = "auto";
  RecomputePolicy recompute = RecomputePolicy::Auto;
  std::string stages = "auto";
  Engine engine = Engine::Runtime;
  std::string stageAxis, interleave = "auto";
  SchedulePolicy schedule = SchedulePolicy::Auto;
  double skew = 0;
  bool mustFit = true;
  /// Whether to keep what a function was before it was split in time, for a
  /// report's trials.
  bool keepsSource = false;
  /// Whether `--spmd-overlap` is to follow.
  bool overlaps = true;
  /// Whether the pass before has prepared the module, which leaves no mark.
  bool isPrepared = false;

  FailureOr<PlannerOptions> parse(ModuleOp module) const;
};

/// Prepares `module`. If it `isPrepared`, this only drops the private functions
/// of a host, which each pass sets aside anew.
LogicalResult prepareUnless(bool isPrepared, ModuleOp module,
                            MeshAttr mesh = {});

/// Prepares `module`, and plans the functions that are not partitioned. Those
/// that it has had to overlap, to rank their plans, go to `overlapped`.
LogicalResult planModule(ModuleOp module, PlanKind kind,
                         const PlanningFlags &flags, const Prices &prices = {},
                         OverlappedFunctions *overlapped = nullptr);

/// What the nested module calls `function` as it was before it was split in
/// time.
std::string getSourceName(func::FuncOp function);

/// Partitions a prepared module, after propagation where it has no plan. With
/// `keepsWhole`, the planned functions move to a nested module. Those among
/// `overlapped` get no combined collectives, since `overlapModule` replaces
/// them.
LogicalResult
insertCollectives(ModuleOp module, GatherPolicy gathers, bool keepsWhole,
                  const Prices &prices = {},
                  const OverlappedFunctions *overlapped = nullptr);

/// Runs whichever passes `module` needs to become a per-device program.
LogicalResult partitionModule(ModuleOp module, bool keepsWhole = false);

/// Makes `module` record the cluster that `name` gives. If that is empty, it
/// keeps its own, or else gets `h100`.
LogicalResult recordCluster(ModuleOp module, StringRef name);
/// Overlaps each per-device function, for the cluster that `module` records.
LogicalResult overlapModule(ModuleOp module, const Prices &prices = {},
                            const OverlappedFunctions *overlapped = nullptr);

/// A pass whose work is `Derived::run`.
template <typename Derived, template <typename> class Base>
struct FalliblePass : Base<Derived> {
  using Base<Derived>::Base;
  void runOnOperation() override {
    HostSymbols setAside(this->getOperation());
    reportProgress(this->getContext(), "running " + this->getArgument());
    if (failed(static_cast<Derived *>(this)->run(this->getOperation())))
      this->signalPassFailure();
    reportProgress(this->getContext(), "");
    // Verifying takes half as long as a pass, so only the pipeline's result
    // is. It clears the analyses itself.
    if (isInPipeline)
      this->markAllAnalysesPreserved();
  }

  /// These two are for a pass that plans.
  PlanningFlags getPlanningFlags() const {
    return {this->cluster,      this->memoryBudget, this->mesh,
            this->devices,      this->seconds,      this->partialSums,
            this->microbatches, this->recompute,    this->stages,
            this->engine,       this->stageAxis,    this->interleave,
            this->schedule,     this->skew};
  }
  void setPlanningOptions(const PipelineOptions &options) {
    this->plan = options.plan;
    this->devices = options.devices;
    this->seconds = options.seconds;
    this->partialSums = options.partialSums;
    this->recompute = options.recompute;
    this->engine = options.engine;
    if (options.microbatches != 0)
      this->microbatches = std::to_string(options.microbatches);
    if (options.stages != 0)
      this->stages = std::to_string(options.stages);
    if (options.interleave != 0)
      this->interleave = std::to_string(options.interleave);
    this->stageAxis = options.stageAxis;
    this->schedule = options.schedule;
    this->skew = options.skew;
    if (options.memoryBudget)
      this->memoryBudget =
          std::to_string(std::min(*options.memoryBudget, int64_t(1) << 60));
    this->mesh = llvm::map_to_vector(options.mesh, [](const MeshAxis &axis) {
      return axis.name + ":" + std::to_string(axis.size);
    });
    prices = {options.cluster, options.costModel};
  }

  Prices prices;
  /// Whether the pipeline runs it, after the passes that it needs.
  bool isInPipeline = false;
  /// What the passes of a pipeline hand on.
  OverlappedFunctions *overlapped = nullptr;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PASSES_PASSSUPPORT_H
