//===- SolverTests.cpp - The solver against brute force -------------------===//

#include "../../lib/Solver/MessagePassing.h"
#include "../../lib/Solver/Shrink.h"
#include "Spmd/Solver/ProblemFile.h"
#include "Spmd/Solver/Solver.h"
#include "TrainingStep.h"

#include "gtest/gtest.h"

#include <random>
#include <thread>

using namespace mlir::spmd::solver;

namespace {
using Choices = std::vector<unsigned>;

Cost getCost(const Problem &problem, const Choices &choices) {
  std::vector<Cost> terms;
  for (auto [node, choice] : llvm::zip_equal(problem.nodes, choices))
    terms.push_back(node.costs.at(choice));
  for (auto [from, to, matrix] : problem.edges) {
    size_t columns = problem.nodes[to].costs.size();
    terms.push_back(
        problem.matrices[matrix][choices[from] * columns + choices[to]]);
  }
  return llvm::is_contained(terms, kForbidden) ? kForbidden
                                               : llvm::sum_of(terms);
}

int64_t getPeak(const Problem &problem, const Choices &choices) {
  int64_t peak = 0;
  for (const Node &starting : problem.nodes) {
    int64_t usage = 0;
    for (auto [node, choice] : llvm::zip_equal(problem.nodes, choices))
      if (node.begin <= starting.begin && starting.begin < node.end)
        usage += node.usages[choice];
    peak = std::max(peak, usage);
  }
  return peak;
}

/// Steps to the next combination of choices. Returns false after the last.
template <typename NodeOrVertex>
bool stepToNext(Choices &choices, const std::vector<NodeOrVertex> &nodes) {
  for (auto [node, choice] : llvm::zip_equal(nodes, choices)) {
    if (++choice < node.costs.size())
      return true;
    choice = 0;
  }
  return false;
}

/// For each peak that an allowed plan has, the least cost of such a plan.
std::map<int64_t, Cost> enumeratePlans(const Problem &problem) {
  std::map<int64_t, Cost> cheapest;
  Choices choices(problem.nodes.size());
  do {
    if (Cost cost = getCost(problem, choices); cost < kForbidden) {
      auto it = cheapest.try_emplace(getPeak(problem, choices), cost).first;
      it->second = std::min(it->second, cost);
    }
  } while (stepToNext(choices, problem.nodes));
  return cheapest;
}

/// The least cost within the limit, or `kForbidden`.
Cost getOptimum(const std::map<int64_t, Cost> &plans, int64_t limit) {
  Cost optimum = kForbidden;
  for (auto [peak, cost] : plans)
    if (peak <= limit)
      optimum = std::min(optimum, cost);
  return optimum;
}

struct Family {
  const char *name;
  Cost leastCost, mostCost;
  unsigned percentForbidden;
  /// How many edges allow just one column in each row.
  unsigned percentForcing;
};

/// Has loops, parallel edges, empty intervals and nodes with one choice.
Problem makeProblem(const Family &family, unsigned size, unsigned seed) {
  std::mt19937_64 engine(seed);
  auto below = [&](int64_t bound) { return int64_t(engine() % bound); };
  auto drawCost = [&] {
    if (below(100) < family.percentForbidden)
      return kForbidden;
    return family.leastCost + below(family.mostCost - family.leastCost + 1);
  };
  Problem problem;
  problem.nodes.resize(size);
  for (Node &node : problem.nodes) {
    for (int64_t count = 1 + below(4); count > 0; --count) {
      node.costs.push_back(drawCost());
      node.usages.push_back(below(20));
    }
    node.begin = below(size);
    node.end = node.begin + below(size + 1);
  }
  for (int64_t count = below(3 * size); count > 0; --count) {
    unsigned from = below(size), to = below(size);
    problem.edges.push_back({from, to, unsigned(problem.matrices.size())});
    std::vector<Cost> &matrix = problem.matrices.emplace_back();
    bool isForcing = below(100) < family.percentForcing;
    int64_t columns = problem.nodes[to].costs.size();
    for (size_t row = 0; row < problem.nodes[from].costs.size(); ++row)
      for (int64_t column = 0, forced = below(columns); column < columns;
           ++column)
        matrix.push_back(isForcing && column != forced ? kForbidden
                                                       : drawCost());
  }
  return problem;
}

void expectConsistent(const Problem &problem, const Solution &solution) {
  EXPECT_EQ(solution.cost, getCost(problem, solution.choices));
  EXPECT_EQ(solution.peakUsage, getPeak(problem, solution.choices));
  EXPECT_EQ(solution.fits, solution.cost < kForbidden &&
                               solution.peakUsage <= problem.usageLimit);
  EXPECT_LE(solution.lowerBound, solution.cost);
}

class SmallProblems : public testing::TestWithParam<Family> {
protected:
  /// Calls `check` on many problems, each with limits from too tight to none.
  template <typename Check>
  void forEachProblem(Check check) {
    for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
      Problem problem = makeProblem(GetParam(), 1 + seed % 9, seed);
      std::map<int64_t, Cost> plans = enumeratePlans(problem);
      int64_t least = plans.empty() ? 1 : plans.begin()->first;
      for (int64_t limit :
           {least / 2, least, least + 4, least + 12, INT64_MAX}) {
        SCOPED_TRACE(testing::Message()
                     << "seed " << seed << ", limit " << limit);
        problem.usageLimit = limit;
        check(problem, getOptimum(plans, limit), plans);
      }
    }
  }
};

TEST_P(SmallProblems, FindsTheOptimumOrTheLeastPeak) {
  forEachProblem([](const Problem &problem, Cost optimum, const auto &plans) {
    Solution solution = solve(problem, {});
    expectConsistent(problem, solution);
    EXPECT_EQ(solution.fits, optimum < kForbidden);
    EXPECT_LE(solution.lowerBound, optimum);
    if (solution.fits)
      EXPECT_EQ(solution.cost, optimum);
    else if (plans.empty())
      EXPECT_EQ(solution.cost, kForbidden);
    else
      EXPECT_EQ(solution.peakUsage, plans.begin()->first);
  });
}

TEST_P(SmallProblems, BoundHoldsWhenCutShort) {
  forEachProblem([](const Problem &problem, Cost optimum, const auto &) {
    for (double effort : {0.0, 0.005, 0.02}) {
      Solution solution = solve(problem, {.effort = effort});
      expectConsistent(problem, solution);
      EXPECT_LE(solution.lowerBound, optimum);
    }
  });
}

/// Pruning relies on these bounds, and a solve that is about to find the
/// optimum anyway would hide an error in them.
TEST_P(SmallProblems, ChoiceBoundsHoldForEveryPlanThatFits) {
  unsigned numChecked = 0;
  forEachProblem([&](const Problem &problem, Cost, const auto &) {
    MatrixPool pool;
    Clock clock(Clock::Counting);
    Graph graph = buildGraph(problem, pool);
    if (!shrink(graph, {kHuge, 0}, pool, clock) || graph.size() == 0)
      return;
    Prices prices;
    for (unsigned moment = 0; moment < graph.room.size(); moment += 2)
      prices[moment] = GetParam().mostCost / 70.0;
    MessagePassing messages(graph, clock);
    messages.setPrices(Watchlist(graph, prices, clock));
    for (unsigned sweeps = 1 + numChecked % 3; sweeps > 0; --sweeps)
      messages.sweep();

    llvm::SmallVector<double> bounds;
    Plan plan(graph.size());
    do {
      Score score = graph.getScore(plan);
      if (!score.fits())
        continue;
      ++numChecked;
      for (auto [v, choice] : llvm::enumerate(plan)) {
        messages.getChoiceBounds(v, bounds);
        ASSERT_LE(bounds[choice], score.cost + kRoundingSlack);
      }
    } while (stepToNext(plan, graph.vertices));
  });
  EXPECT_GT(numChecked, 100u);
}

INSTANTIATE_TEST_SUITE_P(
    Solver, SmallProblems,
    testing::Values(Family{"Plain", 0, 100, 0, 0}, Family{"Ties", 0, 2, 0, 0},
                    Family{"Negative", -50, 50, 2, 0},
                    Family{"Picoseconds", 0, 1'000'000'000'000, 2, 5},
                    Family{"Forbidden", 0, 100, 12, 0},
                    Family{"Forcing", 0, 100, 0, 25}),
    [](const auto &info) { return info.param.name; });

TEST(Solver, SolvesTheEmptyProblem) {
  Solution solution = solve({}, {});
  EXPECT_TRUE(solution.fits);
  EXPECT_EQ(solution.cost, 0);
  EXPECT_EQ(solution.lowerBound, 0);
}

TEST(Solver, EdgesOfDifferentShapesShareAMatrix) {
  Problem problem{{{{0, 0}, {0, 0}}, {{0, 0, 0}, {0, 0, 0}}},
                  {{0, 1, 0}, {1, 0, 0}},
                  {{9, 1, 2, 9, 9, 9}}};
  Solution solution = solve(problem, {});
  EXPECT_EQ(solution.choices, (Choices{0, 1}));
  EXPECT_EQ(solution.cost, 3);
}

/// Without edges, and with one live interval, dynamic programming gives the
/// optimum of problems too large to enumerate.
TEST(Solver, ComesCloseOnALargeKnapsack) {
  std::mt19937_64 engine(1);
  Problem problem{.usageLimit = 3000};
  std::vector<Cost> cheapest(problem.usageLimit + 1);
  for (unsigned n = 0; n < 300; ++n) {
    Node node{.begin = 0, .end = 1};
    for (int64_t usage : {0, 10, 30}) {
      node.usages.push_back(usage + engine() % 10);
      node.costs.push_back(10 * (40 - usage) + engine() % 100);
    }
    std::vector<Cost> next(cheapest.size(), kForbidden);
    for (auto [cost, usage] : llvm::zip_equal(node.costs, node.usages))
      for (size_t room = usage; room < next.size(); ++room)
        next[room] = std::min(next[room], cheapest[room - usage] + cost);
    cheapest = next;
    problem.nodes.push_back(node);
  }
  Solution solution = solve(problem, {});
  expectConsistent(problem, solution);
  EXPECT_TRUE(solution.fits);
  EXPECT_LE(solution.lowerBound, cheapest.back());
  EXPECT_LE(solution.cost, 1.002 * cheapest.back());
}

/// Short solves, whose bounds come from pruned graphs, against a long one.
TEST(Solver, BoundsNeverExceedAKnownPlan) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Problem problem = makeProblem({"", 0, 100, 0, 0}, 40, seed);
    problem.usageLimit = 0.8 * solve(problem, {}).peakUsage;
    Solution known = solve(problem, {.effort = 3});
    for (double effort : {0.05, 0.2, 0.6})
      EXPECT_LE(solve(problem, {.effort = effort}).lowerBound,
                known.fits ? known.cost : kForbidden);
  }
}

Problem makeTightTrainingStep(unsigned layers) {
  Problem problem = TrainingStep(layers, 1).problem;
  problem.usageLimit = layers * int64_t(400'000'000);
  return problem;
}

TEST(Solver, ComesCloseToItsBoundOnRepeatedLayers) {
  Problem problem = makeTightTrainingStep(12);
  Solution solution = solve(problem, {});
  expectConsistent(problem, solution);
  EXPECT_TRUE(solution.fits);
  EXPECT_LE(solution.cost, 1.01 * solution.lowerBound);

  problem.usageLimit = INT64_MAX;
  EXPECT_LT(solve(problem, {}).cost, solution.lowerBound) << "the limit binds";
}

TEST(Solver, IsNeverWorseThanTheInitialPlan) {
  Problem problem = makeTightTrainingStep(3);
  Solution good = solve(problem, {});
  ASSERT_TRUE(good.fits);
  ASSERT_GT(solve(problem, {.effort = 0}).cost, good.cost);
  Solution again = solve(problem, {.effort = 0, .initial = good.choices});
  EXPECT_TRUE(again.fits);
  EXPECT_LE(again.cost, good.cost);
}

TEST(Solver, LeavesAnInitialPlanThatDoesNotFit) {
  Problem problem{{{{1, 5}, {8, 2}, 0, 1}}, {}, {}, 4};
  EXPECT_EQ(solve(problem, {.initial = {0}}).choices, Choices{1});
}

TEST(Solver, GivesTheSameAnswerOnConcurrentThreads) {
  Problem problem = makeTightTrainingStep(3);
  Solution expected = solve(problem, {});
  std::vector<Solution> solutions(3);
  std::vector<std::thread> threads;
  for (Solution &solution : solutions)
    threads.emplace_back([&] { solution = solve(problem, {}); });
  for (auto [thread, solution] : llvm::zip_equal(threads, solutions)) {
    thread.join();
    EXPECT_EQ(solution.choices, expected.choices);
    EXPECT_EQ(solution.lowerBound, expected.lowerBound);
  }
}

TEST(Solver, ReportsProgressThatTheAnswerBearsOut) {
  std::vector<Progress> reports;
  Solution solution = solve(makeTightTrainingStep(12),
                            {.progress = [&](const Progress &progress) {
                              reports.push_back(progress);
                            }});
  ASSERT_GE(reports.size(), 2u);
  EXPECT_TRUE(std::ranges::is_sorted(reports, {}, &Progress::fraction));
  EXPECT_LE(reports.back().fraction, 1);
  for (const Progress &report : reports) {
    EXPECT_GE(report.cost.value_or(kForbidden), solution.cost);
    EXPECT_LE(report.lowerBound.value_or(0), solution.cost);
  }
}

TEST(ProblemFile, SharesEqualMatrices) {
  Problem problem = llvm::cantFail(parseProblem(R"({"problem": {
    "nodes": {"intervals": [[0, 1]], "costs": [[1]], "usages": [[2]]},
    "edges": {"nodes": [[0, 0], [0, 0], [0, 0]], "costs": [[3], [4], [3]]}}})"));
  EXPECT_EQ(problem.matrices, (std::vector<std::vector<Cost>>{{3}, {4}}));
  EXPECT_EQ(problem.edges[2].matrix, 0u);
}

TEST(Verify, RejectsAMissingMatrix) {
  EXPECT_EQ(toString(verify({{{{1}, {1}}}, {{0, 0, 0}}})),
            "edge 0 names matrix 0, but there are 0 matrices");
}
} // namespace
