//===- Spmd.cpp - The passes, for C ---------------------------------------===//

#include "Spmd-c/Spmd.h"
#include "Spmd/Conversion/Passes.h"
#include "Spmd/Passes.h"
#include "Spmd/Utils/Progress.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;
using namespace mlir::spmd;

DEFINE_C_API_PTR_METHODS(MlirSpmdCluster, Cluster)

void mlirSpmdRegisterDialects(MlirDialectRegistry registry) {
  spmd::registerDialects(*unwrap(registry));
}

void mlirSpmdRegisterPasses() {
  registerSpmdPasses();
  registerSpmdConversionPasses();
}

static MlirSpmdCluster handOver(llvm::Expected<Cluster> cluster,
                                MlirStringCallback onError, void *userData) {
  if (cluster)
    return wrap(new Cluster(std::move(*cluster)));
  std::string message = toString(cluster.takeError());
  if (onError)
    onError(wrap(StringRef(message)), userData);
  return {};
}

MlirSpmdCluster mlirSpmdClusterLoad(MlirStringRef nameOrPath,
                                    MlirStringCallback onError,
                                    void *userData) {
  return handOver(Cluster::load(unwrap(nameOrPath)), onError, userData);
}

MlirSpmdCluster mlirSpmdClusterParse(MlirStringRef json,
                                     MlirStringCallback onError,
                                     void *userData) {
  return handOver(Cluster::parse(unwrap(json)), onError, userData);
}

void mlirSpmdClusterDestroy(MlirSpmdCluster cluster) { delete unwrap(cluster); }

namespace {
struct CallbackModel : CostModel {
  explicit CallbackModel(MlirSpmdCostModel callbacks) : callbacks(callbacks) {}

  double getCollectiveSeconds(const Call &call,
                              double modelled) const override {
    if (!callbacks.getCollectiveSeconds)
      return modelled;
    static_assert(int(CollectiveKind::Permute) == MlirSpmdPermute);
    SmallVector<int64_t> devices = call.group.sorted().getGroup();
    return callbacks.getCollectiveSeconds(
        MlirSpmdCollectiveKind(call.kind), devices.size(), devices.data(),
        call.bytes, modelled, callbacks.userData);
  }
  double getComputeSeconds(double flops, Type elementType, double bytes,
                           double modelled) const override {
    if (!callbacks.getComputeSeconds)
      return modelled;
    return callbacks.getComputeSeconds(flops, wrap(elementType), bytes,
                                       modelled, callbacks.userData);
  }

  MlirSpmdCostModel callbacks;
};
} // namespace

/// Sets `result` to the one of `choices` that `given` numbers, if any does.
template <typename T, typename CEnum>
static bool choose(const CEnum &given, std::initializer_list<T> choices,
                   T &result) {
  // C lets an enum hold any integer, which C++ may not read as that enum.
  std::underlying_type_t<CEnum> number;
  std::memcpy(&number, &given, sizeof(number));
  if (size_t(number) >= choices.size())
    return false;
  result = choices.begin()[number];
  return true;
}

static bool isList(intptr_t count, const void *items) {
  return count == 0 || (count > 0 && items);
}

static std::optional<PipelineOptions>
convert(const MlirSpmdPipelineOptions *given) {
  PipelineOptions options;
  if (!given)
    return options;
  if (!choose(given->plan, {PlanKind::Minimize, PlanKind::Propagate},
              options.plan) ||
      !choose(given->gathers,
              {GatherPolicy::Remark, GatherPolicy::Ignore, GatherPolicy::Error},
              options.gathers) ||
      !choose(given->recompute, {RecomputePolicy::Auto, RecomputePolicy::None},
              options.recompute) ||
      !choose(given->schedule,
              {SchedulePolicy::Auto, SchedulePolicy::OneForwardOneBackward,
               SchedulePolicy::Interleaved, SchedulePolicy::ZeroBubble,
               SchedulePolicy::GPipe, SchedulePolicy::SharedLoss},
              options.schedule) ||
      !isList(given->numMeshAxes, given->meshAxes))
    return std::nullopt;
  options.overlap = !given->skipOverlap;
  if (given->cluster.ptr)
    options.cluster = *unwrap(given->cluster);
  if (given->costModel.getCollectiveSeconds ||
      given->costModel.getComputeSeconds)
    options.costModel = std::make_shared<CallbackModel>(given->costModel);
  if (given->memoryBudget != 0)
    options.memoryBudget = given->memoryBudget;
  for (MlirSpmdMeshAxis axis : ArrayRef(given->meshAxes, given->numMeshAxes))
    options.mesh.push_back({unwrap(axis.name).str(), axis.size});
  options.devices = given->devices;
  options.seconds = given->seconds;
  options.microbatches = given->microbatches;
  options.stages = given->stages;
  options.stageAxis = unwrap(given->stageAxis).str();
  options.interleave = given->interleave;
  return options;
}

static std::optional<ReportOptions>
convert(const MlirSpmdReportOptions *given) {
  ReportOptions options;
  if (!given)
    return options;
  if (!choose(given->format,
              {ReportFormat::Text, ReportFormat::Json, ReportFormat::Html},
              options.format) ||
      !choose(given->advice,
              {AdvicePolicy::Auto, AdvicePolicy::Full, AdvicePolicy::Off},
              options.advice) ||
      !isList(given->numWhy, given->why))
    return std::nullopt;
  options.entry = unwrap(given->entry).str();
  for (MlirStringRef query : ArrayRef(given->why, given->numWhy))
    options.why.push_back(unwrap(query).str());
  options.compare = given->compare;
  options.sweepsDevices = given->sweepsDevices;
  options.sweepsBandwidth = given->sweepsBandwidth;
  return options;
}

/// MLIR ends the process when a pass is added to a manager of other ops.
static bool isForModules(MlirOpPassManager passes) {
  std::optional<StringRef> name = unwrap(passes)->getOpName();
  return !name || name == ModuleOp::getOperationName();
}

MlirLogicalResult
mlirSpmdBuildPipeline(MlirOpPassManager passes,
                      const MlirSpmdPipelineOptions *options) {
  std::optional<PipelineOptions> converted = convert(options);
  if (!converted || !isForModules(passes))
    return mlirLogicalResultFailure();
  buildPipeline(*unwrap(passes), *converted);
  return mlirLogicalResultSuccess();
}

MlirLogicalResult mlirSpmdBuildReport(MlirOpPassManager passes,
                                      const MlirSpmdPipelineOptions *pipeline,
                                      const MlirSpmdReportOptions *options,
                                      MlirStringCallback receive,
                                      void *userData) {
  std::optional<PipelineOptions> planning = convert(pipeline);
  std::optional<ReportOptions> reporting = convert(options);
  if (!planning || !reporting || !receive || !isForModules(passes))
    return mlirLogicalResultFailure();
  buildReport(*unwrap(passes), *planning, *reporting,
              [=](StringRef text) { receive(wrap(text), userData); });
  return mlirLogicalResultSuccess();
}

void mlirSpmdSetProgressCallback(MlirContext context,
                                 MlirStringCallback callback, void *userData) {
  setProgressCallback(*unwrap(context), [=](StringRef activity) {
    if (callback)
      callback(wrap(activity), userData);
  });
}

MlirPass mlirSpmdCreateToMpiPass() {
  return wrap(createSpmdToMpiPass().release());
}
