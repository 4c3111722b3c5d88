//===- EmbeddingTests.cpp - The passes, as a host uses them ---------------===//

#include "Spmd/Passes.h"
#include "Spmd/Rules/Shardable.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ThreadPool.h"

#include <atomic>
#include <gtest/gtest.h>
#include <thread>

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// A matrix product, whose rule has the fault that its attribute names.
struct ProductOp : Op<ProductOp, OpTrait::VariadicOperands, OpTrait::OneResult,
                      ShardableOpInterface::Trait> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ProductOp)
  using Op::Op;
  static StringRef getOperationName() { return "host.product"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }

  ShardingRule getShardingRule() {
    Operation *op = getOperation();
    auto rule =
        ShardingRule::whole(op->getOperandTypes(), op->getResultTypes());
    rule.isProduct = !op->hasAttr("no_product");
    if (op->getNumOperands() < 2)
      return rule;
    auto &lhs = rule.operands[0].dims, &rhs = rule.operands[1].dims,
         &out = rule.results[0].dims;
    lhs[0].factors = out[0].factors = {rule.addFactor({out[0].size})};
    rhs[1].factors = out[1].factors = {rule.addFactor({out[1].size})};
    lhs[1].factors =
        rhs[0].factors = {rule.addFactor({lhs[1].size, Factor::Reduced})};
    if (op->hasAttr("wrong_size"))
      ++rule.factors[0].size;
    if (op->hasAttr("unknown_factor"))
      lhs[1].factors = {7};
    if (op->hasAttr("repeated_factor"))
      lhs[1].factors = lhs[0].factors;
    if (op->hasAttr("wrong_rank"))
      out.pop_back();
    if (op->hasAttr("unknown_operand"))
      rule.linearSets = {{2}};
    if (op->hasAttr("missing_operand"))
      rule.operands.pop_back();
    return rule;
  }
};

struct HostDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(HostDialect)
  explicit HostDialect(MLIRContext *context)
      : Dialect("host", context, TypeID::get<HostDialect>()) {
    addOperations<ProductOp>();
  }
  static StringRef getDialectNamespace() { return "host"; }
};

struct Context : MLIRContext {
  Context() : MLIRContext(Threading::DISABLED) {
    DialectRegistry registry;
    registry.insert<HostDialect>();
    spmd::registerDialects(registry);
    appendDialectRegistry(registry);
    loadAllAvailableDialects();
    setThreadPool(threads);
  }

  llvm::DefaultThreadPool threads{llvm::hardware_concurrency(4)};
};

/// Prices collectives with a function.
struct Prices : CostModel {
  using Fn = std::function<double(const Call &, double)>;
  explicit Prices(Fn price) : price(std::move(price)) {}
  double getCollectiveSeconds(const Call &call,
                              double modelled) const override {
    return price(call, modelled);
  }
  Fn price;
};

struct FreeCompute : CostModel {
  double getComputeSeconds(double, Type, double, double) const override {
    return 0;
  }
};

struct Outcome {
  /// Empty if the passes failed.
  std::string program, report;

  bool has(StringRef text) const { return StringRef(program).contains(text); }
  double get(StringRef key) const {
    return *llvm::cantFail(llvm::json::parse(report))
                .getAsObject()
                ->getNumber(key);
  }
  bool operator==(const Outcome &) const = default;
};
} // namespace

static std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

static Outcome compile(MLIRContext &context, StringRef text,
                       const PipelineOptions &options = {},
                       ReportOptions report = {.advice = AdvicePolicy::Off}) {
  Outcome outcome;
  auto module = parseSourceString<ModuleOp>(text, &context);
  PassManager passes(&context);
  buildPipeline(passes, options);
  report.format = ReportFormat::Json;
  buildReport(passes, options, report,
              [&](StringRef json) { outcome.report = json; });
  if (module && succeeded(passes.run(*module)))
    outcome.program = print(*module);
  return outcome;
}

/// The diagnostics of a run that has to fail, each after its line.
static std::string getErrors(StringRef text, const PipelineOptions &options) {
  Context context;
  std::string errors;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
    errors += std::to_string(place.getLine()) + ": " + diagnostic.str();
  });
  EXPECT_EQ(compile(context, text, options).program, "");
  return errors;
}

/// A product over a split dimension of `inner`, whose result is needed whole.
static std::string makeProduct(int64_t inner, StringRef attribute = "") {
  return llvm::formatv(R"(spmd.mesh @m = <x = 4>
    func.func @main(%a: tensor<1024x{0}xf32> {{spmd.sharding = #spmd.column<@m, x>},
                    %b: tensor<{0}x1024xf32> {{spmd.sharding = #spmd.row<@m, x>})
        -> (tensor<1024x1024xf32> {{spmd.sharding = #spmd.sharding<@m, [{{}, {{}]>}) {{
      %0 = "host.product"(%a, %b) {{{1}}
          : (tensor<1024x{0}xf32>, tensor<{0}x1024xf32>) -> tensor<1024x1024xf32>
      return %0 : tensor<1024x1024xf32>
    })",
                       inner, attribute);
}

static std::string readExample(StringRef name) {
  return (*llvm::MemoryBuffer::getFile(SPMD_EXAMPLES "/" + name + ".mlir"))
      ->getBuffer()
      .str();
}

static PipelineOptions withPrices(Prices::Fn price) {
  return {.costModel = std::make_shared<Prices>(std::move(price))};
}

static PipelineOptions forbid(std::vector<CollectiveKind> kinds) {
  return withPrices([=](const Call &call, double modelled) {
    return llvm::is_contained(kinds, call.kind) ? INFINITY : modelled;
  });
}

TEST(Options, EqualTheFlags) {
  Context context;
  registerSpmdPasses();
  auto expectSame = [&](StringRef text, const PipelineOptions &options,
                        const Twine &flags) {
    auto module = parseSourceString<ModuleOp>(text, &context);
    PassManager passes(&context);
    ASSERT_TRUE(succeeded(
        parsePassPipeline(("spmd-pipeline{" + flags + "}").str(), passes)));
    ASSERT_TRUE(succeeded(passes.run(*module)));
    std::string typed = compile(context, text, options).program;
    EXPECT_EQ(typed, print(*module));
    EXPECT_NE(typed, compile(context, text).program);
  };
  StringRef bare = R"(func.func @main(%a: tensor<64xf32>) -> tensor<64xf32> {
    %0 = math.exp %a : tensor<64xf32>
    return %0 : tensor<64xf32>
  })";
  expectSame(bare, {.mesh = {{"dp", 2}, {"tp", 3}}}, "mesh=dp:2,tp:3");
  expectSame(bare, {.memoryBudget = 1 << 20, .devices = 4},
             "memory-budget=1MiB devices=4");
  expectSame(readExample("mlp_step"),
             {.plan = PlanKind::Propagate,
              .cluster = llvm::cantFail(Cluster::load("a100"))},
             "plan=propagate cluster=a100");
  expectSame(readExample("mlp_step"),
             {.microbatches = 4, .recompute = RecomputePolicy::None},
             "microbatches=4 recompute=none");
}

TEST(Options, OutOfRangeAreErrors) {
  std::string text = makeProduct(8);
  for (const PipelineOptions &options : {PipelineOptions{.devices = -1},
                                         {.memoryBudget = 0},
                                         {.microbatches = -1},
                                         {.mesh = {{"x", 0}}},
                                         {.mesh = {{"", 2}}},
                                         {.cluster = Cluster()}})
    EXPECT_NE(getErrors(text, options), "");
}

TEST(Options, OfAReportLeaveTheProgramAlone) {
  Context context;
  Outcome planned = compile(context, makeProduct(16384));
  auto module = parseSourceString<ModuleOp>(planned.program, &context);
  Outcome repriced;
  PassManager passes(&context);
  buildReport(passes, {.cluster = llvm::cantFail(Cluster::load("host"))},
              {.format = ReportFormat::Json},
              [&](StringRef json) { repriced.report = json; });
  ASSERT_TRUE(succeeded(passes.run(*module)));
  EXPECT_GT(repriced.get("step_seconds"), planned.get("step_seconds"));
  EXPECT_EQ(print(*module), planned.program);
}

TEST(HostRule, SplitsAndPricesTheOp) {
  Context context;
  for (PlanKind plan : {PlanKind::Propagate, PlanKind::Minimize}) {
    Outcome outcome = compile(context, makeProduct(16384), {.plan = plan});
    EXPECT_TRUE(outcome.has("(tensor<1024x4096xf32>, tensor<4096x1024xf32>)"));
    double flops = 2.0 * 1024 * 4096 * 1024;
    EXPECT_EQ(outcome.get("matmul_flops"), flops);
    // The rest is a launch.
    EXPECT_NEAR(outcome.get("compute_seconds"), flops / 6.7e13, 5e-6);
    EXPECT_GE(outcome.get("peak_bytes"), 36 << 20);
  }
}

TEST(HostRule, PaddingIsClearedOrRefused) {
  Context context;
  PipelineOptions options{.plan = PlanKind::Propagate};
  EXPECT_TRUE(compile(context, makeProduct(16383), options).has("select"));
  EXPECT_FALSE(compile(context, makeProduct(16384), options).has("select"));
  EXPECT_EQ(getErrors(makeProduct(16383, "no_product"), options),
            "5: 'host.product' is split along a reduced factor whose blocks "
            "have padding, so it needs a 'buildLocal' of its own");
}

TEST(HostRule, FaultsAreErrors) {
  for (auto [fault, message] :
       {std::pair("wrong_size", "gives dimension 0 of operand 0 factors of "
                                "size 1025; expected 1024"),
        {"unknown_factor", "gives dimension 1 of operand 0 factor 7, but"},
        {"repeated_factor", "gives dimension 1 of operand 0 factor 0, which"},
        {"wrong_rank", "gives result 0 another type or shape"},
        {"unknown_operand", "calls it linear in operand 2"},
        {"missing_operand", "describes 1 operands; the op has 2"}})
    for (PlanKind plan : {PlanKind::Propagate, PlanKind::Minimize})
      EXPECT_EQ(getErrors(makeProduct(8, fault), {.plan = plan})
                    .find("5: the sharding rule of 'host.product' " +
                          std::string(message)),
                0u)
          << fault;
}

TEST(HostRule, AProductNeedsTwoOperands) {
  std::string errors = getErrors(R"(spmd.mesh @m = <x = 2>
    func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {
      %0 = "host.product"(%a) : (tensor<8xf32>) -> tensor<8xf32>
      return %0 : tensor<8xf32>
    })",
                                 {});
  EXPECT_EQ(
      errors.find("3: the sharding rule of 'host.product' calls it a product"),
      0u);
}

TEST(CostModel, ChangesThePlan) {
  using enum CollectiveKind;
  Context context;
  std::string text = makeProduct(16384);
  Outcome reduces = compile(context, text);
  Outcome gathers = compile(context, text, forbid({AllReduce, ReduceScatter}));
  EXPECT_TRUE(reduces.has("tensor<1024x4096xf32>, tensor<4096x1024xf32>) ->"));
  EXPECT_TRUE(gathers.has("spmd.all_gather"));
  EXPECT_FALSE(gathers.has("spmd.all_reduce") || gathers.has("spmd.reduce_sc"));
}

TEST(CostModel, ChangesTheReshard) {
  using enum CollectiveKind;
  Context context;
  for (CollectiveKind kind : {AllReduce, ReduceScatter}) {
    PipelineOptions options = forbid({kind});
    options.plan = PlanKind::Propagate;
    Outcome outcome = compile(context, makeProduct(16384), options);
    EXPECT_EQ(outcome.has("spmd.all_reduce"), kind != AllReduce);
    EXPECT_EQ(outcome.has("spmd.reduce_scatter"), kind != ReduceScatter);
  }
}

TEST(CostModel, ChangesTheOverlap) {
  Context context;
  StringRef text = R"(spmd.mesh @m = <x = 4>
    #whole = #spmd.sharding<@m, [{}, {}]>
    !t = tensor<2048x2048xf32>
    func.func @main(%a: !t {spmd.sharding = #spmd.row<@m, x>},
                    %b: !t {spmd.sharding = #whole})
        -> (!t {spmd.sharding = #whole}, !t {spmd.sharding = #whole}) {
      %0 = "host.product"(%b, %b) : (!t, !t) -> !t
      return %a, %0 : !t, !t
    })";
  EXPECT_TRUE(compile(context, text).has(" async "));
  EXPECT_FALSE(compile(context, text, {.overlap = false}).has(" async "));
  Outcome free =
      compile(context, text, {.costModel = std::make_shared<FreeCompute>()});
  EXPECT_FALSE(free.has(" async "));
  EXPECT_EQ(free.get("compute_seconds"), 0);
}

TEST(CostModel, NonsenseKeepsTheClustersPrices) {
  Context context;
  std::string text = makeProduct(16384);
  for (double answer : {-1.0, double(NAN)})
    EXPECT_EQ(compile(context, text,
                      withPrices([=](const Call &, double) { return answer; })),
              compile(context, text));
}

TEST(CostModel, MayRuleOutEveryCall) {
  Context context;
  Outcome outcome =
      compile(context, readExample("hybrid_block"),
              withPrices([](const Call &, double) { return INFINITY; }));
  EXPECT_TRUE(outcome.has(kPerDeviceAttr));
}

TEST(CostModel, FollowsASweepOfBandwidth) {
  Cluster cluster =
      llvm::cantFail(Cluster::load("a100"))
          .withCostModel(std::make_shared<Prices>(
              [](const Call &call, double) { return 1.0 + call.bytes; }));
  Call call{CollectiveKind::AllReduce, Axis{0, 1, 2}, 8};
  EXPECT_EQ(cluster.getSeconds(call), 9);
  EXPECT_EQ(cluster.scaleBandwidth(4).getSeconds(call), 3);
  EXPECT_EQ(cluster.scaleBandwidth(4).getBandwidth(),
            4 * cluster.getBandwidth());
}

/// Each program has other options, so that a leak between threads would show.
static std::vector<std::pair<std::string, PipelineOptions>> getJobs() {
  return {{readExample("mlp_step"), {}},
          {readExample("layer_step"), forbid({CollectiveKind::AllGather})},
          {readExample("hybrid_block"), {.plan = PlanKind::Propagate}},
          {readExample("mlp_step"),
           {.cluster = llvm::cantFail(Cluster::load("host"))}},
          {makeProduct(1001), {.memoryBudget = 1 << 30}},
          {makeProduct(1001), forbid({CollectiveKind::AllReduce})}};
}

TEST(Threads, GiveWhatOneThreadGives) {
  auto jobs = getJobs();
  Context serial, shared;
  std::vector<Outcome> expected;
  for (const auto &[text, options] : jobs)
    expected.push_back(compile(serial, text, options));

  std::vector<std::jthread> threads;
  for (size_t i : llvm::seq(jobs.size()))
    for (bool isShared : {true, true, false})
      threads.emplace_back([&, i, isShared] {
        std::optional<Context> own;
        Outcome outcome = compile(isShared ? shared : own.emplace(),
                                  jobs[i].first, jobs[i].second);
        EXPECT_TRUE(outcome.has(kPerDeviceAttr));
        EXPECT_EQ(outcome, expected[i]) << "job " << i;
      });
}

TEST(Threads, OfOnePassManagerGiveItToo) {
  Context context;
  PipelineOptions options = forbid({CollectiveKind::AllReduce});
  OwningOpRef<ModuleOp> all = ModuleOp::create(UnknownLoc::get(&context));
  std::vector<std::string> expected;
  for (int64_t inner : llvm::seq(4000, 4008)) {
    std::string text = makeProduct(inner);
    all->push_back(parseSourceString<ModuleOp>(text, &context).release());
    expected.push_back(compile(context, text, options).program);
  }
  PassManager passes(&context);
  buildPipeline(passes.nest<ModuleOp>(), options);
  ASSERT_TRUE(succeeded(passes.run(*all)));
  for (auto [module, text] : llvm::zip(all->getOps<ModuleOp>(), expected))
    EXPECT_EQ(print(*OwningOpRef<ModuleOp>(module.clone())), text);
}

// A comparison silences the diagnostics of the programs that it tries.
TEST(Threads, KeepTheirDiagnostics) {
  Context context;
  std::atomic<int> sent = 0, heard = 0;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    heard += diagnostic.str() == "elsewhere";
  });
  PipelineOptions options = withPrices([&](const Call &, double modelled) {
    ++sent;
    std::thread([&] {
      emitRemark(UnknownLoc::get(&context), "elsewhere");
    }).join();
    return modelled;
  });
  compile(context, makeProduct(8), options, {.compare = true});
  EXPECT_GT(sent, 0);
  EXPECT_EQ(heard, sent);
}
