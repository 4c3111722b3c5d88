//===- geo-compile.cpp - A compiler that embeds the passes ----------------===//

#include "Geo.h"
#include "Spmd/Passes.h"
#include "Spmd/Support/WriteFile.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace {
/// On this host's network, a gather takes three times what the cluster says.
struct SlowGathers : spmd::CostModel {
  double getCollectiveSeconds(const spmd::Call &call,
                              double modelled) const override {
    bool isGather = call.kind == spmd::CollectiveKind::AllGather;
    return isGather ? 3 * modelled : modelled;
  }
};
} // namespace

static llvm::Error lowerAndSave(ModuleOp module, StringRef path) {
  geo::lowerToLinalg(module);
  return spmd::writeFile(path, [&](raw_ostream &os) {
    os << module << "\n";
    return llvm::Error::success();
  });
}

int main(int argc, char **argv) {
  llvm::ExitOnError orExit("geo-compile: error: ");
  if (argc != 4)
    orExit(llvm::createStringError("expected INPUT WHOLE-OUT SHARDED-OUT"));

  DialectRegistry registry;
  geo::registerDialect(registry);
  spmd::registerDialects(registry);
  MLIRContext context(registry);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  auto module = parseSourceFile<ModuleOp>(argv[1], sources, &context);
  if (!module)
    return 1;
  OwningOpRef<ModuleOp> whole = module->clone();

  spmd::PipelineOptions options;
  options.cluster = orExit(spmd::Cluster::load("a100"));
  options.costModel = std::make_shared<SlowGathers>();
  options.memoryBudget = 1 << 20;
  PassManager passes(&context);
  spmd::buildPipeline(passes, options);
  spmd::buildReport(passes, options, {.format = spmd::ReportFormat::Json},
                    [](StringRef report) { llvm::outs() << report; });
  if (failed(passes.run(*module)))
    return 1;

  orExit(lowerAndSave(*whole, argv[2]));
  orExit(lowerAndSave(*module, argv[3]));
}
