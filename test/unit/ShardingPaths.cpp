//===- ShardingPaths.cpp - Reshards are shortest paths --------------------===//

#include "MeshFixture.h"
#include "Spmd/Cost/Resharder.h"
#include "Spmd/Schedule/Simulation.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

/// Covers rounding, and the trifle that each edge adds to break ties.
static constexpr double kSlackSeconds = 1e-12;

// Bandwidth decides; latency decides; and three levels.
static const char *const kLinks[] = {
    R"([{"bandwidth": 1e3, "latency": 1e-9}])",
    R"([{"devices": 2, "bandwidth": 1e9, "latency": 1e-5},
        {"bandwidth": 1e8, "latency": 3e-5}])",
    R"([{"devices": 2, "bandwidth": 1e6, "latency": 1e-6},
        {"devices": 4, "bandwidth": 2e5, "latency": 1e-5},
        {"bandwidth": 1e4, "latency": 1e-4}])"};

static Cluster getCluster(StringRef links) {
  return llvm::cantFail(Cluster::fromJson(llvm::cantFail(llvm::json::parse(
      R"({"device": {"flops": {"f32": 1e9}, "memory_bandwidth": 1e9,
                     "memory": 1e9}, "links": )" +
      links.str() + "}"))));
}

namespace {
using Setting = std::tuple<const char *, const char *, std::array<int64_t, 2>>;

class Paths : public testing::TestWithParam<Setting>, public MeshFixture {
public:
  Paths()
      : MeshFixture(std::get<0>(GetParam())),
        cluster(getCluster(std::get<1>(GetParam()))), resharder(mesh, cluster),
        type(getType(std::get<2>(GetParam()))), all(listShardings()) {}

  /// Deals the axes, in every order, to the two dimensions, the partial axes
  /// and nothing.
  std::vector<Sharding> listShardings() const {
    std::vector<Sharding> list;
    SmallVector<Axis> axes = getWholeAxes();
    do {
      for (int deal : llvm::seq(1 << 2 * axes.size())) {
        Axes hands[4];
        for (auto [i, axis] : llvm::enumerate(axes))
          hands[deal >> 2 * i & 3].append(axis);
        Sharding sharding{{hands[0], hands[1]}, hands[2].sorted()};
        if (!llvm::is_contained(list, sharding))
          list.push_back(sharding);
      }
    } while (std::next_permutation(axes.begin(), axes.end()));
    return list;
  }
  int64_t getBytes(const Sharding &sharding) const {
    return getNumBytes(sharding.getLocalType(type));
  }
  double getSeconds(const std::optional<ReshardEdge> &edge) const {
    return !edge ? INFINITY : edge->call ? cluster.getSeconds(*edge->call) : 0;
  }
  /// Whether a path leads all the way, with no need to make a value partial.
  static bool reaches(const Sharding &from, const Sharding &to) {
    return to.partial.without(from.partial).empty();
  }
  std::string describe(const Sharding &from, const Sharding &to) const {
    return mesh.str(from) + " to " + mesh.str(to);
  }
  /// Runs `use` on the numbers of every pair of shardings.
  void forEachPair(function_ref<void(size_t, size_t)> use) const {
    for (size_t from : llvm::seq(all.size()))
      for (size_t to : llvm::seq(all.size()))
        if (!HasFailure())
          use(from, to);
  }

  Cluster cluster;
  Resharder resharder;
  RankedTensorType type;
  std::vector<Sharding> all;
};
} // namespace

INSTANTIATE_TEST_SUITE_P(
    Small, Paths,
    testing::Combine(testing::Values("x = 2, y = 2", "x = 2, y = 3",
                                     "x = 2, y = 2, z = 2"),
                     testing::ValuesIn(kLinks),
                     testing::Values(std::array<int64_t, 2>{24, 24},
                                     std::array<int64_t, 2>{5, 3})));

TEST_P(Paths, AddUpToTheirPriceAndStayWithinTheLargerEnd) {
  forEachPair([&](size_t a, size_t b) {
    Sharding at = all[a];
    double seconds = 0;
    for (const ReshardEdge &edge : resharder.findPath(type, all[a], all[b])) {
      EXPECT_LE(getBytes(edge.result),
                std::max(getBytes(all[a]), getBytes(all[b])));
      seconds += getSeconds(Resharder::getEdge(type, at, edge.result));
      at = edge.result;
    }
    EXPECT_EQ(at.dims, all[b].dims) << describe(all[a], all[b]);
    EXPECT_TRUE(reaches(all[b], at)) << describe(all[a], all[b]);
    EXPECT_NEAR(seconds, resharder.getSeconds(type, all[a], all[b]),
                kSlackSeconds)
        << describe(all[a], all[b]);
  });
}

TEST_P(Paths, ObeyTheTriangleInequality) {
  std::vector<std::vector<double>> seconds(all.size());
  forEachPair([&](size_t a, size_t b) {
    seconds[a].push_back(resharder.getSeconds(type, all[a], all[b]));
  });
  auto bytes = llvm::map_to_vector(
      all, [&](const Sharding &sharding) { return getBytes(sharding); });
  forEachPair([&](size_t a, size_t c) {
    for (size_t b : llvm::seq(all.size()))
      if (bytes[b] <= std::max(bytes[a], bytes[c]) && reaches(all[a], all[b]) &&
          reaches(all[b], all[c]))
        ASSERT_LE(seconds[a][c], seconds[a][b] + seconds[b][c] + kSlackSeconds)
            << describe(all[a], all[c]) << " by " << mesh.str(all[b]);
  });
}

TEST_P(Paths, AreAsShortAsFloydAndWarshallFind) {
  ASSERT_EQ(all.size(), getAllShardings(2, getWholeAxes(), true).size());
  // Admitting the shardings from the smallest up gives the distances under each
  // memory bound in turn.
  llvm::stable_sort(all, [&](const Sharding &a, const Sharding &b) {
    return getBytes(a) < getBytes(b);
  });
  std::vector<std::vector<double>> seconds(all.size());
  forEachPair([&](size_t a, size_t b) {
    seconds[a].push_back(getSeconds(Resharder::getEdge(type, all[a], all[b])));
  });
  for (size_t via : llvm::seq(all.size())) {
    for (std::vector<double> &row : seconds)
      for (auto [best, onward] : llvm::zip(row, seconds[via]))
        best = std::min(best, row[via] + onward);
    int64_t bound = getBytes(all[via]);
    if (via + 1 < all.size() && getBytes(all[via + 1]) == bound)
      continue;
    forEachPair([&](size_t a, size_t b) {
      if (std::max(getBytes(all[a]), getBytes(all[b])) == bound &&
          reaches(all[a], all[b]))
        EXPECT_NEAR(resharder.getSeconds(type, all[a], all[b]), seconds[a][b],
                    kSlackSeconds)
            << describe(all[a], all[b]);
    });
  }
}

TEST_P(Paths, SendNoMoreThanWasPriced) {
  // Three axes give thousands of pairs, and each takes a function.
  size_t stride = all.size() * all.size() > 1000 ? 23 : 1;
  std::string text;
  std::vector<std::pair<size_t, size_t>> pairs;
  forEachPair([&](size_t a, size_t b) {
    if ((a * all.size() + b) % stride != 0)
      return;
    text += llvm::formatv(
        "func.func @f{0}(%a: {1}) -> ({2}) {{ return %a : {3} }\n",
        pairs.size(), print(type, all[a]), print(type, all[b]), type);
    pairs.push_back({a, b});
  });
  OwningOpRef<ModuleOp> functions = parse(text);
  cluster.record(*functions);
  PassManager passes(&context);
  passes.addPass(createSpmdInsertCollectivesPass());
  ASSERT_TRUE(succeeded(passes.run(*functions)));
  for (auto [function, pair] :
       llvm::zip_equal(functions->getOps<func::FuncOp>(), pairs)) {
    const Sharding &from = all[pair.first], &to = all[pair.second];
    double sent = Simulation(*Schedule::build(function, mesh), mesh, cluster)
                      .communicationSeconds;
    double priced = resharder.getSeconds(type, from, to);
    ASSERT_LE(sent, priced + kSlackSeconds) << describe(from, to);
    ASSERT_TRUE(sent > 0 || reaches(to, from)) << describe(from, to);
  }
}
