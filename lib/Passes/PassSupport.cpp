//===- PassSupport.cpp - What the passes are made of ----------------------===//

#include "PassSupport.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Report/Summary.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Transforms/FindAttention.h"
#include "Spmd/Transforms/Localize.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/Stages.h"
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
  for (auto function : module.getOps<func::FuncOp>()) {
    Resharder resharder(mesh, *cluster, getStageAxes(function, mesh));
    if (failed(verifyTotalBytes(function)) ||
        (!function->hasAttr(kPerDeviceAttr) &&
         failed(rewrite(function, resharder))))
      return failure();
  }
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
  for (auto [name, text, count] :
       {std::tuple("microbatches", &microbatches, &options.microbatches),
        {"stages", &stages, &options.stages},
        {"interleave", &interleave, &options.interleave}})
    if (*text != "auto" &&
        (!llvm::to_integer(*text, count->emplace(), 10) || **count < 1))
      return emitError(module.getLoc())
             << name << "=" << *text
             << " is neither a positive number nor auto";
  if (skew != 0 && !(skew >= 1 && skew <= kMaxDevices))
    return emitError(module.getLoc())
           << "skew=" << llvm::formatv("{0}", llvm::format("%g", skew)).str()
           << " is not from 1 to " << kMaxDevices;
  options.recompute = recompute;
  options.schedule = schedule;
  if (!stageAxis.empty())
    options.stageAxis = StringAttr::get(module.getContext(), stageAxis);
  if (seconds > 0)
    options.seconds = seconds;
  if (!memoryBudget.empty() &&
      failed(
          emitIfError(module.getLoc(),
                      parseBytes(memoryBudget).moveInto(options.memoryBudget))))
    return failure();
  return options;
}

LogicalResult spmd::prepareUnless(bool isPrepared, ModuleOp module,
                                  MeshAttr mesh) {
  if (!isPrepared)
    return prepare(module, mesh);
  dropPrivateFunctions(module);
  return success();
}

LogicalResult spmd::recordCluster(ModuleOp module, StringRef name) {
  if (name.empty() && module->hasAttr(kClusterAttr))
    return success();
  llvm::Expected<Cluster> loaded = Cluster::load(name.empty() ? "h100" : name);
  if (!loaded)
    return emitIfError(module.getLoc(), loaded.takeError());
  loaded->record(module);
  return success();
}

/// Adds a function like `function` to the whole program that `module` keeps.
/// Returns its body, which is empty.
static Region &addToWholeProgram(ModuleOp module, func::FuncOp function) {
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

/// Checks the options about stages against one another and the mesh. An axis of
/// size 1 holds none.
static LogicalResult resolveStages(ModuleOp module, PlannerOptions &options) {
  Mesh mesh = Mesh::of(module);
  ArrayRef<StringAttr> names = mesh.getAttr().getNames();
  auto fail = [&] { return emitError(module.getLoc()); };
  bool choosesMesh = options.devices && names.empty();
  if (StringAttr axis = options.stageAxis) {
    if (!llvm::is_contained(names, axis))
      return fail() << "stage-axis=" << axis.getValue() << " is not an axis of "
                    << (names.empty()
                            ? "any mesh; with devices=, give stages=N"
                            : "the mesh " + spellMesh(mesh.getAttr()));
    int64_t size = mesh.find(axis).getSize();
    if (std::exchange(options.stages, std::nullopt).value_or(size) != size)
      return fail() << "stages= differs from the size of the axis " << axis
                    << ", which is " << size;
    if (size == 1)
      options.stageAxis = nullptr;
  } else if (options.stages > 1 && !choosesMesh) {
    return fail() << "stages=" << *options.stages
                  << " needs devices=N and a program with no mesh; on a mesh, "
                     "name an axis with stage-axis=";
  } else if (options.stages && choosesMesh &&
             *options.devices % *options.stages != 0) {
    return fail() << "stages=" << *options.stages
                  << " does not divide devices=" << *options.devices;
  } else if (options.interleave > 1 && (!choosesMesh || options.stages == 1)) {
    return fail() << "interleave=" << *options.interleave
                  << " needs pipeline stages; give stage-axis= or stages=";
  }
  if (options.schedule == SchedulePolicy::OneForwardOneBackward &&
      !options.interleave)
    options.interleave = 1;
  if (options.interleave > 1 &&
      llvm::is_contained({SchedulePolicy::ZeroBubble, SchedulePolicy::GPipe},
                         options.schedule))
    return fail() << "schedule=" << spellPolicy(options.schedule)
                  << " has one chunk for each stage, so it takes no interleave="
                  << *options.interleave;
  return success();
}

/// With propagation, a function is split in time only as the options say.
static LogicalResult splitAsAsked(func::FuncOp function,
                                  const PlannerOptions &options) {
  auto done = function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr);
  int64_t count = options.microbatches.value_or(done ? done.getInt() : 1);
  if (!options.stageAxis || getPipelineAttr(function)) {
    if (failed(splitIntoMicrobatches(function, count)))
      return failure();
    dispatchRows(function, Mesh::of(function).getNumDevices() > 1);
    return success();
  }
  return formPipeline(
      function, Mesh::of(function), count,
      {options.stageAxis, options.interleave.value_or(1), options.schedule});
}

/// Spreads the loops that map over a dimension which the annotations split.
static LogicalResult spreadSplitLoops(func::FuncOp function) {
  Mesh mesh = Mesh::of(function);
  std::optional<DenseMap<Value, int64_t>> ways;
  bool hasFailed = false;
  spreadMapLoops(function, [&](Value table) {
    if (!ways) {
      ways.emplace();
      FailureOr<std::unique_ptr<Graph>> graph = Graph::build(function, mesh);
      if ((hasFailed = failed(graph)))
        return int64_t(1);
      for (auto [tensor, sharding] :
           llvm::zip((*graph)->tensors, propagateToFixedPoint(**graph)))
        if (tensor.value && !sharding.dims.empty())
          (*ways)[tensor.value] = sharding.dims.front().getSize();
    }
    return ways->lookup_or(table, 1);
  });
  return failure(hasFailed);
}

LogicalResult spmd::planModule(ModuleOp module, PlanKind kind,
                               const PlanningFlags &flags, const Prices &prices,
                               OverlappedFunctions *overlapped) {
  Location loc = module.getLoc();
  FailureOr<MeshAttr> mesh = parseMesh(flags.mesh, loc);
  if (failed(mesh))
    return failure();
  FailureOr<PlannerOptions> options = flags.parse(module);
  if (failed(options))
    return failure();
  options->overlapped = overlapped;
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
  if (failed(cluster) || failed(prepareUnless(flags.isPrepared, module, *mesh)))
    return failure();
  if (failed(verifyForeignRules(module)) ||
      failed(resolveStages(module, *options)))
    return failure();
  SmallVector<std::pair<func::FuncOp, OwningOpRef<func::FuncOp>>> sources;
  int64_t devices = options->devices.value_or(Mesh::of(module).getNumDevices());
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function->hasAttr(kPerDeviceAttr))
      continue;
    removePlan(function);
    if (flags.engine == Engine::Xla)
      function->setAttr(kOnXlaAttr, UnitAttr::get(module.getContext()));
    if (flags.skew != 0)
      function->setAttr(kSkewAttr, Builder(module).getF64FloatAttr(flags.skew));
    localize(function);
    if (failed(spreadSplitLoops(function)))
      return failure();
    findAttention(function);
    if (failed(verifyTotalBytes(function)))
      return failure();
    if (devices > 1)
      widenAccumulators(function, flags.partialSums == PartialSums::F32);
    if (flags.keepsSource && !function->hasAttr(kMicrobatchesAttr))
      sources.emplace_back(function, function.clone());
    if (kind == PlanKind::Propagate && failed(splitAsAsked(function, *options)))
      return failure();
  }
  if (failed(kind == PlanKind::Propagate
                 ? forEachWholeFunction(module, prices, planByPropagation)
                 : minimizeReshards(module, *cluster, *options)))
    return failure();
  for (auto &[function, source] : sources) {
    if (!function->hasAttr(kMicrobatchesAttr))
      continue;
    source->setName(getSourceName(function));
    addToWholeProgram(module, *source).takeBody(source->getBody());
  }
  return success();
}

std::string spmd::getSourceName(func::FuncOp function) {
  return (function.getName() + ".source").str();
}

static func::FuncOp findOverlapped(const OverlappedFunctions *overlapped,
                                   func::FuncOp function) {
  if (!overlapped)
    return {};
  auto found = overlapped->find(function.getNameAttr());
  return found == overlapped->end() ? func::FuncOp() : *found->second;
}

LogicalResult spmd::insertCollectives(ModuleOp module, GatherPolicy gathers,
                                      bool keepsWhole, const Prices &prices,
                                      const OverlappedFunctions *overlapped) {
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
        Region *kept =
            keepsWhole ? &addToWholeProgram(module, function) : nullptr;
        if (failed(partition(function, resharder, gathers, kept)) ||
            failed(verifyLowerable(function, isForeign)))
          return failure();
        if (function->hasAttr(kOnXlaAttr))
          evenOutBoundary(function, resharder);
        if (findOverlapped(overlapped, function))
          orderForMemory(function);
        else
          arrange(function, resharder.getMesh(), resharder.getCluster());
        return success();
      });
}

LogicalResult spmd::partitionModule(ModuleOp module, bool keepsWhole) {
  return success(
      succeeded(prepare(module)) &&
      succeeded(insertCollectives(module, GatherPolicy::Remark, keepsWhole)));
}

LogicalResult spmd::overlapModule(ModuleOp module, const Prices &prices,
                                  const OverlappedFunctions *overlapped) {
  FailureOr<Cluster> cluster = prices.getCluster(module);
  if (failed(cluster))
    return failure();
  for (auto function : module.getOps<func::FuncOp>()) {
    func::FuncOp done = findOverlapped(overlapped, function);
    if (!done) {
      overlap(function, Mesh::of(module), *cluster);
      continue;
    }
    function.getBody().takeBody(done.getBody());
    if (Attribute mark = done->getAttr(kOverlappedAttr))
      function->setAttr(kOverlappedAttr, mark);
  }
  return success();
}
