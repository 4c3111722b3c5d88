//===- Passes.cpp - The passes, and the pipeline --------------------------===//
//
// Each pass first runs whichever earlier stages the module has not had.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Passes.h"
#include "Spmd/CodeGen/Lowering.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Transforms/Prepare.h"
#include "Stages.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::spmd {
#define GEN_PASS_DEF_SPMDPREPAREPASS
#define GEN_PASS_DEF_SPMDPROPAGATEPASS
#define GEN_PASS_DEF_SPMDMINIMIZERESHARDSPASS
#define GEN_PASS_DEF_SPMDINSERTCOLLECTIVESPASS
#define GEN_PASS_DEF_SPMDOVERLAPPASS
#define GEN_PASS_DEF_SPMDPIPELINEPASS
#define GEN_PASS_DEF_SPMDLOWERPASS
#include "Spmd/Passes.h.inc"
} // namespace mlir::spmd

using namespace mlir;
using namespace mlir::spmd;

void spmd::registerDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect,
                  cf::ControlFlowDialect, func::FuncDialect,
                  linalg::LinalgDialect, LLVM::LLVMDialect, math::MathDialect,
                  scf::SCFDialect, SpmdDialect, tensor::TensorDialect>();
  registerUpstreamDialects(registry);
  func::registerInlinerExtension(registry);
  registerShardingRules(registry);
}

namespace {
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
    return planModule(module, PlanKind::Propagate, {});
  }
};

struct InsertCollectivesPass
    : FalliblePass<InsertCollectivesPass,
                   spmd::impl::SpmdInsertCollectivesPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (failed(prepare(module)))
      return failure();
    return insertCollectives(module, gathers, keepWholeProgram());
  }
};

struct MinimizePass
    : FalliblePass<MinimizePass, spmd::impl::SpmdMinimizeReshardsPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    return planModule(
        module, PlanKind::Minimize,
        {cluster, memoryBudget, mesh, devices, seconds, partialSums});
  }
};

struct OverlapPass
    : FalliblePass<OverlapPass, spmd::impl::SpmdOverlapPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (failed(recordCluster(module, cluster)) || failed(prepare(module)) ||
        failed(insertCollectives(module, GatherPolicy::Remark,
                                 keepWholeProgram())))
      return failure();
    return overlapModule(module);
  }
};

struct PipelinePass
    : FalliblePass<PipelinePass, spmd::impl::SpmdPipelinePassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (failed(planModule(
            module, plan,
            {cluster, memoryBudget, mesh, devices, seconds, partialSums},
            prices)) ||
        failed(insertCollectives(module, gathers, keepWholeProgram(), prices)))
      return failure();
    return overlap == Switch::On ? overlapModule(module, prices) : success();
  }
};

struct LowerPass : FalliblePass<LowerPass, spmd::impl::SpmdLowerPassBase> {
  using FalliblePass::FalliblePass;
  void getDependentDialects(DialectRegistry &registry) const override {
    FalliblePass::getDependentDialects(registry);
    registerLoweringDialects(registry);
  }
  /// It turns the whole module into code, so nothing is set aside for a host.
  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
  LogicalResult run(ModuleOp module) {
    FailureOr<Target> parsed = parseTarget(target, module.getLoc());
    WholeProgram whole(module);
    return success(
        succeeded(parsed) && succeeded(isolateProgram(module)) &&
        succeeded(prepare(module)) &&
        succeeded(insertCollectives(module, GatherPolicy::Remark, whole)) &&
        succeeded(lowerModule(module, *parsed)));
  }
};
} // namespace

void spmd::buildPipeline(OpPassManager &passes,
                         const PipelineOptions &options) {
  SpmdPipelinePassOptions flags;
  flags.overlap = options.overlap ? Switch::On : Switch::Off;
  flags.gathers = options.gathers;
  auto pass = std::make_unique<PipelinePass>(flags);
  pass->setPlanningOptions(options);
  passes.addPass(std::move(pass));
}
