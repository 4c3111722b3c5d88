//===- shard-solve.cpp - Run the solver on a JSON problem -----------------===//

#include "Spmd/Solver/ProblemFile.h"
#include "Spmd/Support/WriteFile.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/WithColor.h"

#include <chrono>
#include <cmath>

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

static cl::OptionCategory category("shard-solve options");
static cl::opt<std::string> path(cl::Positional, cl::Required, cl::desc("FILE"),
                                 cl::cat(category));
static cl::opt<std::string> timeLimit(cl::Positional, cl::desc("[SECONDS]"),
                                      cl::cat(category));

static constexpr StringLiteral kOverview =
    "Picks the cheapest choices that fit a memory limit.\n\n"
    "FILE is a problem in the IOPDDL contest's JSON format, or - for standard\n"
    "input. SECONDS includes reading it; without SECONDS the solver does a\n"
    "fixed amount of work. The last line of output is the list of choices.\n";

static constexpr StringLiteral kClearLine = "\r\x1b[K";

static int fail(const Twine &message) {
  WithColor::error(errs(), "shard-solve") << message << "\n";
  return 1;
}

static Expected<Problem> readProblem() {
  auto buffer = MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    return errorCodeToError(buffer.getError());
  return parseProblem((*buffer)->getBuffer());
}

static void showProgress(const Progress &progress) {
  errs() << kClearLine << formatv("{0,4:P0}  ", progress.fraction);
  if (progress.cost)
    errs() << "cost " << *progress.cost;
  else
    errs() << "no plan fits yet";
  if (progress.lowerBound)
    errs() << ", lower bound " << *progress.lowerBound;
}

int main(int argc, char **argv) {
  auto start = std::chrono::steady_clock::now();
  InitLLVM init(argc, argv);
  mlir::spmd::reportWriteErrors("shard-solve");
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, kOverview);

  double seconds = 0;
  bool hasDeadline = timeLimit.getNumOccurrences() > 0;
  if (hasDeadline && (StringRef(timeLimit).getAsDouble(seconds) ||
                      !std::isfinite(seconds) || seconds <= 0))
    return fail("SECONDS is '" + timeLimit + "'; it must be a positive number");

  Expected<Problem> problem = readProblem();
  if (!problem)
    return fail(path + ": " + toString(problem.takeError()));

  Options options;
  if (hasDeadline) {
    // Some time is kept back to finish the last step and print the answer.
    std::chrono::duration<double> spent =
        std::chrono::steady_clock::now() - start;
    options.seconds = std::max(0.0, 0.98 * seconds - spent.count());
  }
  if (errs().is_displayed())
    options.progress = showProgress;
  Solution solution = solve(*problem, options);
  if (options.progress)
    errs() << kClearLine;

  if (!solution.fits && solution.cost == kForbidden)
    return fail("found no plan that avoids every forbidden cost");
  if (!solution.fits)
    return fail(formatv("found no plan within the usage limit of {0}; the "
                        "least peak found is {1}",
                        problem->usageLimit, solution.peakUsage));
  outs() << formatv("cost {0}, lower bound {1}, peak usage {2}\n",
                    solution.cost, solution.lowerBound, solution.peakUsage);
  outs() << "[";
  interleaveComma(solution.choices, outs());
  outs() << "]\n";
  return 0;
}
