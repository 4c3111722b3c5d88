//===- Passes.h - The passes, and the pipeline ------------------*- C++ -*-===//

#ifndef SPMD_PASSES_H
#define SPMD_PASSES_H

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Support/Policies.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"

namespace mlir::spmd {

enum class Switch { Off, On };
enum class ReportFormat { Text, Json, Html };

#define GEN_PASS_DECL
#include "Spmd/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "Spmd/Passes.h.inc"
#define GEN_PASS_DECL
#include "Spmd/Report/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "Spmd/Report/Passes.h.inc"

/// Registers all the passes, for the command line and for textual pipelines.
void registerSpmdPasses();

struct MeshAxis {
  std::string name;
  int64_t size;
};

/// The options of `--spmd-pipeline` as values, and a cost model.
struct PipelineOptions {
  PlanKind plan = PlanKind::Minimize;
  bool overlap = true;
  GatherPolicy gathers = GatherPolicy::Remark;
  /// By default the module's, or else `h100`.
  std::optional<Cluster> cluster;
  /// Has the last word on the cluster's prices.
  std::shared_ptr<const CostModel> costModel;
  /// In bytes, for one device. By default, the cluster's memory.
  std::optional<int64_t> memoryBudget;
  /// For a program with no mesh: its axes, or how many devices to choose one
  /// for.
  std::vector<MeshAxis> mesh;
  int64_t devices = 0;
  /// A deadline for each solve, or 0 for the same plan on every machine.
  double seconds = 0;
  PartialSums partialSums = PartialSums::Auto;
  /// Into how many parts the batch is split in time, or 0 to let the planner
  /// choose.
  int64_t microbatches = 0;
  RecomputePolicy recompute = RecomputePolicy::Auto;
  Engine engine = Engine::Runtime;
  /// With `devices`, the number of pipeline stages, or 0 to let the planner
  /// choose.
  int64_t stages = 0;
  /// With a mesh, the axis that holds the stages, if any.
  std::string stageAxis;
  /// How many chunks of layers each stage has, or 0 to let the planner choose.
  int64_t interleave = 0;
  SchedulePolicy schedule = SchedulePolicy::Auto;
  /// How many times its even share of routed tokens the busiest device gets, or
  /// 0 for what the function says.
  double skew = 0;
};

/// Adds what takes a module to its per-device program. Options that are out of
/// range become errors when it runs.
void buildPipeline(OpPassManager &passes, const PipelineOptions &options = {});

/// The options of `--spmd-report` as values.
struct ReportOptions {
  ReportFormat format = ReportFormat::Text;
  std::string entry;
  std::vector<std::string> why;
  bool compare = false, sweepsDevices = false, sweepsBandwidth = false;
  AdvicePolicy advice = AdvicePolicy::Auto;
};

/// Adds a pass that hands `receive` the report, on the thread that runs it.
/// `pipeline` gives the prices, and plans a program that has no plan yet.
void buildReport(OpPassManager &passes, const PipelineOptions &pipeline,
                 const ReportOptions &options,
                 std::function<void(StringRef)> receive);

/// Puts the names that values have in `text`, which MLIR's parser forgets, into
/// their locations. `path` is what locations call that text.
std::unique_ptr<Pass> createNameValuesPass(StringRef path, StringRef text);

/// For the end of a pipeline whose output is saved: copies origins from
/// locations, which are not printed, to attributes.
std::unique_ptr<Pass> createSaveOriginsPass();

/// Prints how many ops, collectives and kernels the program has after each
/// pass. MLIR's own statistics count nothing in a release build of LLVM.
std::unique_ptr<PassInstrumentation> createStatisticsPrinter(raw_ostream &os);

/// Registers the dialects that programs use, and their sharding rules.
void registerDialects(DialectRegistry &registry);

} // namespace mlir::spmd

#endif // SPMD_PASSES_H
