//===- shard-opt.cpp - The optimizer's driver -----------------------------===//

#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  DialectRegistry registry;
  spmd::registerDialects(registry);
  spmd::registerStableHloSyntax(registry);
  spmd::registerSpmdPasses();
  registerTransformsPasses();
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "shard-opt: splits a tensor program across devices\n",
      registry);

  const MlirOptMainConfig requested = MlirOptMainConfig::createFromCLOptions();
  MlirOptMainConfig config = requested;
  config.setPassPipelineSetupFn([&](PassManager &passes) {
    if (failed(requested.setupPassPipeline(passes)))
      return failure();
    // A pass can only be appended, so the others are added again from their
    // text.
    std::string text;
    llvm::raw_string_ostream os(text);
    llvm::interleave(
        passes.getPasses(), os,
        [&](Pass &pass) { pass.printAsTextualPipeline(os); }, ",");
    passes.clear();
    passes.addPass(spmd::createImportPass());
    return text.empty() ? success() : parsePassPipeline(text, passes);
  });

  llvm::ExitOnError exitOnError("shard-opt: error: ");
  std::unique_ptr<llvm::MemoryBuffer> text =
      config.shouldShowDialects() || config.shouldListPasses()
          ? llvm::MemoryBuffer::getMemBuffer("")
          : exitOnError(spmd::readProgramText(input));
  // The output replaces an earlier file only once it is complete.
  bool hasFailed = false;
  llvm::Error error = llvm::writeToOutput(output, [&](raw_ostream &os) {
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
