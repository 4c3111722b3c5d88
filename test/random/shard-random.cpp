//===- shard-random.cpp - Check the compiler on random programs -----------===//

#include "Spmd/Export/Passes.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"
#include "Trial.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;
namespace cl = llvm::cl;

namespace {
enum class Plans { Propagate, Minimize, Both };
} // namespace

static cl::OptionCategory category("shard-random options");
static cl::opt<uint64_t> firstSeed("seed", cl::init(0), cl::cat(category),
                                   cl::desc("The seed of the first program"));
static cl::opt<uint64_t> numPrograms("count", cl::init(1), cl::cat(category),
                                     cl::desc("How many programs to check"));
static cl::opt<Plans> plans(
    "plan", cl::init(Plans::Both), cl::cat(category), cl::desc("How to plan"),
    cl::values(clEnumValN(Plans::Propagate, "propagate", "By propagation"),
               clEnumValN(Plans::Minimize, "minimize", "By the planner"),
               clEnumValN(Plans::Both, "both",
                          "Even seeds by propagation, odd by the planner")));
static cl::opt<std::string> backend("backend", cl::init("cpu"),
                                    cl::cat(category),
                                    cl::desc("Where ranks run: cpu or cuda"));
static cl::opt<bool> prints("print", cl::cat(category),
                            cl::desc("Print the programs instead"));
static cl::opt<bool>
    balances("balance", cl::cat(category),
             cl::desc("Reorder a sharded dimension of each first"));
static cl::opt<bool> dropsAllReduce(
    "drop-all-reduce", cl::cat(category),
    cl::desc("Plant a bug: drop each program's last all-reduce"));

static cl::opt<std::string>
    exportFolder("export", cl::cat(category),
                 cl::desc("A folder to write each into as StableHLO, with its "
                          "arguments and results"));

static Trial drawTrial(uint64_t seed) {
  return Trial(seed, {plans == Plans::Minimize ||
                          (plans == Plans::Both && seed % 2 == 1),
                      dropsAllReduce, backend.c_str(), balances, exportFolder});
}

static std::unique_ptr<MLIRContext> createContext() {
  DialectRegistry registry;
  registerDialects(registry);
  registerStableHloSyntax(registry);
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  context->getDiagEngine().registerHandler([](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      llvm::outs() << diagnostic.getLocation() << ": " << diagnostic << "\n";
  });
  return context;
}

/// Returns whether all the programs pass.
static bool runTrials(StringRef scratch) {
  // A context never frees its types and attributes.
  constexpr uint64_t kTrialsPerContext = 500;
  std::unique_ptr<MLIRContext> context;
  int64_t failures = 0, communicating = 0, calls = 0, refused = 0, planted = 0,
          balanced = 0, split = 0, recomputed = 0, attending = 0, rings = 0;
  for (uint64_t i : llvm::seq<uint64_t>(numPrograms)) {
    if (i % kTrialsPerContext == 0)
      context = createContext();
    if (i % kTrialsPerContext == 0 && i > 0)
      llvm::errs() << i << " programs so far, " << failures << " failed\n";
    Trial trial = drawTrial(firstSeed + i);
    llvm::PrettyStackTraceString where(trial.name.c_str());
    if (failed(trial.run(*context, scratch))) {
      llvm::outs() << trial.name << " FAILED\n";
      llvm::outs().flush();
      ++failures;
    }
    communicating += trial.numCalls != 0;
    calls += trial.numCalls;
    refused += trial.wasRefusedBudget;
    balanced += trial.wasBalanced;
    split += trial.wasSplitInTime;
    recomputed += trial.wasRecomputed;
    attending += trial.hasAttention;
    rings += trial.hasRing;
    planted += trial.hasDroppedAllReduce;
  }
  llvm::outs() << llvm::formatv(
      "{0} programs, {1} failed; {2} communicated, in {3} calls; {4} tight "
      "budgets were refused\n",
      numPrograms.getValue(), failures, communicating, calls, refused);
  if (balances)
    llvm::outs() << balanced << " were balanced\n";
  else
    llvm::outs() << llvm::formatv("{0} were split in time, {1} recomputed, {2} "
                                  "had attention, {3} in a ring\n",
                                  split, recomputed, attending, rings);
  if (dropsAllReduce)
    llvm::outs() << planted << " had an all-reduce to drop\n";
  return failures == 0;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(
      argc, argv,
      "shard-random: runs random programs partitioned, and compares them with "
      "the evaluator\n");
  if (prints) {
    for (uint64_t i : llvm::seq<uint64_t>(numPrograms))
      drawTrial(firstSeed + i).print(llvm::outs());
    return 0;
  }
  registerSpmdPasses();
  registerSpmdExportPasses();
  SmallString<128> scratch;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("shard-random", scratch)) {
    llvm::errs() << "cannot make a temporary folder: " << error.message()
                 << "\n";
    return 1;
  }
  llvm::scope_exit remove(
      [&] { (void)llvm::sys::fs::remove_directories(scratch); });
  return !runTrials(scratch);
}
