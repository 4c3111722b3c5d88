//===- PassSupport.cpp - What the passes are made of ----------------------===//

#include "PassSupport.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Report/Summary.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Transforms/FindAttention.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

FailureOr<Cluster> Prices::getCluster(ModuleOp module) const {
  if (cluster && !cluster->hasLinks())
    return emitError(module.getLoc(),
                     "the cluster is empty; load or parse one");
  FailureOr<Cluster> found =
      cluster ? FailureOr<Cluster>(*cluster) : Cluster::of(module);
  if (failed(found))
    return failure();
  return model ? found->withCostModel(model) : *found;
}

/// Everything that follows trusts the rules, and a host's may be wrong.
static LogicalResult verifyForeignRules(ModuleOp module) {
  bool isValid = true;
  for (auto function : module.getOps<func::FuncOp>())
    walkProgram(function.front(), [&](Operation *op) {
      isValid &= !isForeign(op) || succeeded(verifyShardingRule(op));
    });
  return success(isValid);
}

/// Runs `rewrite` on each function of a prepared module that is not
/// partitioned.
static LogicalResult forEachWholeFunction(
    ModuleOp module, const Prices &prices,
    function_ref<LogicalResult(func::FuncOp, Resharder &)> rewrite) {
  FailureOr<Cluster> cluster = prices.getCluster(module);
  if (failed(cluster) || failed(verifyForeignRules(module)))
    return failure();
  Mesh mesh = Mesh::of(module);
  Resharder resharder(mesh, *cluster);
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(verifyTotalBytes(function)) ||
        (!function->hasAttr(kPerDeviceAttr) &&
         failed(rewrite(function, resharder))))
      return failure();
  return success();
}

FailureOr<PlannerOptions> PlanningFlags::parse(ModuleOp module) const {
  PlannerOptions options{.mustFit = mustFit, .leavesRoomForOverlap = overlaps};
  if (devices < 0 || devices > kMaxDevices)
    return emitError(module.getLoc())
           << "devices=" << devices << " is not from 1 to " << kMaxDevices;
  if (devices > 0)
    options.devices = devices;
  if (!std::isfinite(seconds) || seconds < 0)
    return emitError(module.getLoc())
           << "seconds="
           << llvm::formatv("{0}", llvm::format("%g", seconds)).str()
           << " is no deadline; expected a positive number, or 0 for none";
  if (int64_t count; microbatches != "auto") {
    if (!llvm::to_integer(microbatches, count, 10) || count < 1)
      return emitError(module.getLoc())
             << "microbatches=" << microbatches
             << " is neither a positive number nor auto";
    options.microbatches = count;
  }
  options.recompute = recompute;
  if (stages != "auto" && stages != "1")
    return emitError(module.getLoc())
           << "stages=" << stages
           << " asks for pipeline parallelism, which is not supported; "
              "expected 1 or auto";
  if (seconds > 0)
    options.seconds = seconds;
  if (!memoryBudget.empty() &&
      failed(
          emitIfError(module.getLoc(),
                      parseBytes(memoryBudget).moveInto(options.memoryBudget))))
    return failure();
  return options;
}

LogicalResult spmd::resume(ModuleOp module) { return inlineCalls(module); }

LogicalResult spmd::recordCluster(ModuleOp module, StringRef name) {
  if (name.empty() && module->hasAttr(kClusterAttr))
    return success();
  llvm::Expected<Cluster> loaded = Cluster::load(name.empty() ? "h100" : name);
  if (!loaded)
    return emitIfError(module.getLoc(), loaded.takeError());
  loaded->record(module);
  return success();
}

LogicalResult spmd::splitIntoMicrobatches(func::FuncOp function,
                                          int64_t count) {
  auto refuse = [&] {
    return emitError(function.getLoc())
           << "cannot split @" << function.getName() << " into " << count
           << " micro-batches: ";
  };
  if (auto done = function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr))
    return done.getInt() == count ? success()
                                  : refuse() << "it has been split into "
                                             << done.getInt() << " already";
  if (count == 1)
    return success();
  std::optional<Batch> batch = findBatch(function);
  if (!batch)
    return refuse() << "no argument has a dimension along which its ops can "
                       "run in parts";
  if (count < 1 || batch->size % count != 0 ||
      !splitBatch(function, *batch, count))
    return refuse() << "the batch is dimension " << batch->dim << " of "
                    << describe(function.getArgument(batch->argument))
                    << ", and its size of " << batch->size
                    << " cannot be divided so";
  if (auto reason = function->getAttrOfType<StringAttr>(kReasonAttr))
    emitRemark(function.getLoc(), reason.getValue());
  return success();
}

LogicalResult spmd::planModule(ModuleOp module, PlanKind kind,
                               const PlanningFlags &flags,
                               const Prices &prices) {
  Location loc = module.getLoc();
  FailureOr<MeshAttr> mesh = parseMesh(flags.mesh, loc);
  if (failed(mesh))
    return failure();
  FailureOr<PlannerOptions> options = flags.parse(module);
  if (failed(options))
    return failure();
  if (kind == PlanKind::Propagate &&
      (options->devices || options->memoryBudget))
    return emitError(loc, "plan=propagate cannot choose a mesh or keep to a "
                          "budget; use plan=minimize");

  if (prices.cluster)
    prices.cluster->record(module);
  if ((!flags.cluster.empty() || prices.model || kind == PlanKind::Minimize) &&
      failed(recordCluster(module, flags.cluster)))
    return failure();
  FailureOr<Cluster> cluster = prices.getCluster(module);
  if (failed(cluster) ||
      failed(flags.isPrepared ? resume(module) : prepare(module, *mesh)))
    return failure();
  if (failed(verifyForeignRules(module)))
    return failure();
  int64_t devices = options->devices.value_or(Mesh::of(module).getNumDevices());
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function->hasAttr(kPerDeviceAttr))
      continue;
    removePlan(function);
    if (flags.engine == Engine::Xla)
      function->setAttr(kOnXlaAttr, UnitAttr::get(module.getContext()));
    findAttention(function);
    if (failed(verifyTotalBytes(function)))
      return failure();
    if (devices > 1)
      widenAccumulators(function, flags.partialSums == PartialSums::F32);
    if (options->microbatches &&
        failed(splitIntoMicrobatches(function, *options->microbatches)))
      return failure();
  }
  if (kind == PlanKind::Propagate)
    return forEachWholeFunction(module, prices, planByPropagation);
  return minimizeReshards(module, *cluster, *options);
}

/// Adds a function like `function` to the whole program that its module keeps.
/// Returns its body, which is empty.
static Region &addToWholeProgram(func::FuncOp function) {
  auto module = function->getParentOfType<ModuleOp>();
  ModuleOp whole = getWholeProgram(module);
  if (!whole) {
    module.push_back(
        whole = ModuleOp::create(module.getLoc(), kWholeProgramSymbol));
    whole.push_back((*module.getOps<MeshOp>().begin()).clone());
  }
  func::FuncOp kept = function.cloneWithoutRegions();
  whole.push_back(kept);
  return kept.getBody();
}

LogicalResult spmd::insertCollectives(ModuleOp module, GatherPolicy gathers,
                                      bool keepsWhole, const Prices &prices) {
  return forEachWholeFunction(
      module, prices, [&](func::FuncOp function, Resharder &resharder) {
        if (!function->hasAttr(kPlannedAttr)) {
          if (resharder.getMesh().getNumDevices() > 1)
            widenAccumulators(function);
          if (failed(planByPropagation(function, resharder)))
            return failure();
        }
        recordSummary(function, resharder.getMesh());
        // The old body is moved and not copied, so keeping it takes no time.
        Region *kept = keepsWhole ? &addToWholeProgram(function) : nullptr;
        if (failed(partition(function, resharder, gathers, kept)) ||
            failed(verifyLowerable(function, isForeign)))
          return failure();
        if (function->hasAttr(kOnXlaAttr))
          evenOutBoundary(function, resharder);
        arrange(function, resharder.getMesh(), resharder.getCluster());
        return success();
      });
}

LogicalResult spmd::partitionModule(ModuleOp module, bool keepsWhole) {
  return success(
      succeeded(prepare(module)) &&
      succeeded(insertCollectives(module, GatherPolicy::Remark, keepsWhole)));
}

LogicalResult spmd::overlapModule(ModuleOp module, const Prices &prices) {
  FailureOr<Cluster> cluster = prices.getCluster(module);
  if (failed(cluster))
    return failure();
  for (auto function : module.getOps<func::FuncOp>())
    overlap(function, Mesh::of(module), *cluster);
  return success();
}
