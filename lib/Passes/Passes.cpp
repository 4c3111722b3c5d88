//===- Passes.cpp - The passes, and the pipeline --------------------------===//
//
// Each pass first runs whichever earlier stages the module has not had.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Passes.h"
#include "Spmd/Dialect/Program.h"
#include "Spmd/Lowering/Lowering.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Planner/Planner.h"
#include "Spmd/Prepare/Prepare.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Report/Report.h"
#include "Spmd/Tensors/WriteFile.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::spmd {
#define GEN_PASS_DEF_SPMDPREPAREPASS
#define GEN_PASS_DEF_SPMDPROPAGATEPASS
#define GEN_PASS_DEF_SPMDMINIMIZERESHARDSPASS
#define GEN_PASS_DEF_SPMDINSERTCOLLECTIVESPASS
#define GEN_PASS_DEF_SPMDPIPELINEPASS
#define GEN_PASS_DEF_SPMDLOWERPASS
#define GEN_PASS_DEF_SPMDREPORTPASS
#include "Spmd/Passes.h.inc"
} // namespace mlir::spmd

using namespace mlir;
using namespace mlir::spmd;

void spmd::registerDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect,
                  cf::ControlFlowDialect, func::FuncDialect,
                  linalg::LinalgDialect, LLVM::LLVMDialect, math::MathDialect,
                  scf::SCFDialect, SpmdDialect, tensor::TensorDialect>();
  func::registerInlinerExtension(registry);
  registerShardingRules(registry);
}

/// Reports `error` at `module`.
static LogicalResult report(ModuleOp module, llvm::Error error) {
  return error ? emitError(module.getLoc(), toString(std::move(error)))
               : success();
}

/// Runs `stage` on each function of a prepared module that is not partitioned.
static LogicalResult forEachWholeFunction(
    ModuleOp module,
    function_ref<LogicalResult(func::FuncOp, Resharder &)> stage) {
  FailureOr<Cluster> cluster = Cluster::of(module);
  if (failed(cluster))
    return failure();
  Mesh mesh = Mesh::of(module);
  Resharder resharder(mesh, *cluster);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function->hasAttr(kPerDeviceAttr) &&
        failed(stage(function, resharder)))
      return failure();
  return success();
}

static LogicalResult planByPropagation(func::FuncOp function,
                                       Resharder &resharder) {
  FailureOr<std::unique_ptr<Graph>> graph =
      Graph::build(function, resharder.getMesh());
  if (failed(graph))
    return failure();
  applyPlan(**graph, propagate(**graph, resharder), resharder);
  return success();
}

static LogicalResult insertCollectives(ModuleOp module, GatherPolicy gathers) {
  return forEachWholeFunction(
      module, [&](func::FuncOp function, Resharder &resharder) {
        if ((!function->hasAttr(kPlannedAttr) &&
             failed(planByPropagation(function, resharder))) ||
            failed(partition(function, resharder, gathers)))
          return failure();
        arrange(function, resharder.getMesh(), resharder.getCluster());
        return success();
      });
}

static LogicalResult prepareAndPartition(ModuleOp module,
                                         GatherPolicy gathers) {
  return success(succeeded(prepare(module)) &&
                 succeeded(insertCollectives(module, gathers)));
}

namespace {
/// The options that the passes which plan have in common.
struct PlanningFlags {
  std::string cluster, memoryBudget;
  ArrayRef<std::string> mesh;
  int64_t devices;
  double seconds;
};
} // namespace

static LogicalResult planModule(ModuleOp module, PlanKind kind,
                                const PlanningFlags &flags) {
  Location loc = module.getLoc();
  FailureOr<MeshAttr> mesh = parseMesh(flags.mesh, loc);
  if (failed(mesh))
    return failure();
  PlannerOptions options;
  if (flags.devices < 0 || flags.devices > kMaxDevices)
    return emitError(loc) << "devices=" << flags.devices << " is not from 1 to "
                          << kMaxDevices;
  if (flags.devices > 0)
    options.devices = flags.devices;
  if (flags.seconds > 0)
    options.seconds = flags.seconds;
  if (!flags.memoryBudget.empty() &&
      failed(report(
          module,
          parseBytes(flags.memoryBudget).moveInto(options.memoryBudget))))
    return failure();
  if (kind == PlanKind::Propagate && (options.devices || options.memoryBudget))
    return emitError(loc, "plan=propagate cannot choose a mesh or keep to a "
                          "budget; use plan=minimize");

  if (!flags.cluster.empty() ||
      (kind == PlanKind::Minimize && !module->hasAttr(kClusterAttr))) {
    llvm::Expected<Cluster> loaded =
        Cluster::load(flags.cluster.empty() ? "h100" : flags.cluster);
    if (!loaded)
      return report(module, loaded.takeError());
    loaded->record(module);
  }
  FailureOr<Cluster> cluster = Cluster::of(module);
  if (failed(cluster) || failed(prepare(module, *mesh)))
    return failure();
  return kind == PlanKind::Propagate
             ? forEachWholeFunction(module, planByPropagation)
             : minimizeReshards(module, *cluster, options);
}

namespace {
/// A pass whose work is `Derived::run`.
template <typename Derived, template <typename> class Base>
struct FalliblePass : Base<Derived> {
  using Base<Derived>::Base;
  void runOnOperation() override {
    if (failed(static_cast<Derived *>(this)->run(this->getOperation())))
      this->signalPassFailure();
  }
};

struct PreparePass
    : FalliblePass<PreparePass, spmd::impl::SpmdPreparePassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    FailureOr<MeshAttr> requested = parseMesh(mesh, module.getLoc());
    return failed(requested) ? failure() : prepare(module, *requested);
  }
};

struct PropagatePass
    : FalliblePass<PropagatePass, spmd::impl::SpmdPropagatePassBase> {
  LogicalResult run(ModuleOp module) {
    return failed(prepare(module))
               ? failure()
               : forEachWholeFunction(module, planByPropagation);
  }
};

struct InsertCollectivesPass
    : FalliblePass<InsertCollectivesPass,
                   spmd::impl::SpmdInsertCollectivesPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    return prepareAndPartition(module, gathers);
  }
};

struct MinimizePass
    : FalliblePass<MinimizePass, spmd::impl::SpmdMinimizeReshardsPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    return planModule(module, PlanKind::Minimize,
                      {cluster, memoryBudget, mesh, devices, seconds});
  }
};

struct PipelinePass
    : FalliblePass<PipelinePass, spmd::impl::SpmdPipelinePassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (failed(planModule(module, plan,
                          {cluster, memoryBudget, mesh, devices, seconds})))
      return failure();
    return insertCollectives(module, gathers);
  }
};

struct LowerPass : FalliblePass<LowerPass, spmd::impl::SpmdLowerPassBase> {
  using FalliblePass::FalliblePass;
  void getDependentDialects(DialectRegistry &registry) const override {
    FalliblePass::getDependentDialects(registry);
    registerLoweringDialects(registry);
  }
  LogicalResult run(ModuleOp module) {
    FailureOr<Target> parsed = parseTarget(target, module.getLoc());
    return success(
        succeeded(parsed) &&
        succeeded(prepareAndPartition(module, GatherPolicy::Remark)) &&
        succeeded(lowerModule(module, *parsed)));
  }
};

struct ReportPass : FalliblePass<ReportPass, spmd::impl::SpmdReportPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (failed(prepareAndPartition(module, GatherPolicy::Remark)))
      return failure();
    FailureOr<func::FuncOp> function = findEntry(module, entry);
    if (failed(function))
      return failure();
    Mesh mesh = Mesh::of(module);
    FailureOr<Schedule> schedule = Schedule::build(*function, mesh);
    if (failed(schedule))
      return failure();
    Cluster cluster = module->hasAttr(kClusterAttr)
                          ? *Cluster::of(module)
                          : llvm::cantFail(Cluster::load("h100"));
    Report summary(*schedule, mesh, cluster);
    if (auto cost = (*function)->getAttrOfType<DictionaryAttr>(kCostAttr)) {
      auto seconds = cost.getAs<FloatAttr>("seconds"),
           bound = cost.getAs<FloatAttr>("lower_bound");
      if (seconds && bound)
        summary.planSeconds = {seconds.getValueAsDouble(),
                               bound.getValueAsDouble()};
    }
    return report(module, writeFile(file, [&](raw_ostream &os) {
                    if (format == ReportFormat::Json)
                      summary.printJson(os, mesh);
                    else
                      summary.printText(os, mesh);
                    return llvm::Error::success();
                  }));
  }
};
} // namespace
