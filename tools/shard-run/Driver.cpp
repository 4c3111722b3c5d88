//===- Driver.cpp - Run a compiled program as the flags say ---------------===//

#include "Driver.h"
#include "../Version.h"
#include "Spmd/Support/WriteFile.h"
#include "Spmd/Tensors/Difference.h"
#include "Spmd/Tensors/Random.h"
#include "spmd/Launcher.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using Clock = std::chrono::steady_clock;

namespace mlir::spmd {

static constexpr int64_t kCountersVersion = 1, kDefaultIndexBound = 8;
static Clock::time_point startTime;

cl::OptionCategory &getRunCategory() {
  static cl::OptionCategory category("Options");
  return category;
}

static const cl::cat category(getRunCategory());
static cl::opt<std::string> backend(
    "backend", category, cl::value_desc("cpu|mpi|cuda"),
    cl::desc(
        "A thread for each rank, a process for each under mpirun, or GPUs"));
static cl::list<std::string> inputsPaths(
    "inputs", cl::value_desc("file"), category,
    cl::desc(
        "arg0, arg1... as safetensors, .npz or a folder of .npy (random)"));
static cl::opt<std::string>
    outputsPath("outputs", cl::value_desc("file"), category,
                cl::desc("Where to write result0, result1..."));
static cl::opt<std::string> savedInputsPath(
    "save-inputs", cl::value_desc("file"), category,
    cl::desc("Where to write the inputs, as they were drawn or converted"));
static cl::opt<std::string>
    expectedPath("expect", cl::value_desc("file"), category,
                 cl::desc("Compare with the results that another run wrote"));
static cl::opt<uint64_t> seed("seed", cl::init(0), category,
                              cl::desc("The seed of random inputs"));
static cl::opt<unsigned> bench("bench", cl::value_desc("N"), category,
                               cl::desc("Time N steps after a warm-up"));
// LLVM has an option of this name too, so `parseFlags` gives it the name.
static cl::opt<std::string>
    statsPath("counters", cl::value_desc("file"), category,
              cl::desc("Where to write the counters, as JSON"));
static cl::opt<bool>
    profile("profile", category,
            cl::desc("Print each rank's compute, communication and waiting"));
static cl::opt<std::string>
    tracePath("trace", cl::value_desc("file"), category,
              cl::desc("Where to write a step's timeline, for Perfetto"));
static cl::opt<bool> poison(
    "poison", category,
    cl::desc("Fill padding and fresh buffers with NaN, as --check does"));
static cl::opt<double>
    timeout("timeout", cl::value_desc("seconds"), category,
            cl::desc("How long a rank may wait or stall (300)"));
static cl::opt<bool> allowsTf32(
    "tf32", category,
    cl::desc("Let f32 products on a GPU round their inputs to TF32"));
static cl::opt<std::string> libraryPath(
    "library-path", cl::value_desc("folder:..."), category,
    cl::desc(
        "Where to look for cuBLAS and NCCL, as in Python's site-packages"));

void checkPath(const cl::opt<std::string> &flag) {
  if (flag.getNumOccurrences() && flag.empty())
    fail("--" + flag.ArgStr + " needs the name of a file");
}

void checkOutputPath(const cl::opt<std::string> &flag) {
  checkPath(flag);
  // The others write only to what the first process makes.
  if (!flag.empty() && getLaunchedRank().value_or(0) == 0)
    orFail(checkWritable(flag));
}

void parseFlags(int argc, char **argv, StringRef tool, StringRef overview) {
  startTime = Clock::now();
  startWatching(tool);
  if (cl::Option *taken = cl::getRegisteredOptions().lookup("stats"))
    taken->removeArgument();
  statsPath.setArgStr("stats");
  cl::SetVersionPrinter(printVersion);
  cl::HideUnrelatedOptions(getRunCategory());
  cl::ParseCommandLineOptions(argc, argv,
                              (tool + ": " + overview + "\n").str());
  for (const auto *flag :
       {&outputsPath, &savedInputsPath, &statsPath, &tracePath})
    checkOutputPath(*flag);
  checkPath(expectedPath);
  if (is_contained(inputsPaths, ""))
    fail("--inputs needs the name of a file");
  if (timeout.getNumOccurrences() && !(timeout > 0))
    fail("--timeout must be above 0");
}

StringRef getBackendName() { return backend; }
ArrayRef<std::string> getInputsPaths() { return inputsPaths; }
bool wantsModel() { return profile; }

SpmdOptions getRuntimeOptions() {
  return {backend.getNumOccurrences() ? backend.c_str() : nullptr, poison,
          timeout, allowsTf32, libraryPath.c_str()};
}

const SpmdProgram &loadLibrary(const std::string &path) {
  const SpmdProgram *program;
  orFail(toError(spmdLoadProgram(path.c_str(), &program)));
  return *program;
}

static double getSecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double timeStep(Session &session) {
  setTask("between steps", &session);
  orFail(session.meet());
  Clock::time_point start = Clock::now();
  orFail(session.runStep());
  orFail(session.meet());
  return getSecondsSince(start);
}

namespace {
class Run {
public:
  Run(Session &session, const RunExtras &extras)
      : session(session), extras(extras),
        out(session.isFirstProcess() ? outs() : nulls()) {}
  void run();

private:
  void setInputs();
  void check(ArrayRef<Session::Result> results);
  void printResults();
  /// Gives a step the inputs that the first one had.
  void restoreInputs();
  void runBenchmark();
  void runProfile();
  json::Value getCounters() {
    return cantFail(json::parse(orFail(session.getCounters())));
  }
  void write(StringRef path, const Twine &text);

  Session &session;
  const RunExtras &extras;
  raw_ostream &out;
  std::vector<ArgumentReader> readers;
  /// Only if something needs them whole.
  std::vector<HostTensor> inputs;
  SmallVector<double> stepSeconds;
};
} // namespace

void Run::write(StringRef path, const Twine &text) {
  if (!session.isFirstProcess())
    return;
  orFail(writeFile(path, [&](raw_ostream &os) {
    os << text;
    return Error::success();
  }));
}

static void noteOnce(const Twine &message) {
  static StringSet<> noted;
  if (noted.insert(message.str()).second)
    printNote(message);
}

void Run::setInputs() {
  setTask("reading the inputs");
  ArrayRef<TensorSpec> specs = session.getArguments();
  readers =
      inputsPaths.empty()
          ? drawArguments(specs, seed,
                          extras.indexBound.value_or(kDefaultIndexBound))
          : orFail(openArguments(getInputsPaths().back(), specs, noteOnce));
  if (!extras.check && savedInputsPath.empty())
    return orFail(session.setArguments(readers));
  for (auto [reader, spec] : zip(readers, specs))
    inputs.push_back(orFail(readWhole(reader, spec)));
  orFail(session.setArguments(inputs));
  if (!savedInputsPath.empty() && session.isFirstProcess())
    orFail(writeArguments(savedInputsPath, inputs));
}

void Run::restoreInputs() {
  if (session.updatesArguments())
    orFail(session.setArguments(readers));
}

static bool isAllNaN(const HostTensor &tensor) {
  int64_t count = tensor.getSpec().getNumElements();
  return count != 0 && all_of(seq(count), [&](int64_t i) {
           return std::isnan(tensor.getAsDouble(i));
         });
}

void Run::check(ArrayRef<Session::Result> results) {
  for (auto [i, result] : enumerate(results))
    if (isAllNaN(result.tensor))
      printWarning("every element of result " + Twine(i) +
                   " is NaN, so a match says little; try other --inputs");
  if (extras.check)
    out << formatv(
        "check passed: every result matches the unpartitioned program "
        "(relative error at most {0:E1})\n",
        extras.check(inputs, results));
  if (expectedPath.empty())
    return;
  double tolerance = 0, greatest = 0;
  for (const TensorSpec &spec : concat<const TensorSpec>(
           session.getArguments(), session.getResultSpecs()))
    tolerance = std::max(tolerance, getTolerance(spec.dtype));
  auto expected =
      orFail(readResults(expectedPath, session.getResultSpecs(), noteOnce));
  for (auto [i, have, want] : enumerate(results, expected)) {
    if (!have.replicasAgree)
      orFail(makeDisagreement(i));
    Difference difference(have.tensor, want);
    if (difference.exceeds(tolerance))
      fail("result " + Twine(i) +
           " is not as expected: " + describeDifference(have.tensor, want));
    greatest = std::max(greatest, difference.getRelative());
  }
  out << formatv(
      "every result is as expected (relative error at most {0:E1})\n",
      greatest);
}

void Run::printResults() {
  constexpr int64_t kMostShown = 6;
  for (auto [i, spec] : enumerate(session.getResultSpecs())) {
    HostTensor head = orFail(session.getHead(i, kMostShown));
    out << "result" << i << ": " << spec.str() << " =";
    for (int64_t j = 0; j < head.getSpec().getNumElements(); ++j) {
      if (isFloat(spec.dtype))
        out << format(" %g", head.getAsDouble(j));
      else if (spec.dtype == DType::U64)
        out << " " << uint64_t(head.getAsInteger(j));
      else
        out << " " << head.getAsInteger(j);
    }
    out << (spec.getNumElements() > kMostShown ? " ...\n" : "\n");
  }
}

void Run::runBenchmark() {
  stepSeconds.clear();
  while (stepSeconds.size() < bench) {
    restoreInputs();
    stepSeconds.push_back(timeStep(session));
  }
  SmallVector<double> sorted = stepSeconds;
  sort(sorted);
  out << formatv("{0} steps: median {1:F3} ms, fastest {2:F3} ms\n",
                 sorted.size(), 1e3 * sorted[sorted.size() / 2],
                 1e3 * sorted.front());
}

void Run::runProfile() {
  Profile median =
      Profile::measure(session, /*count=*/5, [&] { restoreInputs(); });
  if (profile)
    median.print(out, getCounters(), extras.model);
  if (!tracePath.empty())
    write(tracePath, median.trace);
}

void Run::run() {
  double compileSeconds = getSecondsSince(startTime);
  setInputs();
  stepSeconds = {timeStep(session)};
  if (bench)
    runBenchmark();
  bool profiles = profile || !tracePath.empty();
  if (profiles)
    runProfile();

  // Every step has had the same inputs, and the last is the one that is judged.
  setTask("checking the results");
  if (extras.check || !expectedPath.empty())
    check(orFail(session.getResults()));
  else if (!bench && !profiles && outputsPath.empty() && statsPath.empty())
    printResults();
  setTask("writing the results");
  if (!statsPath.empty()) {
    json::Value stats = getCounters();
    json::Object &fields = *stats.getAsObject();
    fields["version"] = kCountersVersion;
    fields["compile_seconds"] = compileSeconds;
    fields["step_seconds"] = json::Array(stepSeconds);
    write(statsPath, formatv("{0}\n", stats).str());
  }
  if (!outputsPath.empty())
    orFail(session.writeResults(outputsPath));
  // No process reports success for a run in which another then fails.
  orFail(session.meet());
}

void runProgram(const SpmdProgram &program, const RunExtras &extras) {
  SpmdOptions options = getRuntimeOptions();
  options.poison |= extras.check && !bench && !profile;
  if (!extras.collectiveSeconds.empty())
    options.collectiveSeconds = extras.collectiveSeconds.data();
  if (auto launcher = spmd_runtime::findLauncher();
      launcher && launcher->startedSeveral() && !program.kernels &&
      backend != "mpi")
    fail("under mpirun or srun, which set " + Twine(launcher->variable) +
         ", every process would run all the ranks; add --backend=mpi");
  setTask("starting the back end");
  std::unique_ptr<Session> session = orFail(Session::create(program, options));
  Run(*session, extras).run();
  setTask("finishing");
}

} // namespace mlir::spmd
