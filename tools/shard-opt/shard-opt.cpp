//===- shard-opt.cpp - The optimizer's driver -----------------------------===//

#include "../ProgressLine.h"
#include "../Version.h"
#include "Spmd/Conversion/Passes.h"
#include "Spmd/Export/Passes.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Support/WriteFile.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/ErrorFile.h"

#include "mlir/Dialect/MPI/IR/MPI.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Process.h"

#include <unistd.h>

using namespace mlir;

static constexpr char kOverview[] =
    R"(shard-opt: splits a tensor program across devices

  --spmd-pipeline           Plan, partition and overlap, as in
                            --spmd-pipeline="devices=8 cluster=h100"
  --spmd-report             Explain what a device sends, multiplies and holds
  --spmd-balance            Even out the lookups in a sharded table
  --spmd-lower              Lower to the LLVM dialect and calls of the runtime
  --spmd-to-stablehlo       Export a module that XLA compiles as it is
  --spmd-to-mpi             Lower to upstream dialects and MPI

Their options, each pass's own pass and MLIR's flags follow.
)";

static llvm::cl::opt<bool> listImportedOps(
    "list-imported-ops",
    llvm::cl::desc("Print the StableHLO and Shardy ops that can be read"));

static llvm::cl::opt<std::string> errorPath(
    "error-file", llvm::cl::value_desc("file"),
    llvm::cl::desc("Where to write the compiler's first error, as JSON"));

namespace {
/// The pipeline leaves an op that it cannot convert to its host. This tool is
/// no host to upstream's ops.
struct RefuseLeftoversPass
    : PassWrapper<RefuseLeftoversPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RefuseLeftoversPass)
  void runOnOperation() override {
    markAllAnalysesPreserved();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function->hasAttr(spmd::kPerDeviceAttr) &&
          failed(spmd::verifyLowerable(function, [](Operation *op) {
            return !isa<func::FuncOp>(op) && !spmd::isFromUpstreamDialect(op);
          })))
        return signalPassFailure();
  }
};
} // namespace

/// A plug-in needs the shared MLIR, which takes ten times as long to start. So
/// a twin of this tool is linked to that.
static void leavePluginsToTwin(MutableArrayRef<char *> arguments) {
  if (llvm::none_of(arguments, [](StringRef argument) {
        return argument.ltrim('-').starts_with("load-") &&
               argument.contains("-plugin");
      }))
    return;
  std::string twin =
      llvm::sys::fs::getMainExecutable(arguments[0], nullptr) + "-shared";
  execv(twin.c_str(), arguments.data());
}

int main(int argc, char **argv) {
  leavePluginsToTwin({argv, argv + argc});
  llvm::InitLLVM init(argc, argv);
  spmd::reportWriteErrors("shard-opt");
  llvm::cl::SetVersionPrinter(spmd::printVersion);
  DialectRegistry registry;
  spmd::registerDialects(registry);
  registry.insert<mpi::MPIDialect>();
  spmd::registerStableHloSyntax(registry);
  spmd::registerSpmdPasses();
  spmd::registerSpmdConversionPasses();
  spmd::registerSpmdExportPasses();
  registerTransformsPasses();
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, kOverview, registry);
  if (listImportedOps) {
    for (StringRef name : spmd::getImportedOps())
      llvm::outs() << name << "\n";
    return 0;
  }

  // MLIR makes the context and its handler, and then the parser loads these.
  static spmd::ErrorFile errors(errorPath);
  registry.addExtension(+[](MLIRContext *context, func::FuncDialect *) {
    errors.watch(*context);
  });
  registry.addExtension(+[](MLIRContext *context, spmd::SpmdDialect *) {
    errors.watch(*context);
    spmd::showProgressOnTerminal(*context);
  });
  llvm::cl::Option *statistics =
      llvm::cl::getRegisteredOptions().lookup("mlir-pass-statistics");
  bool printsStatistics = statistics->getNumOccurrences() != 0;
  statistics->reset();

  // MLIR takes the text over, so the names of values are read from a copy.
  std::string inputName, inputText;
  const MlirOptMainConfig requested = MlirOptMainConfig::createFromCLOptions();
  MlirOptMainConfig config = requested;
  // The printer would verify again what the last pass has, which is slow.
  if (llvm::cl::Option *flag =
          llvm::cl::getRegisteredOptions().lookup("mlir-print-assume-verified");
      flag && config.shouldVerifyPasses() && !flag->getNumOccurrences())
    flag->addOccurrence(0, flag->ArgStr, "true");
  config.setPassPipelineSetupFn([&](PassManager &passes) {
    if (failed(requested.setupPassPipeline(passes)))
      return failure();
    if (printsStatistics)
      passes.addInstrumentation(spmd::createStatisticsPrinter(llvm::errs()));
    // The importer needs a module, and MLIR refuses any other anchor for one.
    if (!llvm::is_contained(
            {ModuleOp::getOperationName(), StringLiteral("any")},
            passes.getOpAnchorName()))
      return success();
    // A pass can only be appended, so the others are added again from their
    // text.
    std::string text;
    llvm::raw_string_ostream os(text);
    llvm::interleave(
        passes.getPasses(), os,
        [&](Pass &pass) { pass.printAsTextualPipeline(os); }, ",");
    passes.clear();
    if (!text.empty())
      passes.addPass(spmd::createNameValuesPass(inputName, inputText));
    passes.addPass(spmd::createImportPass());
    if (!text.empty() && failed(parsePassPipeline(text, passes)))
      return failure();
    passes.addPass(std::make_unique<RefuseLeftoversPass>());
    passes.addPass(spmd::createSaveOriginsPass());
    return success();
  });

  llvm::ExitOnError exitOnError("shard-opt: error: ");
  if (config.shouldShowDialects() || config.shouldListPasses())
    return failed(MlirOptMain(argc, argv, input, output, registry));
  if (input == "-" && llvm::sys::Process::StandardInIsUserInput())
    llvm::errs()
        << "shard-opt: reading the terminal; end with Ctrl-D, or see --help\n";
  std::unique_ptr<llvm::MemoryBuffer> text =
      exitOnError(spmd::readProgramText(input));
  inputName = text->getBufferIdentifier();
  inputText = text->getBuffer();
  bool hasFailed = false;
  llvm::Error error = spmd::writeFile(output, [&](raw_ostream &os) {
    hasFailed = failed(MlirOptMain(os, std::move(text), registry, config));
    return hasFailed ? llvm::createStringError("failed")
                     : llvm::Error::success();
  });
  if (hasFailed)
    llvm::consumeError(std::move(error));
  else
    exitOnError(std::move(error));
  return hasFailed;
}
