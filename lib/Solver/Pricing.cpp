//===- Pricing.cpp - The search for memory prices -------------------------===//

#include "Pricing.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

namespace {
/// Turns a signal of any unit into factors that move a price the same way.
/// Strides lengthen for as long as the signal keeps its sign.
class Stepper {
public:
  double getFactor(double signal, double longestStride) {
    stride *= signal * lastSignal < 0 ? 0.6 : 1.2;
    stride = std::clamp(stride, 0.005, longestStride);
    lastSignal = signal;
    double square = signal * signal;
    meanSquare = std::max(0.8 * meanSquare + 0.2 * square, square / 2);
    double step = signal == 0 ? 0 : stride * signal / std::sqrt(meanSquare);
    // Stands in for `exp`, whose last digit depends on the C library.
    return step > 0 ? 1 + step : 1 / (1 - step);
  }

private:
  double stride = 0.3, lastSignal = 0, meanSquare = 0;
};

/// Subgradient steps on the logarithms of the prices. Rows that hold mostly
/// the same tensors overflow together, so the general level of prices and the
/// differences between rows each get a step of their own.
class PriceAdjuster {
public:
  /// Steps shorten as `remaining` goes from 1 to 0.
  void adjust(Prices &prices, ArrayRef<int64_t> excess, double remaining) {
    double total = 0, mean = 0;
    for (auto [price, amount] : zip_equal(make_second_range(prices), excess)) {
      total += price;
      mean += price * amount;
    }
    mean /= total;
    double factor = level.getFactor(mean, 0.02 + 2 * remaining * remaining);
    for (auto [entry, amount] : zip_equal(prices, excess)) {
      auto &[moment, price] = entry;
      // A row far below the rest would take too long to come back.
      price =
          std::max(price, (amount > 0 ? 1e-2 : 1e-5) * total / prices.size());
      price *= factor *
               differences[moment].getFactor(amount - mean, 0.02 + remaining);
      price = std::clamp(price, kLowestPrice, kHighestPrice);
    }
  }

private:
  Stepper level;
  std::map<unsigned, Stepper> differences;
};
} // namespace

double solver::findPrices(const Graph &graph, MessagePassing &messages,
                          Prices &prices, Incumbent &best, Context &context,
                          double deadline) {
  Clock &clock = context.clock;
  Watchlist watchlist(graph, prices, clock);
  auto applyPrices = [&] {
    watchlist.setPrices(to_vector(make_second_range(prices)));
    messages.setPrices(watchlist);
  };
  double bound = -kHuge;
  auto sweepAndDecode = [&] {
    messages.sweep();
    double reached = messages.sweep();
    bound = std::max(bound, reached);
    Plan plan = messages.decode();
    best.offer(graph, plan);
    clock.charge(graph.getScoringWork());
    context.report(best.score, bound);
    return std::pair(reached, plan);
  };

  PriceAdjuster adjuster;
  double start = clock.now(), settleTime = clock.after(0.8, deadline);
  do {
    applyPrices();
    auto [reached, plan] = sweepAndDecode();
    if (best.isProvedBy(bound))
      return bound;
    double total = sum_of(make_second_range(prices));
    SmallVector<unsigned> added = watchlist.watchOverflows(plan);
    for (unsigned row : added)
      prices[watchlist.getMoments()[row]] =
          total > 0 ? 0.2 * total / watchlist.size()
                    : 0.05 * watchlist.guessPrice(row, reached) / added.size();
    if (prices.empty())
      continue;
    double remaining = std::max(0.0, settleTime - clock.now());
    adjuster.adjust(prices, watchlist.getExcess(plan),
                    remaining > 0 ? remaining / (settleTime - start) : 0);
  } while (clock.now() < settleTime);

  applyPrices();
  double previous, reached = -kHuge;
  do {
    previous = std::exchange(reached, sweepAndDecode().first);
  } while (reached > previous + 1e-9 * std::abs(previous) &&
           clock.now() < deadline);
  return bound;
}
