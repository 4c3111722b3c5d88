//===- Passes.cpp - The passes, and the pipeline --------------------------===//
//
// Each pass first runs whichever earlier passes the module has not had.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Passes.h"
#include "PassSupport.h"
#include "Spmd/CodeGen/Lowering.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"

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
    return planModule(module, PlanKind::Propagate, flags, prices);
  }
  PlanningFlags flags{};
};

struct MinimizePass
    : FalliblePass<MinimizePass, spmd::impl::SpmdMinimizeReshardsPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    PlanningFlags own = flags.value_or(getPlanningFlags());
    own.keepsSource |= keepWhole;
    return planModule(module, PlanKind::Minimize, own, prices, overlapped);
  }
  /// The pipeline's, in place of its own.
  std::optional<PlanningFlags> flags;
};

struct InsertCollectivesPass
    : FalliblePass<InsertCollectivesPass,
                   spmd::impl::SpmdInsertCollectivesPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (failed(prepareUnless(isInPipeline, module)))
      return failure();
    return insertCollectives(module, gathers, keepWhole, prices, overlapped);
  }
};

struct OverlapPass
    : FalliblePass<OverlapPass, spmd::impl::SpmdOverlapPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (isInPipeline)
      dropPrivateFunctions(module);
    else if (failed(recordCluster(module, cluster)) ||
             failed(partitionModule(module, keepWhole)))
      return failure();
    return overlapModule(module, prices, overlapped);
  }
};

struct PipelinePass
    : FalliblePass<PipelinePass, spmd::impl::SpmdPipelinePassBase> {
  using FalliblePass::FalliblePass;
  /// Each pass sets a host's symbols aside for itself.
  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
  LogicalResult run(ModuleOp module) {
    OpPassManager passes(ModuleOp::getOperationName());
    OverlappedFunctions handedOn;
    auto add = [&]<typename PassT>(std::unique_ptr<PassT> pass) -> PassT & {
      PassT &added = *pass;
      added.prices = prices;
      added.isInPipeline = true;
      added.overlapped = &handedOn;
      passes.addPass(std::move(pass));
      return added;
    };
    PlanningFlags flags = getPlanningFlags();
    flags.isPrepared = true;
    flags.keepsSource = keepWhole;
    flags.overlaps = overlap == Switch::On;
    add(std::make_unique<PreparePass>(
        SpmdPreparePassOptions{llvm::to_vector(flags.mesh)}));
    if (plan == PlanKind::Propagate)
      add(std::make_unique<PropagatePass>()).flags = flags;
    else
      add(std::make_unique<MinimizePass>()).flags = flags;
    add(std::make_unique<InsertCollectivesPass>(
        SpmdInsertCollectivesPassOptions{gathers, keepWhole}));
    if (overlap == Switch::On)
      add(std::make_unique<OverlapPass>());
    return runPipeline(passes, module);
  }
};

struct LowerPass : FalliblePass<LowerPass, spmd::impl::SpmdLowerPassBase> {
  using FalliblePass::FalliblePass;
  void getDependentDialects(DialectRegistry &registry) const override {
    FalliblePass::getDependentDialects(registry);
    // Loading those for GPUs takes a tenth of a small compilation.
    if (target == "cuda")
      registerLoweringDialects(registry);
    registry.insert<cf::ControlFlowDialect, LLVM::LLVMDialect>();
  }
  /// It turns the whole module into code, so nothing is set aside for a host.
  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
  LogicalResult run(ModuleOp module) {
    FailureOr<Target> parsed = parseTarget(target, module.getLoc());
    return success(succeeded(parsed) && succeeded(isolateProgram(module)) &&
                   succeeded(partitionModule(module)) &&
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
