//===- BranchAndBound.cpp - Exhaustive search of small graphs -------------===//

#include "BranchAndBound.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

namespace {
class Brancher {
public:
  Brancher(const Graph &graph, const MessagePassing &messages,
           const Prices &prices, Incumbent &best, Clock &clock, double deadline)
      : graph(graph), messages(messages), watchlist(graph, prices, clock),
        best(best), clock(clock), deadline(deadline), plan(graph.size()),
        room(watchlist.getRoom()) {}

  /// Tries every way to go on from the choices before `v`.
  bool search(unsigned v, double bound) {
    if (clock.now() > deadline)
      return false;
    if (v == graph.size()) {
      best.offer(graph, plan);
      clock.charge(graph.getScoringWork());
      return true;
    }
    unsigned size = graph.vertices[v].size();
    SmallVector<double, 16> increments(size);
    messages.getIncrements(v, plan, increments.data());
    SmallVector<std::pair<double, unsigned>, 16> branches;
    for (auto [choice, increment] : enumerate(increments))
      if (isPromising(bound + increment))
        branches.emplace_back(bound + increment, choice);
    sort(branches);

    for (auto [branchBound, choice] : branches) {
      if (!isPromising(branchBound))
        break;
      plan[v] = choice;
      hold(v, 1);
      if (hasRoom() && !search(v + 1, branchBound))
        return false;
      hold(v, -1);
    }
    return true;
  }

private:
  bool isPromising(double bound) const {
    return !isForbidden(bound) && !best.beats(bound);
  }

  /// Until a plan fits, any that overflows less is an improvement.
  bool hasRoom() const {
    int64_t allowance = std::max<int64_t>(best.score.overflow - 1, 0);
    return isForbidden(best.score.cost) ||
           all_of(room, [&](int64_t left) { return left >= -allowance; });
  }

  void hold(unsigned v, int sign) {
    for (const Load &load : watchlist.getLoads(v))
      for (unsigned row : seq(load.begin, load.end))
        room[row] -= sign * load.usages[plan[v]];
    clock.charge(40 + (1 + watchlist.getLoads(v).size()) * room.size());
  }

  const Graph &graph;
  const MessagePassing &messages;
  Watchlist watchlist;
  Incumbent &best;
  Clock &clock;
  double deadline;
  Plan plan;
  std::vector<int64_t> room;
};
} // namespace

bool solver::branchAndBound(const Graph &graph, MessagePassing &messages,
                            const Prices &prices, Incumbent &best, Clock &clock,
                            double deadline) {
  double bound = messages.sweep();
  return Brancher(graph, messages, prices, best, clock, deadline)
      .search(0, bound);
}
