//===- RewritePasses.cpp - A pass for each rewrite inside a pass ---------===//

#include "PassSupport.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Plan/Graph.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/Rewrites.h"

namespace mlir::spmd {
#define GEN_PASS_DEF_SPMDWIDENACCUMULATORSPASS
#define GEN_PASS_DEF_SPMDSPLITPRODUCTSPASS
#define GEN_PASS_DEF_SPMDHOISTREDUCTIONSPASS
#define GEN_PASS_DEF_SPMDDUPLICATEEXPANSIONSPASS
#define GEN_PASS_DEF_SPMDORDERFORMEMORYPASS
#define GEN_PASS_DEF_SPMDCOMBINECOLLECTIVESPASS
#define GEN_PASS_DEF_SPMDPRINTSCHEDULEPASS
#include "Spmd/Passes.h.inc"
} // namespace mlir::spmd

using namespace mlir;
using namespace mlir::spmd;
using Rewrite = function_ref<void(func::FuncOp)>;

/// Rewrites the functions that are not partitioned, which ends any plan of
/// theirs.
static LogicalResult rewriteWholeProgram(ModuleOp module, Rewrite rewrite) {
  if (failed(prepare(module)))
    return failure();
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function->hasAttr(kPerDeviceAttr))
      continue;
    removePlan(function);
    rewrite(function);
  }
  return success();
}

static LogicalResult rewritePerDevice(ModuleOp module, WholeProgram &whole,
                                      Rewrite rewrite) {
  if (failed(partitionModule(module, whole)))
    return failure();
  llvm::for_each(module.getOps<func::FuncOp>(), rewrite);
  return success();
}

namespace {
struct WidenAccumulatorsPass
    : FalliblePass<WidenAccumulatorsPass,
                   spmd::impl::SpmdWidenAccumulatorsPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(module, [&](func::FuncOp function) {
      widenAccumulators(function, partialSums == PartialSums::F32);
    });
  }
};

struct SplitProductsPass
    : FalliblePass<SplitProductsPass, spmd::impl::SpmdSplitProductsPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(module, [](func::FuncOp function) {
      if (splitProducts(function))
        simplify(function);
    });
  }
};

struct HoistReductionsPass
    : FalliblePass<HoistReductionsPass,
                   spmd::impl::SpmdHoistReductionsPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(module, hoistReductions);
  }
};

struct DuplicateExpansionsPass
    : FalliblePass<DuplicateExpansionsPass,
                   spmd::impl::SpmdDuplicateExpansionsPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(module, duplicateExpansions);
  }
};

struct OrderForMemoryPass
    : FalliblePass<OrderForMemoryPass, spmd::impl::SpmdOrderForMemoryPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewritePerDevice(module, getAnalysis<WholeProgram>(),
                            orderForMemory);
  }
};

struct CombineCollectivesPass
    : FalliblePass<CombineCollectivesPass,
                   spmd::impl::SpmdCombineCollectivesPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (failed(recordCluster(module, "")))
      return failure();
    FailureOr<Cluster> cluster = Cluster::of(module);
    if (failed(cluster))
      return failure();
    return rewritePerDevice(
        module, getAnalysis<WholeProgram>(), [&](func::FuncOp function) {
          combineCollectives(function.front(), Mesh::of(module), *cluster,
                             maxBytes);
        });
  }
};

struct PrintSchedulePass
    : FalliblePass<PrintSchedulePass, spmd::impl::SpmdPrintSchedulePassBase> {
  LogicalResult run(ModuleOp module) {
    return rewritePerDevice(
        module, getAnalysis<WholeProgram>(), [&](func::FuncOp function) {
          Schedule schedule = Schedule::estimate(function, Mesh::of(module));
          llvm::errs() << "@" << function.getName() << " peaks at "
                       << schedule.getPeakBytes() << " bytes\n";
          schedule.print(llvm::errs());
        });
  }
};
} // namespace
