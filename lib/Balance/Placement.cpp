//===- Placement.cpp - Which shard gets which row -------------------------===//
//
// From the most used row down, each goes to the shard that is furthest from its
// target and still has room. The head of the distribution thus settles all the
// differences, and the tail, whose counts are the least sure, is dealt evenly.
// The lookups of the hot rows then fill what gaps are left.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Balance/Placement.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <queue>

using namespace mlir::spmd;
using llvm::ArrayRef;

/// A shard this far over its target needs no remedy.
static constexpr double kEvenEnough = 1.005;
/// More hot rows must take at least this much off the busiest shard.
static constexpr double kLeastGain = 1.01;
static constexpr int64_t kMostAims = 4, kHotGrowth = 8, kMostHot = 4096;
/// Copies that are only a remedy take at most one part in this many of a shard.
static constexpr int64_t kShardPerHot = 32;

namespace {
/// Where the rows went in one try.
struct Deal {
  int64_t numHot = 0;
  /// The shard of each row that is not hot, in the order of `Dealer::rows`.
  std::vector<uint16_t> shards;
  std::vector<double> loads, hotShares;
  /// The most that a shard has, over its target.
  double excess = INFINITY;
};

class Dealer {
public:
  Dealer(ArrayRef<double> counts, ArrayRef<double> speeds);
  Deal findBest() const;

  /// The most used first.
  std::vector<int32_t> rows;
  /// Their fractions of all lookups.
  std::vector<double> weights;

private:
  /// The least number from `wanted` on that leaves equal shards, if any is hot.
  int64_t roundHot(int64_t wanted) const;
  Deal tryWithHot(int64_t numHot) const;
  Deal deal(int64_t numHot, ArrayRef<double> aims) const;
  void shareOutHot(Deal &deal, double hotWeight) const;

  int64_t numRows, numShards;
  std::vector<double> targets;
};
} // namespace

/// The fraction of their sum that each of `values` is.
static std::vector<double> normalize(ArrayRef<double> values) {
  // Huge counts would add up to infinity.
  double largest = *llvm::max_element(values), total = 0;
  for (double value : values)
    total += value / largest;
  std::vector<double> fractions(values);
  for (double &fraction : fractions)
    fraction = fraction / largest / total;
  return fractions;
}

Dealer::Dealer(ArrayRef<double> fractions, ArrayRef<double> speeds)
    : numRows(std::ssize(fractions)), numShards(std::ssize(speeds)),
      targets(normalize(speeds)) {
  // Ties are scrambled, or one shard would get all the low rows that the sample
  // missed, and those are often the likeliest.
  constexpr uint32_t kScramble = 0x9e3779b9, kUnscramble = 0x144cbc89;
  static_assert(kScramble * kUnscramble == 1);
  std::vector<uint64_t> keys;
  for (auto [row, fraction] : llvm::enumerate(fractions))
    keys.push_back(
        uint64_t(~llvm::bit_cast<uint32_t>(std::abs(float(fraction)))) << 32 |
        uint32_t(row * kScramble));
  std::ranges::sort(keys);
  for (uint64_t key : keys) {
    rows.push_back(int32_t(uint32_t(key) * kUnscramble));
    weights.push_back(fractions[rows.back()]);
  }
}

int64_t Dealer::roundHot(int64_t wanted) const {
  wanted = std::min(wanted, numRows);
  return wanted == 0 ? 0 : wanted + (numRows - wanted) % numShards;
}

Deal Dealer::deal(int64_t numHot, ArrayRef<double> aims) const {
  int64_t numCold = numRows - numHot,
          block = llvm::divideCeilSigned(numCold, numShards);
  // A shard pays the least weight for each place, whichever rows it gets.
  double least = weights.back();
  std::vector<int64_t> rooms;
  std::priority_queue<std::pair<double, int64_t>> needs;
  for (auto [shard, aim] : llvm::enumerate(aims)) {
    rooms.push_back(
        std::clamp<int64_t>(numCold - int64_t(shard) * block, 0, block));
    if (rooms.back() != 0)
      needs.push({aim - least * double(rooms.back()), shard});
  }
  Deal result{.numHot = numHot, .loads = std::vector<double>(numShards)};
  for (double weight : llvm::drop_begin(weights, numHot)) {
    auto [need, shard] = needs.top();
    needs.pop();
    result.shards.push_back(shard);
    result.loads[shard] += weight;
    if (--rooms[shard] != 0)
      needs.push({need - (weight - least), shard});
  }
  return result;
}

void Dealer::shareOutHot(Deal &deal, double hotWeight) const {
  for (auto [target, load] : llvm::zip(targets, deal.loads))
    deal.hotShares.push_back(std::max(target - load, 1e-12));
  deal.hotShares = normalize(deal.hotShares);
  deal.excess = 0;
  for (auto [target, load, share] :
       llvm::zip(targets, deal.loads, deal.hotShares)) {
    load += share * hotWeight;
    deal.excess = std::max(deal.excess, load / target);
  }
}

Deal Dealer::tryWithHot(int64_t numHot) const {
  double hotWeight = llvm::sum_of(ArrayRef(weights).take_front(numHot));
  std::vector<double> aims;
  for (double target : targets)
    aims.push_back(target * (1 - hotWeight));
  Deal best;
  // A shard that fills up early leaves the last rows to the others, so the next
  // try aims off by as much as this one missed.
  for (int64_t round = 0; round < kMostAims && best.excess > kEvenEnough;
       ++round) {
    Deal next = deal(numHot, aims);
    for (auto [aim, target, load] : llvm::zip(aims, targets, next.loads))
      aim += target * (1 - hotWeight) - load;
    shareOutHot(next, hotWeight);
    if (next.excess >= best.excess)
      break;
    best = std::move(next);
  }
  return best;
}

Deal Dealer::findBest() const {
  // A row of over half a shard's work leaves no margin for a count that is off.
  double tooHot = *llvm::max_element(targets) / 2;
  int64_t numHot = roundHot(
      llvm::count_if(weights, [&](double weight) { return weight > tooHot; }));
  Deal best = tryWithHot(numHot);
  int64_t most = std::min(kMostHot, numRows / numShards / kShardPerHot);
  while (best.excess > kLeastGain && numHot < std::max<int64_t>(most, 1)) {
    numHot =
        roundHot(std::max<int64_t>(std::min(numHot * kHotGrowth, most), 1));
    if (Deal next = tryWithHot(numHot); next.excess * kLeastGain < best.excess)
      best = std::move(next);
  }
  return best;
}

Placement::Placement(ArrayRef<double> counts, ArrayRef<double> speeds)
    : places(counts.size()), before(speeds.size()) {
  std::vector<double> fractions = normalize(counts);
  size_t oldBlock = llvm::divideCeil(counts.size(), speeds.size());
  for (auto [row, fraction] : llvm::enumerate(fractions))
    before[row / oldBlock] += fraction;

  Dealer dealer(fractions, speeds);
  Deal deal = dealer.findBest();
  numHot = deal.numHot;
  hotShares = deal.hotShares;
  after = deal.loads;

  // A shard keeps its rows in the user's order, so that files are read forward.
  constexpr int32_t kHot = -1;
  llvm::fill(places, kHot);
  for (auto [row, shard] :
       llvm::zip(llvm::drop_begin(dealer.rows, numHot), deal.shards))
    places[row] = shard;
  size_t block =
      numHot + llvm::divideCeil(counts.size() - numHot, speeds.size());
  std::vector<int32_t> next;
  for (size_t shard = 0; shard < speeds.size(); ++shard)
    next.push_back(int32_t(shard * block + numHot));
  int32_t nextHot = 0;
  for (int32_t &place : places)
    place = place == kHot ? nextHot++ : next[place]++;
}
