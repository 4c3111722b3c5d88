//===- Host.cpp - A host of release 3e7832b -------------------------------===//
//
// It uses each header and target that the manual offered in that release, so it
// must build unchanged against every later one.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Conversion/Passes.h"
#include "Spmd/Cost/Cluster.h"
#include "Spmd/Dialect/Exchange.h"
#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/ShardingRule.h"
#include "Spmd/Solver/ProblemFile.h"
#include "Spmd/Solver/Solver.h"
#include "Spmd/Support/WriteFile.h"
#include "spmd/Manifest.h"
#include "spmd/runtime.h"
#include "spmd/step.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

static llvm::ExitOnError orExit("released-host: error: ");

static void require(bool holds, StringRef what) {
  if (!holds)
    orExit(llvm::createStringError("expected " + what));
}

namespace {
struct CountingModel : spmd::CostModel {
  double getCollectiveSeconds(const spmd::Call &call,
                              double modelled) const override {
    gathers += call.kind == spmd::CollectiveKind::AllGather && call.bytes > 0;
    return modelled;
  }
  double getComputeSeconds(double flops, Type, double,
                           double modelled) const override {
    products += flops > 0;
    return modelled;
  }
  mutable std::atomic<int> gathers = 0, products = 0;
};
} // namespace

static void useRules(MLIRContext &context, const spmd::Mesh &mesh) {
  auto type = RankedTensorType::get({8}, Float32Type::get(&context));
  auto rule = spmd::ShardingRule::whole(type, type.clone(ArrayRef<int64_t>()));
  rule.operands[0].dims[0].factors = {
      rule.addFactor({8, spmd::Factor::Reduced})};
  rule.setLinear();
  spmd::Strategy strategy(rule);
  strategy.axes[0] = mesh.getAxes();
  require(spmd::isValid(rule, strategy) &&
              spmd::getResultSharding(rule, strategy, 0).partial ==
                  mesh.getAxes(),
          "a split sum to be partial");
  spmd::AxesAttr open = spmd::AxesAttr::get(&context, {}, /*open=*/true);
  require(open == mesh.getAttr(spmd::Axes(), /*open=*/true), "an open list");
}

static void useCompiler(StringRef program, StringRef cluster) {
  DialectRegistry registry;
  spmd::registerDialects(registry);
  spmd::registerStableHloSyntax(registry);
  MLIRContext context(registry);
  auto module = parseSourceString<ModuleOp>(
      orExit(spmd::readProgramText(program))->getBuffer(), &context);
  require(module && succeeded(spmd::importStableHlo(*module)), "a program");

  auto model = std::make_shared<CountingModel>();
  spmd::PipelineOptions options{spmd::PlanKind::Propagate, /*overlap=*/false,
                                spmd::GatherPolicy::Ignore,
                                orExit(spmd::Cluster::load(cluster)), model};
  std::string report;
  PassManager passes(&context);
  spmd::buildPipeline(passes, options);
  spmd::buildReport(passes, options, {.format = spmd::ReportFormat::Json},
                    [&](StringRef text) { report = text; });
  require(succeeded(passes.run(*module)) &&
              StringRef(report).contains("peak_bytes") && model->gathers > 0 &&
              model->products > 0,
          "a report, priced by the model");

  spmd::Mesh mesh = spmd::Mesh::of(*module);
  useRules(context, mesh);
  size_t pieces = 0;
  module->walk([&](spmd::AllToAllOp op) {
    spmd::Traffic traffic(spmd::Exchange::get(op, mesh), mesh);
    for (const spmd::Piece &piece : traffic.pieces)
      pieces += llvm::is_contained(traffic.group.getGroup(piece.receiver),
                                   piece.sender);
  });
  require(pieces == 8, "an all-to-all in two groups of two");

  passes.clear();
  passes.addPass(spmd::createSpmdToMpiPass());
  require(succeeded(passes.run(*module)), "a program for MPI");
  orExit(spmd::writeFile("/dev/null", [&](raw_ostream &os) {
    os << *module;
    return llvm::Error::success();
  }));
}

static void useSolver() {
  spmd::solver::Problem problem = orExit(spmd::solver::parseProblem(R"(
      {"problem": {
        "nodes": {"intervals": [[0, 2], [1, 3]], "costs": [[1, 3], [1, 4]],
                  "usages": [[8, 2], [8, 2]]},
        "edges": {"nodes": [[0, 1]], "costs": [[0, 5, 5, 0]]},
        "usage_limit": 10}})"));
  spmd::solver::Solution solution = spmd::solver::solve(problem, {});
  require(solution.fits && solution.cost == 7, "both nodes to be split");
}

static void useRuntime(const char *library) {
  using namespace spmd_runtime;
  const SpmdProgram *stored;
  require(!spmdLoadProgram(library, &stored), "a library");
  std::optional<Manifest> decoded = Manifest::decode(stored->manifest);
  require(decoded && decoded->devices == 4, "a manifest for four devices");

  Axes both{{1}, {2}};
  Manifest manifest{
      2,
      64,
      {{ElementType::F32, false, {2}, {both}}},
      {{ElementType::F32, false, {1}, {{}}}},
      {{Kind::AllReduce, both, Combiner::Sum, {{ElementType::F32, {1}}}}}};
  Ints words = manifest.encode();
  SpmdProgram program{words.data(), [](SpmdRank *rank, int64_t,
                                       void *const *arguments, void *arena) {
                        void *buffers[] = {arguments[0], arena};
                        spmdStart(rank, 0, buffers);
                        spmdWait(rank, 0);
                      }};
  SpmdSession *session;
  float terms[] = {3, 4}, sum = 0;
  require(!spmdCreateSession(&program, nullptr, &session) &&
              !spmdSetArgument(session, 0, terms) && !spmdRunStep(session) &&
              !spmdGetResult(session, 0, &sum, nullptr) && sum == 7,
          "the sum of two ranks' terms");
  spmdDestroySession(session);
}

int main(int argc, char **argv) {
  require(argc == 4, "PROGRAM CLUSTER LIBRARY");
  useCompiler(argv[1], argv[2]);
  useSolver();
  useRuntime(argv[3]);
}
