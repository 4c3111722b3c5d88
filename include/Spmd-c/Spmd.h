//===- Spmd.h - The passes, for C ---------------------------------*- C -*-===//

#ifndef SPMD_C_SPMD_H
#define SPMD_C_SPMD_H

#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Registers `spmd`, the dialects that programs use, and their sharding rules.
MLIR_CAPI_EXPORTED void mlirSpmdRegisterDialects(MlirDialectRegistry registry);
/// Lets `mlirParsePassPipeline` find the passes by name.
MLIR_CAPI_EXPORTED void mlirSpmdRegisterPasses(void);

/// A model of devices and links. The caller destroys it.
typedef struct {
  void *ptr;
} MlirSpmdCluster;

/// Both give a null `ptr` on failure, after telling `onError`, if it is set.
/// The first takes `h100`, `a100`, `host` or the path of a cluster file.
MLIR_CAPI_EXPORTED MlirSpmdCluster mlirSpmdClusterLoad(
    MlirStringRef nameOrPath, MlirStringCallback onError, void *userData);
MLIR_CAPI_EXPORTED MlirSpmdCluster mlirSpmdClusterParse(
    MlirStringRef json, MlirStringCallback onError, void *userData);
MLIR_CAPI_EXPORTED void mlirSpmdClusterDestroy(MlirSpmdCluster cluster);

typedef enum {
  MlirSpmdAllReduce,
  MlirSpmdAllGather,
  MlirSpmdReduceScatter,
  MlirSpmdAllToAll,
  MlirSpmdPermute
} MlirSpmdCollectiveKind;

/// As `CostModel` in Spmd/Cost/Cluster.h. A null function keeps the cluster's
/// prices. `userData` must last as long as the pass manager.
typedef struct {
  /// `devices` is the group of device 0.
  double (*getCollectiveSeconds)(MlirSpmdCollectiveKind kind,
                                 intptr_t numDevices, const int64_t *devices,
                                 int64_t bytes, double modelled,
                                 void *userData);
  double (*getComputeSeconds)(double flops, MlirType elementType, double bytes,
                              double modelled, void *userData);
  void *userData;
} MlirSpmdCostModel;

typedef enum { MlirSpmdPlanMinimize, MlirSpmdPlanPropagate } MlirSpmdPlanKind;
typedef enum {
  MlirSpmdGathersRemark,
  MlirSpmdGathersIgnore,
  MlirSpmdGathersError
} MlirSpmdGatherPolicy;
typedef enum {
  MlirSpmdRecomputeAuto,
  MlirSpmdRecomputeNone
} MlirSpmdRecomputePolicy;

typedef enum {
  MlirSpmdScheduleAuto,
  MlirSpmdSchedule1F1B,
  MlirSpmdScheduleInterleaved,
  MlirSpmdScheduleZeroBubble,
  MlirSpmdScheduleGPipe,
  MlirSpmdScheduleSharedLoss
} MlirSpmdSchedulePolicy;

typedef struct {
  MlirStringRef name;
  int64_t size;
} MlirSpmdMeshAxis;

/// As `PipelineOptions` in Spmd/Passes.h. Zero is the default of every field.
typedef struct {
  MlirSpmdPlanKind plan;
  bool skipOverlap;
  MlirSpmdGatherPolicy gathers;
  MlirSpmdCluster cluster;
  MlirSpmdCostModel costModel;
  int64_t memoryBudget;
  intptr_t numMeshAxes;
  const MlirSpmdMeshAxis *meshAxes;
  int64_t devices;
  double seconds;
  int64_t microbatches;
  MlirSpmdRecomputePolicy recompute;
  int64_t stages;
  MlirStringRef stageAxis;
  int64_t interleave;
  MlirSpmdSchedulePolicy schedule;
} MlirSpmdPipelineOptions;

typedef enum {
  MlirSpmdReportText,
  MlirSpmdReportJson,
  MlirSpmdReportHtml
} MlirSpmdReportFormat;
typedef enum {
  MlirSpmdAdviceAuto,
  MlirSpmdAdviceFull,
  MlirSpmdAdviceOff
} MlirSpmdAdvicePolicy;

/// As `ReportOptions` in Spmd/Passes.h. Zero is the default of every field.
typedef struct {
  MlirSpmdReportFormat format;
  MlirStringRef entry;
  intptr_t numWhy;
  const MlirStringRef *why;
  bool compare, sweepsDevices, sweepsBandwidth;
  MlirSpmdAdvicePolicy advice;
} MlirSpmdReportOptions;

// The next two copy their options, which may be null. They fail, and add
// nothing, for an unknown enumerator, a negative count, a missing pointer, or
// passes that are not for a module. Other mistakes are diagnostics of the run.

/// Adds what takes a module to its per-device program.
MLIR_CAPI_EXPORTED MlirLogicalResult mlirSpmdBuildPipeline(
    MlirOpPassManager passes, const MlirSpmdPipelineOptions *options);
/// Adds a pass that hands `receive` the whole report, in one call.
MLIR_CAPI_EXPORTED MlirLogicalResult mlirSpmdBuildReport(
    MlirOpPassManager passes, const MlirSpmdPipelineOptions *pipeline,
    const MlirSpmdReportOptions *options, MlirStringCallback receive,
    void *userData);

/// Makes the passes in `context` tell `callback` what they are doing, or give
/// it an empty string once they stop. Any thread may call it, but only one at a
/// time. A null one ends the calls.
MLIR_CAPI_EXPORTED void mlirSpmdSetProgressCallback(MlirContext context,
                                                    MlirStringCallback callback,
                                                    void *userData);

/// `--spmd-to-mpi`, for the caller to give to a pass manager.
MLIR_CAPI_EXPORTED MlirPass mlirSpmdCreateToMpiPass(void);

#ifdef __cplusplus
}
#endif

#endif // SPMD_C_SPMD_H
