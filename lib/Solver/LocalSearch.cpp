//===- LocalSearch.cpp - Large-neighbourhood search -----------------------===//

#include "LocalSearch.h"

#include "Elimination.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

namespace {
class LocalSearch {
public:
  LocalSearch(const Graph &graph, const MessagePassing &messages,
              Prices &prices, Incumbent &best, Context &context);

  void run(double bound, double deadline);

private:
  void walk(const Plan &start, double bound, double deadline);
  void moveTo(const Plan &target);
  std::vector<unsigned> growRegion(unsigned size);
  void improveRegion(unsigned size);
  void fuseWith(const Plan &other);
  void propose(ArrayRef<unsigned> region, double tableLimit);
  void tryMove(ArrayRef<unsigned> move);
  void checkCandidate();
  void adjustFines();
  bool fitsRows() const {
    return all_of(excess, [](int64_t amount) { return amount <= 0; });
  }

  const Graph &graph;
  const MessagePassing &messages;
  Prices &prices;
  Incumbent &best;
  Context &context;
  Random &random;
  Clock &clock;
  Watchlist watchlist;
  Eliminator eliminator;
  /// The choices of each vertex, the most promising first.
  std::vector<std::vector<unsigned>> rankings;

  /// The present plan. Between steps `proposal` equals it.
  Plan plan, proposal;
  double cost = 0;
  /// By row: usage minus room, and the fine for a unit of overflow.
  std::vector<int64_t> excess;
  std::vector<double> fines;
  unsigned overflowStreak = 0;
  /// The cheapest plan of this walk that fits the rows. Checking all moments
  /// is slow, so that is done only now and then.
  Plan candidate;
  double candidateCost = kHuge;
  bool isCandidateChecked = true;
  /// Scratch marks on vertices, clear between uses.
  std::vector<bool> marked;
};
} // namespace

LocalSearch::LocalSearch(const Graph &graph, const MessagePassing &messages,
                         Prices &prices, Incumbent &best, Context &context)
    : graph(graph), messages(messages), prices(prices), best(best),
      context(context), random(context.random), clock(context.clock),
      watchlist(graph, prices, clock),
      eliminator(graph, watchlist, clock, random), rankings(graph.size()),
      marked(graph.size()) {
  SmallVector<double> bounds;
  for (auto [v, ranking] : enumerate(rankings)) {
    messages.getChoiceBounds(v, bounds);
    append_range(ranking, seq<unsigned>(bounds.size()));
    std::ranges::sort(ranking, {},
                      [&](unsigned i) { return std::pair(bounds[i], i); });
    clock.charge(200 + 60 * ranking.size());
  }
}

void LocalSearch::moveTo(const Plan &target) {
  plan = proposal = target;
  cost = graph.getCost(plan);
  excess = watchlist.getExcess(plan);
  clock.charge(graph.getScoringWork());
}

/// A random set of vertices, connected as far as the graph allows.
std::vector<unsigned> LocalSearch::growRegion(unsigned size) {
  // A hub adds only some neighbours, or it would crowd out everything else.
  constexpr unsigned kMostNeighbours = 12;
  std::vector<unsigned> region, frontier;
  if (size == graph.size())
    append_range(region, seq(size));
  while (region.size() < size) {
    if (frontier.empty())
      frontier.push_back(random.below(graph.size()));
    std::swap(frontier[random.below(frontier.size())], frontier.back());
    unsigned v = frontier.back();
    frontier.pop_back();
    clock.charge(60);
    if (marked[v])
      continue;
    marked[v] = true;
    region.push_back(v);
    ArrayRef<Arc> arcs = graph.vertices[v].arcs;
    unsigned first =
        arcs.size() > kMostNeighbours ? random.below(arcs.size()) : 0;
    for (unsigned i : seq(std::min<size_t>(arcs.size(), kMostNeighbours)))
      frontier.push_back(arcs[(first + i) % arcs.size()].to);
  }
  for (unsigned v : region)
    marked[v] = false;
  return region;
}

void LocalSearch::improveRegion(unsigned size) {
  std::vector<unsigned> region = growRegion(size);
  // Fewer choices let the same tables span more cycles.
  size_t most = random.oneIn(3) ? SIZE_MAX : size_t(2 * random.magnitude(4));
  SmallVector<unsigned, 64> choices;
  for (unsigned v : region) {
    choices.assign({plan[v]});
    for (unsigned choice : ArrayRef(rankings[v]).take_front(most))
      if (choice != plan[v])
        choices.push_back(choice);
    // Ties go to the first choice, so this wanders over plateaus.
    std::swap(choices.front(), choices[random.below(choices.size())]);
    eliminator.release(v, choices);
  }
  propose(region, /*tableLimit=*/200 * random.magnitude(7));
}

/// Takes the best parts of `other`.
void LocalSearch::fuseWith(const Plan &other) {
  std::vector<unsigned> region;
  for (unsigned v : seq(graph.size())) {
    if (plan[v] != other[v]) {
      region.push_back(v);
      eliminator.release(v, {plan[v], other[v]});
    }
  }
  propose(region, /*tableLimit=*/1024);
}

/// Solves the released vertices and tries each part of the answer.
void LocalSearch::propose(ArrayRef<unsigned> region, double tableLimit) {
  // Memory in a row with room to spare is free up to a point and fined beyond
  // it. No one price expresses that, so try many.
  double discount = 1 / random.magnitude(random.oneIn(4) ? 10 : 2);
  SmallVector<double> offered(fines.begin(), fines.end());
  for (auto [price, amount] : zip_equal(offered, excess))
    if (amount <= 0)
      price *= discount;
  watchlist.setPrices(offered);
  eliminator.optimize(proposal, tableLimit);
  clock.charge(2000 + 10 * fines.size());

  // No edge joins two moves, so their effects on the cost add up.
  SmallVector<unsigned> move;
  for (unsigned seed : region) {
    if (proposal[seed] == plan[seed])
      continue;
    move.assign({seed});
    marked[seed] = true;
    for (size_t i = 0; i < move.size(); ++i) {
      for (const Arc &arc : graph.vertices[move[i]].arcs) {
        if (proposal[arc.to] != plan[arc.to] && !marked[arc.to]) {
          marked[arc.to] = true;
          move.push_back(arc.to);
        }
      }
    }
    tryMove(move);
    for (unsigned v : move) {
      marked[v] = false;
      proposal[v] = plan[v];
    }
  }
  if (cost < candidateCost && fitsRows()) {
    candidate = plan;
    candidateCost = cost;
    isCandidateChecked = false;
  }
}

/// Adopts `proposal` on the marked vertices unless cost plus fines would rise.
void LocalSearch::tryMove(ArrayRef<unsigned> move) {
  double change = 0;
  int forbiddenChange = 0;
  auto count = [&](double term, int sign) {
    if (isForbidden(term))
      forbiddenChange += sign;
    else
      change += sign * term;
  };
  RangeSums usage(excess.size());
  for (unsigned v : move) {
    const Vertex &vertex = graph.vertices[v];
    change += vertex.costs[proposal[v]] - vertex.costs[plan[v]];
    for (const Arc &arc : vertex.arcs) {
      if (marked[arc.to] && arc.to < v)
        continue;
      count((*arc.costs)[proposal[v]][proposal[arc.to]], 1);
      count((*arc.costs)[plan[v]][plan[arc.to]], -1);
    }
    for (const Load &load : watchlist.getLoads(v))
      usage.add(load, load.usages[proposal[v]] - load.usages[plan[v]]);
    clock.charge(60 + 30 * vertex.arcs.size() +
                 10 * watchlist.getLoads(v).size());
  }
  std::vector<int64_t> after = std::move(usage).finish();
  double fineChange = 0;
  for (auto [fine, old, amount] : zip_equal(fines, excess, after)) {
    amount += old;
    fineChange +=
        fine * (std::max<int64_t>(amount, 0) - std::max<int64_t>(old, 0));
  }
  clock.charge(100 + 6 * excess.size());
  if (forbiddenChange * kHuge + change + fineChange > 0)
    return;

  for (unsigned v : move)
    plan[v] = proposal[v];
  excess = std::move(after);
  // Small terms vanish in a sum with a forbidden one.
  cost = forbiddenChange ? graph.getCost(plan) : cost + change;
  if (forbiddenChange)
    clock.charge(graph.getScoringWork());
}

/// Offers the candidate as the best plan, and watches where it overflows.
void LocalSearch::checkCandidate() {
  if (std::exchange(isCandidateChecked, true))
    return;
  best.offer(graph, candidate);
  clock.charge(graph.getScoringWork());
  SmallVector<unsigned> added = watchlist.watchOverflows(candidate);
  if (added.empty())
    return;
  double fine = watchlist.guessPrice(added.front(), cost) / 100;
  if (!fines.empty())
    fine = *max_element(fines);
  for (unsigned row : added) {
    fines.insert(fines.begin() + row, fine);
    prices[watchlist.getMoments()[row]] = fine / (100 * fines.size());
  }
  excess = watchlist.getExcess(plan);
  candidateCost = kHuge;
}

void LocalSearch::adjustFines() {
  if (fines.empty())
    return;
  double highest = *max_element(fines);
  bool fits = fitsRows();
  // The last few bytes of overflow can take a fine far above their price.
  overflowStreak = fits ? 0 : overflowStreak + 1;
  double rise = 1 + (0.4 + 0.12 * overflowStreak) * random.unit();
  double fall = 1 + 0.4 * random.unit();
  for (auto [fine, amount] : zip_equal(fines, excess)) {
    // A fine far below the rest would take too long to catch up.
    if (amount > 0)
      fine = std::max(fine, highest / (4 * fines.size())) * rise;
    else if (fits)
      fine /= fall;
    fine = std::clamp(fine, kLowestPrice, kHighestPrice);
  }
}

/// Searches from `start` until it stops finding better plans.
void LocalSearch::walk(const Plan &start, double bound, double deadline) {
  moveTo(start);
  candidateCost = kHuge;
  overflowStreak = 0;
  fines.clear();
  for (double price : make_second_range(prices))
    fines.push_back(price);

  // Fines change each time the regions add up to this many vertices.
  constexpr unsigned kLongestSpan = 4000;
  constexpr unsigned kPatience = 60;
  unsigned span = std::min(graph.size(), kLongestSpan);
  unsigned octaves = Log2_32_Ceil(span + 1);
  double record = kHuge;
  for (unsigned idle = 0; idle < kPatience; ++idle) {
    for (size_t covered = 0; covered < span && clock.now() < deadline;) {
      unsigned size =
          std::min<double>(2 * random.magnitude(octaves), graph.size());
      improveRegion(size);
      covered += size;
    }
    if (random.oneIn(8))
      fuseWith(best.plan);
    checkCandidate();
    if (!best.score.fits())
      best.offer(graph, plan);
    context.report(best.score, bound);
    if (clock.now() >= deadline || best.isProvedBy(bound))
      break;
    if (candidateCost < record)
      idle = 0;
    record = candidateCost;
    adjustFines();
  }
}

void LocalSearch::run(double bound, double deadline) {
  // The relaxation leads to other basins than the best plan does.
  for (bool fromBest = false; clock.now() < deadline && !best.isProvedBy(bound);
       fromBest = !fromBest)
    walk(fromBest ? best.plan : messages.decode(), bound, deadline);
}

void solver::searchLocally(const Graph &graph, const MessagePassing &messages,
                           Prices &prices, Incumbent &best, double bound,
                           Context &context, double deadline) {
  LocalSearch(graph, messages, prices, best, context).run(bound, deadline);
}
