//===- shard-run.cpp - Compile a module and run it ------------------------===//

#include "../ProgressLine.h"
#include "Calibrate.h"
#include "Driver.h"
#include "PlanOnce.h"
#include "Server.h"
#include "Spmd/Execution/Check.h"
#include "Spmd/Execution/LookupCounts.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"
#include "Spmd/Schedule/Simulation.h"
#include "Spmd/Tensors/Counts.h"
#include "Spmd/Utils/ErrorFile.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::spmd;
namespace cl = llvm::cl;

static constexpr int64_t kMostCalibrated = 256;

static const cl::cat category(getRunCategory());
static cl::opt<std::string>
    programPath(cl::Positional, cl::desc("<module or library>"), category);
static cl::opt<std::string>
    entry("entry", cl::value_desc("name"), category,
          cl::desc("The function to run (main, or the only public one)"));
static cl::opt<bool> check("check", category,
                           cl::desc("Compare with the unpartitioned program"));
static cl::opt<std::string> referencePath(
    "reference", cl::value_desc("file"), category,
    cl::desc("The unpartitioned program, if the module is partitioned"));
static cl::opt<std::string> compiledPath(
    "compile", cl::value_desc("file"), category,
    cl::desc("Write a shared library for the back end, and run nothing"));
static cl::opt<std::string> processor(
    "processor", cl::value_desc("x86-64[-v2|-v3|-v4]"), category,
    cl::desc("What the library may need (all that this machine has)"));
static cl::opt<std::string> countsPath(
    "counts", cl::value_desc("file"), category,
    cl::desc("Write how often each row is looked up, over all the --inputs"));
static cl::opt<int64_t>
    countedArgument("argument", cl::value_desc("N"), category,
                    cl::desc("The table whose rows to count"));

static cl::opt<std::string> calibrationPath(
    "calibrate", cl::ValueOptional, cl::value_desc("file"), category,
    cl::desc("Measure the back end and write a cluster file, with no module"));
static cl::opt<int64_t>
    numRanks("devices", cl::init(2), cl::value_desc("N"), category,
             cl::desc("How many ranks to calibrate with (2)"));
static cl::opt<std::string> clusterName(
    "cluster", cl::value_desc("preset or file"), category,
    cl::desc("What to plan for and to model (the module's, or host)"));
static cl::opt<std::string>
    errorPath("error-file", cl::value_desc("file"), category,
              cl::desc("Where to write the compiler's first error, as JSON"));
static cl::opt<bool> delays(
    "delay", category,
    cl::desc(
        "On threads, make each collective last as long as on the cluster"));
static cl::opt<bool>
    serves("serve", category,
           cl::desc("Compile what the standard input asks for, as for Python"));

template <typename T>
static T orExit(FailureOr<T> value) {
  if (failed(value))
    exitWithFailure();
  return std::move(*value);
}

static OwningOpRef<ModuleOp> load(StringRef path, llvm::SourceMgr &sources,
                                  MLIRContext &context) {
  std::unique_ptr<llvm::MemoryBuffer> text = orFail(readProgramText(path));
  llvm::SourceMgr own;
  own.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(*text), SMLoc());
  sources.AddNewSourceBuffer(std::move(text), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(own, &context);
  if (!module || failed(importStableHlo(*module)) || failed(verify(*module)))
    exitWithFailure();
  return module;
}

static bool isLibrary(StringRef path) {
  llvm::file_magic magic;
  return llvm::sys::fs::is_regular_file(path) &&
         !llvm::identify_magic(path, magic) &&
         magic == llvm::file_magic::elf_shared_object;
}

static void allowOnly(StringRef reason, ArrayRef<StringRef> allowed) {
  for (const auto &[name, flag] : cl::getRegisteredOptions())
    if (flag->getNumOccurrences() && !llvm::is_contained(allowed, name))
      fail(reason + ", so it takes no --" + name);
}

/// Refuses flags that would otherwise do nothing, in silence.
static void checkFlags() {
  checkPath(referencePath);
  checkOutputPath(compiledPath);
  checkOutputPath(countsPath);
  if (!calibrationPath.empty())
    checkOutputPath(calibrationPath);
  if (!referencePath.empty() && !check)
    fail("--reference is used only by --check; add that");
  if (compiledPath.empty() && !processor.empty())
    fail("--processor is used only by --compile; add that");
  if (calibrationPath.getNumOccurrences()) {
    allowOnly(
        "--calibrate runs its own programs",
        {"backend", "calibrate", "devices", "library-path", "tf32", "timeout"});
    if (!programPath.empty())
      fail("--calibrate takes no module; to name its output, write "
           "--calibrate=" +
           programPath);
    if (numRanks < 2 || numRanks > kMostCalibrated)
      fail("--devices must be from 2 to " + Twine(kMostCalibrated));
    return;
  }
  if (programPath.empty())
    fail("name a module or a library to run; --help lists the options");
  if (numRanks.getNumOccurrences())
    fail("--devices is used only by --calibrate; shard-opt's pipeline takes "
         "devices=N");
  if (!countsPath.empty() || countedArgument.getNumOccurrences()) {
    if (countsPath.empty() || !countedArgument.getNumOccurrences() ||
        getInputsPaths().empty())
      fail("counting takes all of --counts=FILE, --argument=N and "
           "--inputs=SAMPLE");
    allowOnly("--counts runs no step",
              {"argument", "counts", "entry", "inputs"});
  }
  if (compiledPath.empty())
    return;
  allowOnly("--compile runs nothing", {"backend", "cluster", "compile", "entry",
                                       "error-file", "processor"});
  if (!llvm::is_contained({"", "cpu", "mpi", "cuda"}, getBackendName()))
    fail("there is no back end '" + getBackendName() +
         "'; there are 'cpu', 'mpi' and 'cuda'");
  if (isLibrary(programPath))
    fail(programPath + " is compiled already");
}

/// The cluster that the flags or `module` name.
static Cluster getCluster(ModuleOp module) {
  if (clusterName.empty() && module && module->hasAttr(kClusterAttr))
    return orExit(Cluster::of(module));
  return orFail(
      Cluster::load(clusterName.empty() ? "host" : StringRef(clusterName)));
}

static ModelledStep model(ModuleOp module) {
  Mesh mesh = Mesh::of(module);
  Simulation simulation(
      orExit(Schedule::build(orExit(findEntry(module, entry)), mesh)), mesh,
      getCluster(module));
  return {simulation.computeSeconds, simulation.exposedSeconds};
}

static std::vector<double> getDelays(const SpmdProgram &program,
                                     const Cluster &cluster) {
  std::vector<double> seconds;
  std::optional<spmd_runtime::Manifest> manifest =
      spmd_runtime::Manifest::decode(program.manifest);
  for (size_t i = 0; manifest && i < manifest->collectives.size(); ++i) {
    const spmd_runtime::Collective &collective = manifest->collectives[i];
    Call call{CollectiveKind(collective.kind), {}, collective.getBytes()};
    for (auto [stride, size] :
         llvm::zip(collective.group.strides, collective.group.sizes))
      call.group.append(Axis{/*meshAxis=*/0, int32_t(stride), int32_t(size)});
    seconds.push_back(cluster.getSeconds(call));
  }
  return seconds;
}

/// Whether this is one of several processes that MPI will join.
static bool hasPeers() {
  return spmdGetLaunchedRank() >= 0 &&
         llvm::is_contained({"mpi", "cuda"}, getBackendName());
}

static void run(llvm::SourceMgr &sources, MLIRContext &context) {
  if (calibrationPath.getNumOccurrences())
    return calibrate(context, numRanks,
                     calibrationPath.empty() ? "-"
                                             : StringRef(calibrationPath));
  setTask("compiling");
  OwningOpRef<ModuleOp> module, named;
  if (!isLibrary(programPath))
    module = load(programPath, sources, context);
  bool isLowered = !module || getForm(*module) == Form::Lowered;
  if (!countsPath.empty()) {
    if (isLowered || getForm(*module) != Form::Whole)
      fail("--counts needs the program from before it was partitioned");
    return orFail(writeCounts(
        countsPath, orExit(tallyLookups(*module, entry, countedArgument,
                                        getInputsPaths(), printNote))));
  }
  if (!clusterName.empty() && isLowered && !delays)
    fail("the program is lowered already, so --cluster would serve only "
         "--delay");
  if (!clusterName.empty() && !isLowered)
    getCluster(*module).record(*module);
  Cache cache = Cache::fromEnvironment();
  if (!compiledPath.empty()) {
    if (failed(compileLibrary(*module, entry, getBackendName(), processor,
                              compiledPath, cache)))
      exitWithFailure();
    return;
  }
  if (!referencePath.empty())
    named = load(referencePath, sources, context);
  ModuleOp reference = named ? *named : *module;
  if (check && (!reference || getForm(reference) != Form::Whole))
    fail("--check needs the program from before it was partitioned; name it "
         "with --reference=FILE");

  RunExtras extras;
  OwningOpRef<ModuleOp> planned;
  if (!isLowered && !(planned = planOnce(*module, entry, cache, hasPeers())))
    exitWithFailure();
  if (planned && wantsModel())
    extras.model = model(*planned);
  ModuleOp local = planned ? *planned : *module;
  JitProgram compiled =
      local ? orExit(JitProgram::compile(local, entry, getBackendName(), cache))
            : JitProgram{&loadLibrary(programPath)};
  if (delays)
    extras.collectiveSeconds = getDelays(*compiled.program, getCluster(local));
  if (reference)
    extras.indexBound = findIndexBound(reference);
  if (check)
    extras.check = [&](ArrayRef<HostTensor> inputs,
                       ArrayRef<Session::Result> results) {
      SpmdOptions options = getRuntimeOptions();
      options.poison = true;
      if (compiled.program->kernels)
        options.backend = "cuda";
      return orExit(
          checkResults(*module, reference, entry, inputs, results, options));
    };
  runProgram(*compiled.program, extras);
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  parseFlags(argc, argv, "shard-run",
             "runs a module from any pass of shard-opt on its ranks");
  if (serves) {
    allowOnly("--serve reads its requests", {"serve"});
    serve();
    return 0;
  }
  checkFlags();
  std::future<void> warmUp = warmUpCodeGeneration();
  DialectRegistry registry;
  registerDialects(registry);
  registerStableHloSyntax(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  ErrorFile errors(errorPath);
  errors.watch(context);
  if (getLaunchedRank().value_or(0) == 0)
    showProgressOnTerminal(context);
  run(sources, context);
}
