//===- Calibrate.cpp - Measure a back end, for the cost model -------------===//
//
// The programs are compiled and run as any other, on all ranks at once, so the
// figures include what ranks cost each other.
//
//===----------------------------------------------------------------------===//

#include "Calibrate.h"
#include "Driver.h"
#include "Spmd/Execution/Executable.h"
#include "Spmd/Passes.h"
#include "Spmd/Support/WriteFile.h"
#include "Spmd/Tensors/Random.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::formatv;
namespace json = llvm::json;

namespace {
class Calibrator {
public:
  Calibrator(MLIRContext &context, int64_t numRanks)
      : context(context), numRanks(numRanks),
        scale(getBackendName() == "cuda" ? 8 : 1) {}

  json::Object measureDevice();
  json::Object measureLink();

  bool isFirstProcess = true;

private:
  /// The median times of a function with these arguments, results and body.
  Profile::Times run(StringRef arguments, StringRef results, StringRef body);
  double measureProducts(StringRef element);
  double measureKernels();
  /// The seconds of one reshard whose larger side has `bytes`.
  double measureReshard(StringRef kind, int64_t bytes);

  MLIRContext &context;
  int64_t numRanks;
  /// A GPU needs sides this many times as long to be kept busy.
  int64_t scale;
  int64_t memory = 0;
};
} // namespace

Profile::Times Calibrator::run(StringRef arguments, StringRef results,
                               StringRef body) {
  constexpr int kSteps = 21;
  std::string text = formatv(
      "spmd.mesh @m = <x = {0}>\nfunc.func @main({1}) -> ({2}) {{\n{3}\n}",
      numRanks, arguments, results, body);
  OwningOpRef<ModuleOp> module =
      parseSourceString<ModuleOp>(text, &context, "calibration");
  PassManager passes(&context);
  // Propagation runs each op as it is written, on every rank.
  passes.addPass(createSpmdInsertCollectivesPass());
  FailureOr<JitProgram> compiled;
  if (!module || failed(passes.run(*module)) ||
      failed(compiled = JitProgram::compile(*module, "main", getBackendName())))
    exitWithFailure();
  std::unique_ptr<Session> session =
      orFail(Session::create(*compiled->program, getRuntimeOptions()));
  isFirstProcess = session->isFirstProcess();
  memory = session->getRankMemory();
  orFail(session->setArguments(drawArguments(session->getArguments(), 0, 1)));
  return Profile::measure(*session, kSteps, [] {}).getMean();
}

double Calibrator::measureProducts(StringRef element) {
  int64_t size = 512 * scale;
  std::string type = formatv("tensor<{0}x{0}x{1}>", size, element);
  // As in a training step, the operands lie both ways round.
  std::string body = formatv(R"(
    %zeros = arith.constant dense<0.0> : {0}
    %y = linalg.matmul ins(%a, %b : {0}, {0}) outs(%zeros : {0}) -> {0}
    %turned = linalg.transpose ins(%c : {0}) outs(%zeros : {0}) permutation = [1, 0]
    %z = linalg.matmul ins(%y, %turned : {0}, {0}) outs(%zeros : {0}) -> {0}
    %w = linalg.matmul ins(%turned, %a : {0}, {0}) outs(%zeros : {0}) -> {0}
    return %z, %w : {0}, {0})",
                             type);
  return 3 * 2.0 * size * size * size /
         run(formatv("%a: {0}, %b: {0}, %c: {0}", type).str(),
             type + ", " + type, body)
             .compute;
}

double Calibrator::measureKernels() {
  int64_t rows = 2048 * scale, columns = 512 * scale;
  std::string type = formatv("tensor<{0}x{1}xf32>", rows, columns);
  // The model prices a kernel by its bytes, so these do a typical mix of work.
  std::string body = formatv(R"(
    %sum = arith.addf %a, %b : {0}
    %gate = math.tanh %c : {0}
    %gated = arith.mulf %gate, %d : {0}
    %power = math.exp %e : {0}
    return %sum, %gated, %power : {0}, {0}, {0})",
                             type);
  return 8 * 4.0 * rows * columns /
         run(formatv("%a: {0}, %b: {0}, %c: {0}, %d: {0}, %e: {0}", type).str(),
             formatv("{0}, {0}, {0}", type).str(), body)
             .compute;
}

double Calibrator::measureReshard(StringRef kind, int64_t bytes) {
  constexpr StringRef kWhole = "#spmd.sharding<@m, [{}, {}]>",
                      kRow = "#spmd.row<@m, x>";
  StringRef from = kind.contains("reduce")
                       ? "#spmd.sharding<@m, [{}, {}], partial sum {x}>"
                       : kRow;
  StringRef to = kind == "all_to_all"       ? "#spmd.column<@m, x>"
                 : kind == "reduce_scatter" ? kRow
                                            : kWhole;
  int64_t rows = kind == "all_to_all" ? numRanks * numRanks : numRanks;
  std::string type = formatv("tensor<{0}x{1}xf32>", rows, bytes / 4 / numRanks);
  // The first call of a step also pays for waking the ranks.
  constexpr int kCalls = 8;
  SmallVector<std::string> arguments, names;
  for (int i = 0; i < kCalls; ++i) {
    names.push_back(formatv("%a{0}", i));
    arguments.push_back(
        formatv("%a{0}: {1} {{spmd.sharding = {2}}", i, type, from));
  }
  auto repeat = [&](const std::string &text) {
    return llvm::join(SmallVector<std::string>(kCalls, text), ", ");
  };
  return run(llvm::join(arguments, ", "),
             repeat(formatv("{0} {{spmd.sharding = {1}}", type, to)),
             "return " + llvm::join(names, ", ") + " : " + repeat(type))
             .communication /
         kCalls;
}

json::Object Calibrator::measureDevice() {
  json::Object flops;
  for (StringRef element : {"f32", "f64", "bf16", "f16"})
    flops[element] = measureProducts(element);
  // On a CPU, a transfer takes a core from compute.
  return json::Object{{"flops", std::move(flops)},
                      {"memory_bandwidth", measureKernels()},
                      {"memory", memory},
                      {"overlaps", getBackendName() == "cuda"}};
}

json::Object Calibrator::measureLink() {
  int64_t small = 4 * numRanks * numRanks,
          large = llvm::alignTo((2 << 20) * scale * scale, small);
  json::Object link;
  json::Array fits;
  for (StringRef kind :
       {"all_gather", "all_reduce", "reduce_scatter", "all_to_all"}) {
    double latency = measureReshard(kind, small),
           seconds = measureReshard(kind, large);
    // A busy machine can make the small call the slower.
    latency = std::min(latency, seconds / 2);
    double rate = large / (seconds - latency);
    fits.push_back(json::Object{{"kind", kind},
                                {"devices", numRanks},
                                {"latency", latency},
                                {"rate", rate}});
    if (kind == "all_gather")
      link = json::Object{{"latency", latency},
                          {"bandwidth", rate * (numRanks - 1) / numRanks}};
  }
  link["measured"] = std::move(fits);
  return link;
}

void spmd::calibrate(MLIRContext &context, int64_t numRanks, StringRef path) {
  setTask("calibrating");
  Calibrator calibrator(context, numRanks);
  json::Value cluster =
      json::Object{{"version", 1},
                   {"device", calibrator.measureDevice()},
                   {"links", json::Array{calibrator.measureLink()}}};
  if (!calibrator.isFirstProcess)
    return;
  orFail(writeFile(path, [&](raw_ostream &os) {
    os << formatv("{0:2}\n", cluster);
    return llvm::Error::success();
  }));
}
