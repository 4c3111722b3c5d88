//===- Watchlist.h - The moments at which memory runs out -------*- C++ -*-===//
//
// Of thousands of moments few decide the plan. The search accounts only for
// those at which some plan has overflowed, and puts a price on memory at each.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_WATCHLIST_H
#define SPMD_LIB_SOLVER_WATCHLIST_H

#include "Clock.h"
#include "Graph.h"

namespace mlir::spmd::solver {

/// A price for a unit of memory, by moment. Moments mean the same in a graph
/// and in its shrunken and tied forms, so prices carry over.
using Prices = std::map<unsigned, double>;

/// Prices change by factors, and priced memory must stay far below `kHuge`.
constexpr double kLowestPrice = 1e-18, kHighestPrice = 1e13;

/// A graph's loads, restricted to the watched moments. These are called rows,
/// and are numbered in order of time.
class Watchlist {
public:
  Watchlist(const Graph &graph, const Prices &watched, Clock &clock);

  unsigned size() const { return moments.size(); }
  llvm::ArrayRef<unsigned> getMoments() const { return moments; }
  llvm::ArrayRef<int64_t> getRoom() const { return room; }
  /// The loads of vertex `v`, over ranges of rows.
  llvm::ArrayRef<Load> getLoads(unsigned v) const { return loads[v]; }
  /// Usage minus room in each row.
  std::vector<int64_t> getExcess(const Plan &plan) const;

  /// Sets the prices, by row, that `getPricedCosts` uses.
  void setPrices(llvm::ArrayRef<double> prices);
  /// Writes each choice's cost plus the price of the memory that it holds.
  void getPricedCosts(unsigned v, double *costs) const;
  /// The price of all the room.
  double getRoomPrice() const { return roomPrice; }

  /// The price at which a row's room is worth about `cost`.
  double guessPrice(unsigned row, double cost) const {
    double price = (1 + std::abs(cost)) / (1.0 + std::abs(room[row]));
    return std::min(price, kHighestPrice);
  }

  /// Starts to watch the worst moments at which `plan` overflows, unless it
  /// overflows nearly as much in a row nearby. Returns the numbers of the new
  /// rows, in ascending order. Prices must be set again if there are any.
  llvm::SmallVector<unsigned> watchOverflows(const Plan &plan);

private:
  void restrictLoads();

  const Graph &graph;
  Clock &clock;
  std::vector<unsigned> moments;
  std::vector<int64_t> room;
  std::vector<std::vector<Load>> loads;
  /// The sum of the prices of all earlier rows.
  std::vector<double> pricesBefore;
  double roomPrice = 0;
};

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_WATCHLIST_H
