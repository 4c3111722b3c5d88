//===- shard-run.cpp - Compile a module and run it ------------------------===//

#include "../Version.h"
#include "Spmd/Execution/Check.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"
#include "Spmd/Tensors/TensorFiles.h"
#include "Spmd/Tensors/WriteFile.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

#include <chrono>

using namespace mlir;
using namespace mlir::spmd;
namespace cl = llvm::cl;
using Clock = std::chrono::steady_clock;

static constexpr int64_t kCountersVersion = 1;

static cl::OptionCategory category("shard-run options");
static cl::opt<std::string> programPath(cl::Positional, cl::Required,
                                        cl::desc("<module>"),
                                        cl::cat(category));
static cl::opt<std::string>
    entry("entry", cl::value_desc("name"), cl::cat(category),
          cl::desc("The function to run (main, or the only public one)"));
static cl::opt<std::string>
    backend("backend", cl::init("cpu"), cl::cat(category),
            cl::desc("Where ranks run (cpu: a thread for each)"));
static cl::opt<std::string> inputsPath(
    "inputs", cl::value_desc("file"), cl::cat(category),
    cl::desc(
        "arg0, arg1... as safetensors, .npz or a folder of .npy (random)"));
static cl::opt<std::string>
    outputsPath("outputs", cl::value_desc("file"), cl::cat(category),
                cl::desc("Where to write result0, result1..."));
static cl::opt<uint64_t> seed("seed", cl::init(0), cl::cat(category),
                              cl::desc("The seed of random inputs"));
static cl::opt<bool> check("check", cl::cat(category),
                           cl::desc("Compare with the unpartitioned program"));
static cl::opt<std::string> referencePath(
    "reference", cl::value_desc("file"), cl::cat(category),
    cl::desc("The unpartitioned program, if the module is past that stage"));
static cl::opt<unsigned> bench("bench", cl::value_desc("N"), cl::cat(category),
                               cl::desc("Time N steps after a warm-up"));
// LLVM has an option of this name too, so `main` gives it the name.
static cl::opt<std::string>
    statsPath("counters", cl::value_desc("file"), cl::cat(category),
              cl::desc("Where to write the counters, as JSON"));
static cl::opt<bool> poison(
    "poison", cl::cat(category),
    cl::desc("Fill padding and fresh buffers with NaN, as --check does"));

static LogicalResult report(llvm::Error error) {
  if (!error)
    return success();
  llvm::WithColor::error(llvm::errs(), "shard-run")
      << toString(std::move(error)) << "\n";
  return failure();
}

static double getSecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

static OwningOpRef<ModuleOp> load(StringRef path, llvm::SourceMgr &sources,
                                  MLIRContext &context) {
  auto text = readProgramText(path);
  if (failed(report(text.takeError())))
    return nullptr;
  llvm::SourceMgr own;
  own.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(**text), SMLoc());
  sources.AddNewSourceBuffer(std::move(*text), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(own, &context);
  if (!module || failed(importStableHlo(*module)) || failed(verify(*module)))
    return nullptr;
  return module;
}

static LogicalResult writeStats(Executable &executable, double compileSeconds,
                                ArrayRef<double> stepSeconds) {
  llvm::json::Value stats =
      llvm::cantFail(llvm::json::parse(executable.getCounters()));
  llvm::json::Object &fields = *stats.getAsObject();
  fields["version"] = kCountersVersion;
  fields["compile_seconds"] = compileSeconds;
  fields["step_seconds"] = llvm::json::Array(stepSeconds);
  return report(writeFile(statsPath, [&](raw_ostream &os) {
    os << stats << "\n";
    return llvm::Error::success();
  }));
}

static void printResult(size_t number, const HostTensor &tensor) {
  constexpr int64_t kMostShown = 6;
  int64_t count = tensor.getSpec().getNumElements();
  DType dtype = tensor.getSpec().dtype;
  raw_ostream &os = llvm::outs();
  os << "result" << number << ": " << tensor.getSpec().str() << " =";
  for (int64_t i : llvm::seq(std::min(count, kMostShown))) {
    if (isFloat(dtype))
      os << llvm::format(" %g", tensor.getAsDouble(i));
    else if (dtype == DType::U64)
      os << " " << uint64_t(tensor.getAsInteger(i));
    else
      os << " " << tensor.getAsInteger(i);
  }
  os << (count > kMostShown ? " ...\n" : "\n");
}

static FailureOr<double> timeStep(Executable &executable) {
  Clock::time_point start = Clock::now();
  if (failed(executable.runStep()))
    return failure();
  return getSecondsSince(start);
}

static FailureOr<SmallVector<double>>
runBenchmark(Executable &executable, ArrayRef<HostTensor> inputs) {
  SmallVector<double> times;
  while (times.size() < bench) {
    if (executable.updatesArguments() &&
        failed(executable.setArguments(inputs)))
      return failure();
    FailureOr<double> seconds = timeStep(executable);
    if (failed(seconds))
      return failure();
    times.push_back(*seconds);
  }
  SmallVector<double> sorted = times;
  llvm::sort(sorted);
  llvm::outs() << llvm::formatv(
      "{0} steps: median {1:F3} ms, fastest {2:F3} ms\n", times.size(),
      1e3 * sorted[sorted.size() / 2], 1e3 * sorted.front());
  return times;
}

/// Refuses flags that would otherwise do nothing, in silence.
static llvm::Error checkFlags() {
  // An empty name is what an unset shell variable leaves.
  for (const auto *path :
       {&inputsPath, &outputsPath, &referencePath, &statsPath})
    if (path->getNumOccurrences() && path->empty())
      return llvm::createStringError("--" + path->ArgStr +
                                     " needs the name of a file");
  if (!referencePath.empty() && !check)
    return llvm::createStringError(
        "--reference is used only by --check; add that");
  return llvm::Error::success();
}

static LogicalResult run(llvm::SourceMgr &sources, MLIRContext &context) {
  Clock::time_point start = Clock::now();
  OwningOpRef<ModuleOp> module = load(programPath, sources, context), named;
  if (!module || (!referencePath.empty() &&
                  !(named = load(referencePath, sources, context))))
    return failure();
  ModuleOp reference = named ? *named : *module;
  if (check && getStage(reference) != Stage::Whole)
    return report(
        llvm::createStringError("--check needs the program from before it was "
                                "partitioned; name it with --reference=FILE"));

  SpmdOptions options{backend.c_str(), poison || (check && !bench)};
  auto compiled = Executable::compile(*module, entry, options);
  if (failed(compiled))
    return failure();
  Executable &executable = **compiled;
  double compileSeconds = getSecondsSince(start);

  std::vector<HostTensor> inputs;
  auto note = [](const Twine &message) {
    llvm::WithColor::note(llvm::errs(), "shard-run") << message << "\n";
  };
  if (inputsPath.empty())
    inputs = drawInputs(executable.getArguments(), reference, seed);
  else if (failed(
               report(readArguments(inputsPath, executable.getArguments(), note)
                          .moveInto(inputs))))
    return failure();
  FailureOr<double> firstStep;
  if (failed(executable.setArguments(inputs)) ||
      failed(firstStep = timeStep(executable)))
    return failure();
  auto results = executable.getResults();
  if (failed(results))
    return failure();

  if (check) {
    FailureOr<double> error =
        checkResults(*module, reference, entry, inputs, *results, options);
    if (failed(error))
      return failure();
    llvm::outs() << llvm::formatv(
        "check passed: every result matches the unpartitioned program "
        "(relative error at most {0:E1})\n",
        *error);
  }
  std::vector<HostTensor> outputs;
  for (auto [i, result] : llvm::enumerate(*results)) {
    if (!result.replicasAgree)
      return report(llvm::createStringError(
          "the devices that hold copies of result " + Twine(i) +
          " disagree; --check finds the first op that differs"));
    outputs.push_back(result.tensor);
    if (!check && !bench && outputsPath.empty() && statsPath.empty())
      printResult(i, result.tensor);
  }

  FailureOr<SmallVector<double>> times = SmallVector<double>{*firstStep};
  if ((bench && failed(times = runBenchmark(executable, inputs))) ||
      (!statsPath.empty() &&
       failed(writeStats(executable, compileSeconds, *times))))
    return failure();
  return outputsPath.empty() ? success()
                             : report(writeResults(outputsPath, outputs));
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::getRegisteredOptions().lookup("stats")->removeArgument();
  statsPath.setArgStr("stats");
  cl::SetVersionPrinter(printVersion);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(
      argc, argv,
      "shard-run: runs a module from any stage of shard-opt on its ranks\n");
  if (failed(report(checkFlags())))
    return 1;
  DialectRegistry registry;
  registerDialects(registry);
  registerStableHloSyntax(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  return failed(run(sources, context));
}
