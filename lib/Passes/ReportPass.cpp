//===- ReportPass.cpp - Gather what a report says, and write it -----------===//

#include "PassSupport.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Report/Render.h"
#include "Spmd/Support/WriteFile.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::spmd {
#define GEN_PASS_DEF_SPMDREPORTPASS
#include "Spmd/Report/Passes.h.inc"
} // namespace mlir::spmd

using namespace mlir;
using namespace mlir::spmd;

static std::optional<std::pair<double, double>>
getPlanSeconds(func::FuncOp function) {
  auto cost = function->getAttrOfType<CostAttr>(kCostAttr);
  if (!cost)
    return std::nullopt;
  return std::pair(cost.getSeconds().getValueAsDouble(),
                   cost.getLowerBound().getValueAsDouble());
}

static bool isPlanned(ModuleOp module) {
  return llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return function->hasAttr(kPlannedAttr) || function->hasAttr(kPerDeviceAttr);
  });
}

namespace {
struct ReportPass : FalliblePass<ReportPass, spmd::impl::SpmdReportPassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module);

  bool needsWholeProgram() const {
    return advice != AdvicePolicy::Off || compare || !sweep.empty() ||
           !why.empty() || format == ReportFormat::Html;
  }
  /// MLIR has no accessor for them, but each option knows its owner.
  const mlir::detail::PassOptions &getOptions() const {
    return *(const mlir::detail::PassOptions *)*format.Subs.begin();
  }

  /// Set by `buildReport`. It takes the place of the file.
  std::function<void(StringRef)> receive;
  /// Of the pipeline, if the report has to run it.
  GatherPolicy gathers = GatherPolicy::Remark;
  bool overlaps = true;

private:
  LogicalResult planIfNeeded(ModuleOp module);
  FailureOr<Conditions> getConditions(func::FuncOp function);
  /// Adds what takes the whole program.
  LogicalResult investigate(func::FuncOp whole, const Conditions &conditions,
                            Findings &findings);
};
} // namespace

LogicalResult ReportPass::planIfNeeded(ModuleOp module) {
  bool hasPlan = isPlanned(module);
  // A host gives the report the options that it gave the pipeline.
  if (hasPlan && !receive &&
      (plan != PlanKind::Minimize || !mesh.empty() || devices != 0))
    return emitError(module.getLoc(),
                     "the program has its plan already, so the report takes no "
                     "plan=, mesh= or devices=");
  if (hasPlan)
    return prepare(module);
  PlanningFlags flags = getPlanningFlags();
  // Propagation keeps to no budget, but its plan can still be held against one.
  if (plan == PlanKind::Propagate)
    flags.memoryBudget.clear();
  // That a plan does not fit is among the things that a comparison finds out.
  flags.mustFit = !compare && sweep.empty();
  flags.overlaps = overlaps;
  flags.keepsSource = keepWhole || needsWholeProgram();
  return planModule(module, plan, flags, prices);
}

FailureOr<Conditions> ReportPass::getConditions(func::FuncOp function) {
  auto module = function->getParentOfType<ModuleOp>();
  FailureOr<PlannerOptions> options = getPlanningFlags().parse(module);
  FailureOr<Cluster> priced = prices.getCluster(module);
  if (failed(options) || failed(priced))
    return failure();
  if (!prices.cluster && (!cluster.empty() || !module->hasAttr(kClusterAttr)) &&
      failed(emitIfError(
          module.getLoc(),
          Cluster::load(cluster.empty() ? StringRef("h100") : cluster)
              .moveInto(*priced))))
    return failure();
  if (prices.model)
    priced = priced->withCostModel(prices.model);
  std::optional<int64_t> planned = getMemoryBudget(function);
  int64_t budget = planned && cluster.empty() ? *planned : priced->getMemory();
  return Conditions{*priced, options->memoryBudget.value_or(budget),
                    options->seconds, function->hasAttr(kOverlappedAttr)};
}

LogicalResult ReportPass::investigate(func::FuncOp whole,
                                      const Conditions &conditions,
                                      Findings &findings) {
  const Figures &own = findings.figures;
  if (own.devices == 1 && (compare || llvm::is_contained(sweep, "bandwidth")))
    return emitError(whole.getLoc(),
                     "the program has one device, so there is nothing to "
                     "compare; give it a mesh, or devices=N");
  std::vector<std::string> queries(why.begin(), why.end());
  if (queries.empty() && format == ReportFormat::Html)
    queries = {"all"};
  if (!queries.empty()) {
    FailureOr<std::vector<Trace>> traces =
        traceShardings(whole, queries, conditions.cluster);
    if (failed(traces))
      return failure();
    findings.traces = std::move(*traces);
  }
  // Other layouts start from the step as it was before it was split in time.
  auto source = whole->getParentOfType<ModuleOp>().lookupSymbol<func::FuncOp>(
      getSourceName(whole));
  if (!getPipelineAttr(whole))
    findings.advice = advise(whole, own, conditions, advice);
  else if (!source && (compare || !sweep.empty()))
    return emitError(
        whole.getLoc(),
        "compare and sweep need the program from before it was split into "
        "stages; plan it with keep-whole, or in the same command");
  else
    findings.advice.emplace();
  if (source)
    whole = source;
  if (compare)
    findings.comparison = spmd::compare(whole, own, conditions);
  for (auto [name, kind] : {std::pair("devices", SweepKind::Devices),
                            {"bandwidth", SweepKind::Bandwidth}})
    if (llvm::is_contained(sweep, name))
      findings.sweeps.push_back(
          spmd::sweep(whole, kind, own.devices, conditions));
  return success();
}

LogicalResult ReportPass::run(ModuleOp module) {
  for (const std::string &name : sweep)
    if (name != "devices" && name != "bandwidth")
      return emitError(module.getLoc()) << "there is no sweep of '" << name
                                        << "'; expected devices or bandwidth";
  if (!receive && failed(emitIfError(module.getLoc(), checkWritable(file))))
    return failure();
  bool runsPipeline = !isPlanned(module);
  if (failed(planIfNeeded(module)) ||
      failed(insertCollectives(module, gathers,
                               keepWhole || needsWholeProgram(), prices)) ||
      (runsPipeline && overlaps && failed(overlapModule(module, prices))))
    return failure();
  FailureOr<func::FuncOp> function = findEntry(module, entry);
  if (failed(function))
    return failure();
  Mesh devices = Mesh::of(module);
  FailureOr<Conditions> conditions = getConditions(*function);
  FailureOr<Schedule> schedule =
      Schedule::build(*function, devices, /*takesForeignOps=*/true);
  if (failed(conditions) || failed(schedule))
    return failure();

  // A per-device program that was written by hand has no origins yet.
  assignOrigins(*function);
  Simulation totals(*schedule, devices, conditions->cluster);
  Breakdown breakdown(*function, *schedule, totals, conditions->cluster);
  Figures figures(*function, totals, breakdown, conditions->memoryBudget);
  Findings findings{*function,
                    conditions->cluster,
                    devices,
                    totals,
                    breakdown,
                    figures,
                    conditions->memoryBudget,
                    getPlanSeconds(*function),
                    getLoads(*function, devices, conditions->cluster)};
  // It may have been saved and read since it was kept.
  ModuleOp kept = needsWholeProgram() ? getWholeProgram(module) : nullptr;
  if (kept && failed(prepare(kept)))
    return failure();
  auto whole =
      kept ? kept.lookupSymbol<func::FuncOp>(function->getName()) : nullptr;
  if (whole && !whole->hasAttr(kPlannedAttr))
    return emitError(whole.getLoc()) << "expected @" << kWholeProgramSymbol
                                     << " to hold a planned program";
  if (!whole && (compare || !sweep.empty() || !why.empty()))
    return emitError(function->getLoc(),
                     "compare, sweep and why need the whole program; give the "
                     "report the program from before it was partitioned, or "
                     "one that was partitioned with keep-whole");
  if (whole && failed(investigate(whole, *conditions, findings)))
    return failure();

  if (!keepWhole)
    dropWholeProgram(module);
  reportProgress(getContext(), "");
  auto print = format == ReportFormat::Json   ? printJson
               : format == ReportFormat::Html ? printHtml
                                              : printText;
  if (receive) {
    std::string text;
    llvm::raw_string_ostream os(text);
    print(findings, os);
    receive(text);
    return success();
  }
  return emitIfError(module.getLoc(), writeFile(file, [&](raw_ostream &os) {
                       print(findings, os);
                       return llvm::Error::success();
                     }));
}

/// Asks the passes before the report that ends `passes` for what it needs.
static void requestWholeProgram(OpPassManager &passes) {
  auto *report = dyn_cast<ReportPass>(&*std::prev(passes.end()));
  if (!report || !report->needsWholeProgram())
    return;
  // Only those that partition have the option, and the others refuse it.
  for (Pass &pass : llvm::drop_end(passes.getPasses()))
    if (pass.getArgument().starts_with("spmd-"))
      (void)pass.initializeOptions("keep-whole=true",
                                   [](const Twine &) { return failure(); });
}

void spmd::registerSpmdPasses() {
  registerSpmdTransformPasses();
  // The report is registered as a pipeline, so that it sees the passes before
  // it.
  ReportPass model;
  if (PassPipelineInfo::lookup(model.getArgument()))
    return;
  PassInfo report(model.getArgument(), model.getDescription(),
                  [] { return createSpmdReportPass(); });
  registerPassPipeline(
      model.getArgument(), model.getDescription(),
      [report](OpPassManager &passes, StringRef options,
               function_ref<LogicalResult(const Twine &)> onError) {
        if (failed(report.addToPipeline(passes, options, onError)))
          return failure();
        requestWholeProgram(passes);
        return success();
      },
      [](function_ref<void(const mlir::detail::PassOptions &)> visit) {
        visit(ReportPass().getOptions());
      });
}

void spmd::buildReport(OpPassManager &passes, const PipelineOptions &pipeline,
                       const ReportOptions &options,
                       std::function<void(StringRef)> receive) {
  SpmdReportPassOptions flags;
  flags.format = options.format;
  flags.entry = options.entry;
  flags.why.assign(options.why.begin(), options.why.end());
  flags.compare = options.compare;
  if (options.sweepsDevices)
    flags.sweep.push_back("devices");
  if (options.sweepsBandwidth)
    flags.sweep.push_back("bandwidth");
  flags.advice = options.advice;
  auto pass = std::make_unique<ReportPass>(flags);
  pass->setPlanningOptions(pipeline);
  pass->receive = std::move(receive);
  pass->gathers = pipeline.gathers;
  pass->overlaps = pipeline.overlap;
  passes.addPass(std::move(pass));
  requestWholeProgram(passes);
}
