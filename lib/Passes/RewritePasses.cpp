//===- RewritePasses.cpp - A pass for each rewrite inside a pass ---------===//

#include "PassSupport.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Plan/Graph.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Transforms/FindAttention.h"
#include "Spmd/Transforms/Layers.h"
#include "Spmd/Transforms/Localize.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/Recompute.h"
#include "Spmd/Transforms/Rewrites.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "Spmd/Utils/Program.h"

namespace mlir::spmd {
#define GEN_PASS_DEF_SPMDWIDENACCUMULATORSPASS
#define GEN_PASS_DEF_SPMDSPLITPRODUCTSPASS
#define GEN_PASS_DEF_SPMDHOISTREDUCTIONSPASS
#define GEN_PASS_DEF_SPMDDUPLICATEEXPANSIONSPASS
#define GEN_PASS_DEF_SPMDMERGEDUPLICATESPASS
#define GEN_PASS_DEF_SPMDFINDATTENTIONPASS
#define GEN_PASS_DEF_SPMDLOCALIZEPASS
#define GEN_PASS_DEF_SPMDDISPATCHROWSPASS
#define GEN_PASS_DEF_SPMDSTACKMATRICESPASS
#define GEN_PASS_DEF_SPMDSPLITBATCHPASS
#define GEN_PASS_DEF_SPMDROLLLAYERSPASS
#define GEN_PASS_DEF_SPMDCHUNKTEMPORARIESPASS
#define GEN_PASS_DEF_SPMDRECOMPUTEPASS
#define GEN_PASS_DEF_SPMDFOLDEXCHANGESPASS
#define GEN_PASS_DEF_SPMDFUSEPASS
#define GEN_PASS_DEF_SPMDORDERFORMEMORYPASS
#define GEN_PASS_DEF_SPMDFORMCOLLECTIVEMATMULSPASS
#define GEN_PASS_DEF_SPMDFORMRINGATTENTIONPASS
#define GEN_PASS_DEF_SPMDHIDELATENCYPASS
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

static LogicalResult rewritePerDevice(ModuleOp module, Rewrite rewrite) {
  if (failed(partitionModule(module)))
    return failure();
  llvm::for_each(module.getOps<func::FuncOp>(), rewrite);
  return success();
}

/// The module's cluster, or else `h100`.
static FailureOr<Cluster> getOrRecordCluster(ModuleOp module) {
  if (failed(recordCluster(module, "")))
    return failure();
  return Cluster::of(module);
}

/// As `rewritePerDevice`, for a rewrite that needs prices.
static LogicalResult rewriteByCost(
    ModuleOp module,
    function_ref<void(func::FuncOp, const Mesh &, const Cluster &)> rewrite) {
  FailureOr<Cluster> cluster = getOrRecordCluster(module);
  if (failed(cluster))
    return failure();
  return rewritePerDevice(module, [&](func::FuncOp function) {
    rewrite(function, Mesh::of(module), *cluster);
  });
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

struct MergeDuplicatesPass
    : FalliblePass<MergeDuplicatesPass,
                   spmd::impl::SpmdMergeDuplicatesPassBase> {
  LogicalResult run(ModuleOp module) {
    if (failed(inlineCalls(module)))
      return failure();
    llvm::for_each(module.getOps<func::FuncOp>(), mergeDuplicates);
    return success();
  }
};

struct FindAttentionPass
    : FalliblePass<FindAttentionPass, spmd::impl::SpmdFindAttentionPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(module, findAttention);
  }
};

struct LocalizePass
    : FalliblePass<LocalizePass, spmd::impl::SpmdLocalizePassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(module, localize);
  }
};

struct DispatchRowsPass
    : FalliblePass<DispatchRowsPass, spmd::impl::SpmdDispatchRowsPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(
        module, [](func::FuncOp function) { dispatchRows(function); });
  }
};

struct StackMatricesPass
    : FalliblePass<StackMatricesPass, spmd::impl::SpmdStackMatricesPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(module, stackMatrices);
  }
};

struct SplitBatchPass
    : FalliblePass<SplitBatchPass, spmd::impl::SpmdSplitBatchPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    bool hasFailed = false;
    auto split = [&](func::FuncOp function) {
      hasFailed |= failed(splitIntoMicrobatches(function, count));
    };
    return failure(failed(rewriteWholeProgram(module, split)) || hasFailed);
  }
};

struct RollLayersPass
    : FalliblePass<RollLayersPass, spmd::impl::SpmdRollLayersPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(
        module, [](func::FuncOp function) { rollLayers(function); });
  }
};

struct ChunkTemporariesPass
    : FalliblePass<ChunkTemporariesPass,
                   spmd::impl::SpmdChunkTemporariesPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    return rewriteWholeProgram(module, [&](func::FuncOp function) {
      chunkTemporaries(function, maxBytes);
    });
  }
};

struct RecomputePass
    : FalliblePass<RecomputePass, spmd::impl::SpmdRecomputePassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    if (!(keep >= 0 && keep <= 1))
      return emitError(module.getLoc(), "expected keep= to be from 0 to 1");
    FailureOr<Cluster> cluster = getOrRecordCluster(module);
    if (failed(cluster))
      return failure();
    bool hasFailed = false;
    auto rewrite = [&](func::FuncOp function) {
      if (!(hasFailed |= failed(verifyTotalBytes(function))))
        recomputeActivations(function, *cluster,
                             {keep, recompute == RecomputePolicy::Auto});
    };
    return failure(failed(rewriteWholeProgram(module, rewrite)) || hasFailed);
  }
};

struct FoldExchangesPass
    : FalliblePass<FoldExchangesPass, spmd::impl::SpmdFoldExchangesPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteByCost(module, [](func::FuncOp function, const Mesh &mesh,
                                    const Cluster &cluster) {
      Resharder resharder(mesh, cluster);
      foldExchanges(function, resharder);
    });
  }
};

struct FusePass : FalliblePass<FusePass, spmd::impl::SpmdFusePassBase> {
  LogicalResult run(ModuleOp module) {
    return rewritePerDevice(module, [](func::FuncOp function) {
      Fusion(function.front()).record();
    });
  }
};

struct OrderForMemoryPass
    : FalliblePass<OrderForMemoryPass, spmd::impl::SpmdOrderForMemoryPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewritePerDevice(module, orderForMemory);
  }
};

struct CombineCollectivesPass
    : FalliblePass<CombineCollectivesPass,
                   spmd::impl::SpmdCombineCollectivesPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module) {
    return rewriteByCost(module, [&](func::FuncOp function, const Mesh &mesh,
                                     const Cluster &cluster) {
      combineCollectives(function.front(), mesh, cluster, maxBytes);
    });
  }
};

struct FormCollectiveMatmulsPass
    : FalliblePass<FormCollectiveMatmulsPass,
                   spmd::impl::SpmdFormCollectiveMatmulsPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteByCost(module, formCollectiveMatmuls);
  }
};

struct FormRingAttentionPass
    : FalliblePass<FormRingAttentionPass,
                   spmd::impl::SpmdFormRingAttentionPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteByCost(module, formRings);
  }
};

struct HideLatencyPass
    : FalliblePass<HideLatencyPass, spmd::impl::SpmdHideLatencyPassBase> {
  LogicalResult run(ModuleOp module) {
    return rewriteByCost(module, hideLatency);
  }
};

struct PrintSchedulePass
    : FalliblePass<PrintSchedulePass, spmd::impl::SpmdPrintSchedulePassBase> {
  LogicalResult run(ModuleOp module) {
    return rewritePerDevice(module, [&](func::FuncOp function) {
      Schedule schedule = Schedule::estimate(function, Mesh::of(module));
      llvm::errs() << "@" << function.getName() << " peaks at "
                   << schedule.getPeakBytes() << " bytes\n";
      schedule.print(llvm::errs());
    });
  }
};
} // namespace
