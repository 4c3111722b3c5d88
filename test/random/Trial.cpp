//===- Trial.cpp - Compile one random program and check it ----------------===//

#include "Trial.h"
#include "Machine.h"
#include "Ops.h"
#include "Spmd/Balance/Balance.h"
#include "Spmd/Execution/Check.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Tensors/TensorFiles.h"
#include "Spmd/Utils/Program.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;
namespace json = llvm::json;

Trial::Trial(uint64_t seed, TrialOptions options)
    : name("seed-" + std::to_string(seed)), options(options), seed(seed) {
  Random random(seed);
  hasMesh = random.chance(90) || !options.minimizes;
  Writer writer(random, hasMesh);
  writeOps(writer, random.between(1, 6));
  program = writer.finish();
  budgetPercent = random.oneOf({0, 0, 100, 100, 100, 95, 80, 60});
  if (random.chance(50) || options.minimizes)
    cluster = drawCluster(random);
  formsRings =
      StringRef(program.text).contains("attention") && random.chance(50);
  if (!options.balances)
    rewrite = random.oneOf(
        {"", "", "spmd-split-batch{count=2}", "spmd-split-batch{count=3}",
         "spmd-chunk-temporaries{max-bytes=40}",
         "spmd-chunk-temporaries{max-bytes=200}", "spmd-recompute{keep=0}",
         "spmd-recompute{keep=0}"});
}

void Trial::print(raw_ostream &os) const {
  // These come last, so that lines have the numbers that diagnostics give.
  os << program.text;
  if (!cluster.empty())
    os << "// cluster: " << cluster << "\n";
  if (!rewrite.empty())
    os << "// first: " << rewrite << "\n";
  if (!hasMesh)
    os << "// devices: " << program.devices << "\n";
  if (options.minimizes && budgetPercent)
    os << "// budget: " << budgetPercent << "% of the propagated plan's peak\n";
}

Trial::Module Trial::transform(ModuleOp module, const Twine &passes) {
  Module copy = module.clone();
  PassManager manager(module.getContext());
  if (failed(parsePassPipeline(passes.str(), manager)) ||
      failed(manager.run(*copy)))
    return nullptr;
  return copy;
}

FailureOr<json::Value> Trial::getReport(ModuleOp local) {
  std::string path = scratch + "/report.json";
  if (!transform(local, "spmd-report{format=json file=\"" + path + "\"}"))
    return failure();
  return llvm::cantFail(
      json::parse((*llvm::MemoryBuffer::getFile(path))->getBuffer()));
}

static int64_t getInteger(const json::Value &object, StringRef key) {
  return *object.getAsObject()->getInteger(key);
}

Trial::Module Trial::minimize(ModuleOp whole, const std::string &common) {
  auto plan = [&](int64_t budget) -> Module {
    std::string flags = common;
    if (!hasMesh)
      flags += " devices=" + std::to_string(program.devices);
    if (budget)
      flags += " memory-budget=" + std::to_string(budget);
    Module local =
        transform(whole, "spmd-pipeline{plan=minimize " + flags + "}");
    if (!local || !budget)
      return local;
    FailureOr<json::Value> report = getReport(*local);
    if (failed(report))
      return nullptr;
    if (int64_t peak = getInteger(*report, "peak_bytes"); peak > budget) {
      whole.emitError() << "the plan takes " << peak << " bytes of " << budget;
      return nullptr;
    }
    return local;
  };
  if (!budgetPercent)
    return plan(0);
  // Overlap comes after planning, and may lower the peak by chance.
  Module propagated = transform(
      whole, "spmd-pipeline{plan=propagate overlap=off " + common + "}");
  FailureOr<json::Value> report;
  if (!propagated || failed(report = getReport(*propagated)))
    return nullptr;
  int64_t peak = getInteger(*report, "peak_bytes");
  if (budgetPercent < 100) {
    ScopedDiagnosticHandler handler(whole.getContext(), [&](Diagnostic &error) {
      bool isRefusal = StringRef(error.str()).contains("does not fit");
      wasRefusedBudget |= isRefusal;
      return success(isRefusal);
    });
    if (Module local = plan(peak * budgetPercent / 100); !wasRefusedBudget)
      return local;
  }
  return plan(peak);
}

/// Any dimension will do, looked up or not, so that every op meets an order.
Trial::Module Trial::reorder(ModuleOp whole) {
  Module module = transform(whole, "spmd-prepare");
  if (!module)
    return nullptr;
  func::FuncOp function = *findEntry(*module, "main");
  SmallVector<ShardedTable, 0> tables;
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    auto attr = function.getArgAttrOfType<ShardingAttr>(i, kShardingAttr);
    Sharding sharding =
        attr ? Mesh::of(*module).resolve(attr, getRank(argument)) : Sharding();
    for (auto [dim, axes] : llvm::enumerate(sharding.dims))
      if (!axes.empty() && getShape(argument)[dim] != 0)
        tables.push_back({argument, unsigned(dim), axes});
  }
  if (tables.empty())
    return whole.clone();
  Random random(~seed);
  const ShardedTable &table = tables[random.between(0, std::ssize(tables) - 1)];
  std::vector<double> counts;
  int64_t most = random.oneOf({0, 20});
  while (std::ssize(counts) < table.getNumRows())
    counts.push_back(double(100 + random.between(0, 1) +
                            (random.chance(20) ? 100 * most : 0)));

  bool isRefused = false;
  ScopedDiagnosticHandler handler(whole.getContext(), [&](Diagnostic &error) {
    isRefused = StringRef(error.str()).contains("along two dimensions");
    return success(isRefused);
  });
  wasBalanced = succeeded(balance(table, counts, *Cluster::of(*module))) &&
                succeeded(verify(*module));
  if (isRefused)
    return whole.clone();
  return wasBalanced ? std::move(module) : nullptr;
}

/// Takes the later half of the ops for a backward pass.
static void markPhases(func::FuncOp function) {
  size_t count = function.front().getOperations().size();
  for (auto [i, op] : llvm::enumerate(function.front()))
    op.setDiscardableAttr(
        kPhaseAttr, StringAttr::get(op.getContext(),
                                    2 * i < count ? "forward" : "backward"));
}

static size_t countOps(ModuleOp module) {
  size_t count = 0;
  module.walk([&](Operation *) { ++count; });
  return count;
}

Trial::Module Trial::save(ModuleOp whole) {
  Module marked = whole.clone();
  markPhases(*findEntry(*marked, "main"));
  Module prepared = transform(*marked, "spmd-prepare");
  if (!prepared)
    return nullptr;
  bool isRefused = false;
  ScopedDiagnosticHandler handler(whole.getContext(), [&](Diagnostic &error) {
    isRefused |= StringRef(error.str()).starts_with("cannot split");
    return success(isRefused);
  });
  Module saved = transform(*prepared, rewrite);
  if (isRefused)
    return prepared;
  // Recomputation records a cluster, which would change the plan.
  if (saved) {
    (*saved)->removeAttr(kClusterAttr);
    (StringRef(rewrite).contains("recompute") ? wasRecomputed
                                              : wasSplitInTime) =
        countOps(*saved) != countOps(*prepared);
  }
  return saved;
}

Trial::Module Trial::partition(ModuleOp whole) {
  if (cluster.empty())
    return transform(whole, "spmd-prepare,spmd-propagate,"
                            "spmd-insert-collectives");
  std::string path = scratch + "/cluster.json";
  llvm::cantFail(llvm::writeToOutput(path, [&](raw_ostream &os) {
    os << cluster;
    return llvm::Error::success();
  }));
  std::string common = "cluster=\"" + path + "\"";
  if (options.minimizes)
    return minimize(whole, common);
  return transform(whole, "spmd-pipeline{plan=propagate " + common + "}");
}

LogicalResult Trial::writeExport(ModuleOp local, ArrayRef<HostTensor> results) {
  Module exported = transform(local, "spmd-to-stablehlo{cpu}");
  if (!exported)
    return failure();
  std::string stem = (options.exportFolder + "/" + name).str();
  llvm::ExitOnError exitOnError;
  exitOnError(llvm::writeToOutput(stem + ".mlir", [&](raw_ostream &os) {
    exported->print(os);
    return llvm::Error::success();
  }));
  exitOnError(writeArguments(stem + ".in.npz", program.inputs));
  exitOnError(writeResults(stem + ".out.npz", results));
  return success();
}

static bool dropLastAllReduce(ModuleOp local) {
  AllReduceOp last;
  local.walk([&](AllReduceOp op) { last = op; });
  if (!last)
    return false;
  last.replaceAllUsesWith(last.getInput());
  last.erase();
  return true;
}

/// How often each call is made, by its kind, group and bytes.
static std::map<std::string, int64_t> countCalls(const json::Value &figures) {
  std::map<std::string, int64_t> counts;
  for (const json::Value &row :
       *figures.getAsObject()->getArray("collectives")) {
    const json::Object &call = *row.getAsObject();
    counts[llvm::formatv("{0} {1} {2}", *call.get("kind"), *call.get("group"),
                         *call.get("bytes"))] += getInteger(row, "count");
  }
  return counts;
}

static bool agree(const json::Value &report, const json::Value &counters) {
  auto agreeOn = [&](StringRef key) {
    return getInteger(report, key) == getInteger(counters, key);
  };
  return agreeOn("peak_bytes") &&
         (!*report.getAsObject()->getBoolean("exact") ||
          (agreeOn("matmul_flops") &&
           countCalls(report) == countCalls(counters)));
}

LogicalResult Trial::run(MLIRContext &context, StringRef folder) {
  scratch = folder;
  Module whole = parseSourceString<ModuleOp>(program.text, &context, name);
  if (!whole || failed(importStableHlo(*whole)) || failed(verify(*whole)))
    return failure();
  Module given = options.balances  ? reorder(*whole)
                 : rewrite.empty() ? Module(whole->clone())
                                   : save(*whole);
  Module local = given ? partition(*given) : nullptr;
  if (local && formsRings)
    local = transform(*local, "spmd-form-ring-attention");
  if (!local)
    return failure();
  local->walk([&](AttentionOp op) {
    hasAttention = true;
    hasRing |= op.getKeysAttr() && op.getKeysAttr().getShift() != 0;
  });
  hasDroppedAllReduce = options.dropsAllReduce && dropLastAllReduce(*local);

  SpmdOptions runtime{options.backend, /*poison=*/true};
  // Without an all-reduce, ranks may leave a loop apart, and wait for good.
  if (hasDroppedAllReduce)
    runtime.timeoutSeconds = 5;
  auto executable = Executable::compile(*local, "main", runtime);
  if (failed(executable) ||
      failed((*executable)->setArguments(program.inputs)) ||
      failed((*executable)->runStep()))
    return failure();
  auto results = (*executable)->getResults();
  FailureOr<double> error;
  if (failed(results) ||
      failed(error = checkResults(*local, *whole, "main", program.inputs,
                                  *results, runtime)))
    return failure();
  if (*error != 0)
    return whole->emitError() << "exact results are off by " << *error;

  auto getTensor = [](const Executable::Result &result) {
    return result.tensor;
  };
  if (!options.exportFolder.empty() &&
      failed(writeExport(*local, llvm::map_to_vector(*results, getTensor))))
    return failure();

  FailureOr<StringRef> text = (*executable)->getCounters();
  if (failed(text))
    return failure();
  json::Value counters = llvm::cantFail(json::parse(*text));
  for (const auto &[call, count] : countCalls(counters))
    numCalls += count;
  FailureOr<json::Value> report = getReport(*local);
  if (failed(report))
    return failure();
  if (!agree(*report, counters))
    return whole->emitError()
           << llvm::formatv("the report is {0}, but the counters are {1}",
                            *report, counters);
  return success();
}
