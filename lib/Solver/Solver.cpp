//===- Solver.cpp - Cheapest choices under a memory limit -----------------===//

#include "Spmd/Solver/Solver.h"

#include "Search.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

template <typename... Values>
static Error makeError(const char *format, Values... values) {
  return createStringError(formatv(format, values...).str());
}

Error solver::verify(const Problem &problem) {
  // Leaves room to add and subtract a few sums of usages.
  constexpr int64_t kMostUsage = int64_t(1) << 61;
  if (problem.usageLimit < 0)
    return makeError("the usage limit is {0}; it must not be negative",
                     problem.usageLimit);
  int64_t totalUsage = 0;
  for (auto [n, node] : enumerate(problem.nodes)) {
    if (node.costs.empty())
      return makeError("node {0} has no choices; it needs at least one", n);
    if (node.costs.size() != node.usages.size())
      return makeError("node {0} has {1} costs and {2} usages; it needs one of "
                       "each for every choice",
                       n, node.costs.size(), node.usages.size());
    auto [least, most] = std::ranges::minmax(node.usages);
    if (least < 0)
      return makeError("node {0} has usage {1}; it must not be negative", n,
                       least);
    if (most > kMostUsage - totalUsage)
      return makeError("node {0} takes the sum of usages past 2^61", n);
    totalUsage += most;
  }
  for (auto [e, edge] : enumerate(problem.edges)) {
    if (unsigned last = std::max(edge.from, edge.to);
        last >= problem.nodes.size())
      return makeError("edge {0} names node {1}, but there are {2} nodes", e,
                       last, problem.nodes.size());
    if (edge.matrix >= problem.matrices.size())
      return makeError("edge {0} names matrix {1}, but there are {2} matrices",
                       e, edge.matrix, problem.matrices.size());
    size_t rows = problem.nodes[edge.from].costs.size();
    size_t columns = problem.nodes[edge.to].costs.size();
    if (size_t size = problem.matrices[edge.matrix].size();
        size != rows * columns)
      return makeError("edge {0} has {1} costs, but its nodes have {2} by {3} "
                       "choices",
                       e, size, rows, columns);
  }
  return Error::success();
}

/// Prices `choices` in integers, from the problem as it was given.
static Solution evaluate(const Problem &problem, Plan choices) {
  __int128 cost = 0;
  bool isAllowed = true;
  auto pay = [&](Cost term) {
    cost += term;
    isAllowed &= term < kForbidden;
  };
  std::vector<std::pair<int64_t, int64_t>> changes;
  for (auto [node, choice] : zip_equal(problem.nodes, choices)) {
    pay(node.costs[choice]);
    if (node.begin < node.end) {
      changes.emplace_back(node.begin, node.usages[choice]);
      changes.emplace_back(node.end, -node.usages[choice]);
    }
  }
  for (const Edge &edge : problem.edges) {
    size_t columns = problem.nodes[edge.to].costs.size();
    pay(problem.matrices[edge.matrix]
                        [choices[edge.from] * columns + choices[edge.to]]);
  }
  sort(changes);
  int64_t usage = 0, peak = 0;
  for (int64_t amount : make_second_range(changes))
    peak = std::max(peak, usage += amount);

  Cost total = isAllowed
                   ? Cost(std::clamp<__int128>(cost, -kForbidden, kForbidden))
                   : kForbidden;
  return {std::move(choices), total, -kForbidden, peak,
          isAllowed && peak <= problem.usageLimit};
}

/// The least integer cost that `bound` allows.
static Cost roundBound(double bound) {
  // Past 2^52 sums of costs are themselves rounded.
  if (std::abs(bound) > 0x1p52)
    bound -= 1e-9 * std::abs(bound);
  return std::ceil(
      std::clamp<double>(bound - kRoundingSlack, -kForbidden, kForbidden));
}

/// Seconds on a counting clock that a solve may take at effort 1.
static double getWorkBudget(const Problem &problem) {
  return std::min(4.0, 0.002 + 0.0004 * problem.nodes.size());
}

namespace {
/// Keeps the best figures of all phases and passes them on at intervals.
struct Reporter {
  void operator()(Score score, double bound) {
    if (score.fits() && canFit)
      progress.cost =
          std::min<double>(score.cost, progress.cost.value_or(kForbidden));
    if (bound > -kHuge)
      progress.lowerBound = std::max(progress.lowerBound.value_or(-kForbidden),
                                     roundBound(std::min(bound, score.cost)));
    double now = clock.now();
    if (now < nextTime)
      return;
    nextTime = now + 0.1;
    progress.fraction = now < deadline ? now / deadline : 1;
    options.progress(progress);
  }

  const Options &options;
  const Clock &clock;
  double deadline;
  bool canFit;
  Progress progress = {};
  double nextTime = 0;
};
} // namespace

Solution solver::solve(const Problem &problem, const Options &options) {
  assert(!errorToBool(verify(problem)) && "malformed problem");
  assert((options.initial.empty() ||
          std::ranges::equal(options.initial, problem.nodes,
                             [](unsigned choice, const Node &node) {
                               return choice < node.costs.size();
                             })) &&
         "the initial plan needs a choice for each node");
  Context context{.clock =
                      Clock(options.seconds ? Clock::Real : Clock::Counting)};
  double deadline =
      options.seconds.value_or(options.effort * getWorkBudget(problem));
  Graph graph = buildGraph(problem, context.pool);

  // If nothing can fit, aim for the cheapest plan that has the least peak.
  int64_t shortfall = graph.getScore(graph.getSmallestPlan()).overflow;
  for (int64_t &room : graph.room)
    room += shortfall;

  if (options.progress)
    context.report = Reporter{options, context.clock, deadline, shortfall == 0};

  Outcome outcome =
      search(std::move(graph), options.initial, context, deadline);
  Solution solution = evaluate(problem, std::move(outcome.plan));
  // The search compares rounded costs, which may differ in the last digits.
  if (!options.initial.empty()) {
    Solution initial = evaluate(problem, options.initial);
    if (initial.fits && (!solution.fits || initial.cost < solution.cost))
      solution = std::move(initial);
  }
  solution.lowerBound = std::min(solution.cost, roundBound(outcome.bound));
  return solution;
}
