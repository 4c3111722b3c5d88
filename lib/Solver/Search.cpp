//===- Search.cpp - The rounds of a solve ---------------------------------===//
//
// Each round shrinks the graph, prices memory, looks for better plans, and
// forbids the choices that the bound then rules out, so that the next round has
// a smaller graph and twice the time.
//
//===----------------------------------------------------------------------===//

#include "Search.h"

#include "BranchAndBound.h"
#include "LocalSearch.h"
#include "Pricing.h"
#include "Shrink.h"
#include "Tie.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

/// Forbids the choices that no plan cheaper than `best` makes.
static void forbidCostlyChoices(Graph &graph, const MessagePassing &messages,
                                const Incumbent &best) {
  SmallVector<double> bounds;
  for (auto [v, vertex] : enumerate(graph.vertices)) {
    messages.getChoiceBounds(v, bounds);
    for (auto [choice, bound] : enumerate(bounds))
      if (choice != best.plan[v] && best.beats(bound))
        vertex.costs[choice] = kHuge;
  }
}

static Outcome searchInRounds(Graph graph, Incumbent best, Prices prices,
                              Context &context, double deadline) {
  // Beyond this many vertices a depth-first search has no hope of finishing.
  constexpr unsigned kMostToBranchOn = 200;
  constexpr double kFirstRoundSweeps = 400;

  Clock &clock = context.clock;
  std::vector<Reduction> reductions;
  double bound = -kHuge, sweeps = kFirstRoundSweeps;
  auto isDone = [&] {
    context.report(best.score, bound);
    return best.isProvedBy(bound) || clock.now() >= deadline;
  };
  do {
    std::optional<Reduction> reduction =
        shrink(graph, best.score, context.pool, clock);
    if (!reduction) {
      bound = kHuge;
      break;
    }
    best = Incumbent(graph, reduction->project(best.plan));
    reductions.push_back(std::move(*reduction));
    if (graph.size() == 0) {
      bound = best.score.cost;
      break;
    }

    MessagePassing messages(graph, clock);
    double end = clock.now() + sweeps * messages.getSweepSeconds();
    // A short last round would achieve little.
    if (end > clock.after(0.5, deadline))
      end = deadline;
    sweeps *= 2;
    bound = std::max(bound, findPrices(graph, messages, prices, best, context,
                                       clock.after(0.4, end)));
    if (isDone())
      break;
    if (graph.size() <= kMostToBranchOn &&
        branchAndBound(graph, messages, prices, best, clock,
                       clock.after(0.2, end))) {
      bound = best.score.cost;
      break;
    }
    searchLocally(graph, messages, prices, best, bound, context, end);
    forbidCostlyChoices(graph, messages, best);
  } while (!isDone());

  for (const Reduction &reduction : reverse(reductions))
    best.plan = reduction.expand(best.plan);
  return {std::move(best.plan), bound, std::move(prices)};
}

/// Offers `best` a plan in which repeated layers choose alike, if the graph
/// has them. Returns the prices that went with it.
static Prices searchTied(const Graph &graph, Incumbent &best, Context &context,
                         double deadline) {
  constexpr unsigned kLeastToTie = 100;
  if (graph.size() < kLeastToTie)
    return {};
  std::vector<unsigned> classes = findLookalikes(graph);
  unsigned numRepeats = graph.size() / std::max(*max_element(classes), 1u);
  if (numRepeats < 3)
    return {};
  // With many layers, the whole graph is too large to gain much from its time.
  deadline = context.clock.after(numRepeats < 24 ? 0.15 : 0.6, deadline);
  Graph tied = tieTogether(graph, classes, context.pool);
  context.clock.charge(40 * graph.getScoringWork());

  // The tied graph's bounds do not hold for the whole.
  auto report = context.report;
  SaveAndRestore<decltype(report)> withoutBounds(
      context.report, [&](Score score, double) { report(score, -kHuge); });
  Incumbent first(tied, tied.getSmallestPlan());
  Outcome outcome =
      searchInRounds(std::move(tied), std::move(first), {}, context, deadline);
  Plan plan;
  for (unsigned number : classes)
    plan.push_back(outcome.plan[number]);
  best.offer(graph, plan);
  return std::move(outcome.prices);
}

Outcome solver::search(Graph graph, const Plan &start, Context &context,
                       double deadline) {
  Incumbent best(graph, graph.getSmallestPlan());
  if (!start.empty())
    best.offer(graph, start);
  Prices prices = searchTied(graph, best, context, deadline);
  return searchInRounds(std::move(graph), std::move(best), std::move(prices),
                        context, deadline);
}
