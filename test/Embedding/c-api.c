//===- c-api.c - Plan a program from C ------------------------------------===//

#include "Spmd-c/Spmd.h"
#include "mlir-c/Diagnostics.h"

#include <stdio.h>

#define TEXT(literal) mlirStringRefCreateFromCString(literal)

static const char *const kProgram =
    "func.func @main(%a: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {"
    "  %0 = math.exp %a : tensor<1024x1024xf32>"
    "  return %0 : tensor<1024x1024xf32>"
    "}";

static void print(MlirStringRef text, void *userData) {
  fwrite(text.data, 1, text.length, stdout);
}

static MlirLogicalResult printDiagnostic(MlirDiagnostic diagnostic,
                                         void *userData) {
  mlirDiagnosticPrint(diagnostic, print, NULL);
  puts("");
  return mlirLogicalResultSuccess();
}

/// Runs and destroys `passes`, and prints the result.
static void run(MlirContext context, MlirPassManager passes, const char *text) {
  MlirModule module = mlirModuleCreateParse(context, TEXT(text));
  MlirOperation op = mlirModuleGetOperation(module);
  if (mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, op)))
    mlirOperationPrint(op, print, NULL);
  else
    puts("failed");
  mlirModuleDestroy(module);
  mlirPassManagerDestroy(passes);
}

static void planOnMesh(MlirContext context, int64_t budget) {
  MlirSpmdMeshAxis axes[] = {{TEXT("dp"), 2}, {TEXT("tp"), 2}};
  MlirSpmdCluster cluster = mlirSpmdClusterLoad(TEXT("a100"), print, NULL);
  MlirSpmdPipelineOptions options = {.cluster = cluster,
                                     .memoryBudget = budget,
                                     .numMeshAxes = 2,
                                     .meshAxes = axes};
  MlirPassManager passes = mlirPassManagerCreate(context);
  mlirSpmdBuildPipeline(mlirPassManagerGetAsOpPassManager(passes), &options);
  mlirSpmdClusterDestroy(cluster);
  run(context, passes, kProgram);
}

static double priceCollective(MlirSpmdCollectiveKind kind, intptr_t numDevices,
                              const int64_t *devices, int64_t bytes,
                              double modelled, void *userData) {
  bool isExpected = kind == MlirSpmdAllGather && numDevices == 2 &&
                    devices[1] == 1 && bytes == 32;
  return isExpected ? *(double *)userData : modelled;
}

static double priceCompute(double flops, MlirType elementType, double bytes,
                           double modelled, void *userData) {
  return 0.25;
}

static void reportAndConvert(MlirContext context) {
  double seconds = 1.5;
  MlirSpmdPipelineOptions options = {
      .plan = MlirSpmdPlanPropagate,
      .costModel = {priceCollective, priceCompute, &seconds}};
  MlirSpmdReportOptions report = {.format = MlirSpmdReportJson,
                                  .advice = MlirSpmdAdviceOff};
  MlirPassManager passes = mlirPassManagerCreate(context);
  MlirOpPassManager list = mlirPassManagerGetAsOpPassManager(passes);
  mlirSpmdBuildPipeline(list, &options);
  mlirSpmdBuildReport(list, &options, &report, print, NULL);
  mlirPassManagerAddOwnedPass(passes, mlirSpmdCreateToMpiPass());
  run(context, passes,
      "spmd.mesh @m = <x = 2>"
      "func.func @main(%a: tensor<8xf32> {spmd.sharding = #spmd.row<@m, x>})"
      "    -> (tensor<8xf32> {spmd.sharding = #spmd.sharding<@m, [{}]>}) {"
      "  %0 = math.exp %a : tensor<8xf32>"
      "  return %0 : tensor<8xf32>"
      "}");
}

static void refuse(MlirContext context) {
  MlirSpmdCluster cluster = mlirSpmdClusterParse(TEXT("{}"), print, NULL);
  printf("\nclusters: %d %d\n", cluster.ptr != NULL,
         mlirSpmdClusterLoad(TEXT("h101"), NULL, NULL).ptr != NULL);

  MlirPassManager passes = mlirPassManagerCreate(context);
  MlirOpPassManager list = mlirPassManagerGetAsOpPassManager(passes);
  MlirSpmdPipelineOptions unknown = {.plan = 7}, noAxes = {.numMeshAxes = 1};
  MlirOpPassManager nested =
      mlirOpPassManagerGetNestedUnder(list, TEXT("func.func"));
  printf("builds: %d %d %d %d\n", mlirSpmdBuildPipeline(list, &unknown).value,
         mlirSpmdBuildPipeline(list, &noAxes).value,
         mlirSpmdBuildPipeline(nested, NULL).value,
         mlirSpmdBuildReport(list, NULL, NULL, NULL, NULL).value);
  mlirPassManagerDestroy(passes);
}

static void planByName(MlirContext context) {
  mlirSpmdRegisterPasses();
  MlirPassManager passes = mlirPassManagerCreate(context);
  mlirOpPassManagerAddPipeline(mlirPassManagerGetAsOpPassManager(passes),
                               TEXT("spmd-pipeline{devices=2}"), print, NULL);
  run(context, passes, kProgram);
}

static void printProgress(MlirStringRef activity, void *userData) {
  printf("progress: %.*s.\n", (int)activity.length, activity.data);
}

int main(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirSpmdRegisterDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);
  mlirContextAttachDiagnosticHandler(context, printDiagnostic, NULL, NULL);

  planOnMesh(context, 3 << 20);
  planOnMesh(context, 1000);
  planOnMesh(context, -1);
  reportAndConvert(context);
  refuse(context);
  mlirSpmdSetProgressCallback(context, printProgress, NULL);
  planByName(context);
  mlirContextDestroy(context);
}
