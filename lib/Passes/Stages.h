//===- Stages.h - What the passes are made of -------------------*- C++ -*-===//

#ifndef SPMD_LIB_PASSES_STAGES_H
#define SPMD_LIB_PASSES_STAGES_H

#include "Spmd/Passes.h"
#include "Spmd/Planner/Planner.h"

namespace mlir::spmd {

/// Reports `error` at `module`.
LogicalResult report(ModuleOp module, llvm::Error error);

/// The options that the passes which plan have in common.
struct PlanningFlags {
  std::string cluster, memoryBudget;
  ArrayRef<std::string> mesh;
  int64_t devices;
  double seconds;
  bool mustFit = true;

  FailureOr<PlannerOptions> parse(ModuleOp module) const;
};

/// Prepares `module`, and plans the functions that are not partitioned.
LogicalResult planModule(ModuleOp module, PlanKind kind,
                         const PlanningFlags &flags);

/// The planned functions of a module from before they were partitioned, which a
/// later report compiles changes from. It cannot be worked out from the IR, so
/// it is empty unless the pass that partitions fills it and preserves it.
struct WholeProgram {
  explicit WholeProgram(Operation *) {}
  OwningOpRef<ModuleOp> module;
};

/// Partitions a prepared module, after propagation where it has no plan.
LogicalResult insertCollectives(ModuleOp module, GatherPolicy gathers,
                                WholeProgram &whole);

/// Makes `module` record the cluster that `name` gives. If that is empty, it
/// keeps its own, or else gets `h100`.
LogicalResult recordCluster(ModuleOp module, StringRef name);
/// Overlaps each per-device function, for the cluster that `module` records.
LogicalResult overlapModule(ModuleOp module);

/// A pass whose work is `Derived::run`.
template <typename Derived, template <typename> class Base>
struct FalliblePass : Base<Derived> {
  using Base<Derived>::Base;
  void runOnOperation() override {
    if (failed(static_cast<Derived *>(this)->run(this->getOperation())))
      this->signalPassFailure();
  }

protected:
  /// It stays available to the next pass.
  WholeProgram &keepWholeProgram() {
    this->template markAnalysesPreserved<WholeProgram>();
    return this->template getAnalysis<WholeProgram>();
  }
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PASSES_STAGES_H
