//===- BalancePlacement.cpp - The laws of placing rows --------------------===//

#include "Spmd/Balance/Placement.h"

#include "llvm/ADT/STLExtras.h"
#include "gtest/gtest.h"

#include <cmath>
#include <random>

using namespace mlir::spmd;
using Numbers = std::vector<double>;

static Numbers makeZipf(int rows, double exponent) {
  Numbers counts;
  for (int row = 1; row <= rows; ++row)
    counts.push_back(std::pow(row, -exponent));
  return counts;
}

/// Each shard's fraction of `counts`, worked out from the places alone.
static Numbers getLoads(const Placement &placement, const Numbers &counts) {
  size_t shards = placement.after.size();
  size_t block = placement.numHot +
                 (counts.size() - placement.numHot + shards - 1) / shards;
  double total = llvm::sum_of(counts);
  Numbers loads(shards);
  for (auto [place, count] : llvm::zip(placement.places, counts)) {
    if (place >= placement.numHot)
      loads[place / block] += count / total;
    for (size_t shard = 0; place < placement.numHot && shard < shards; ++shard)
      loads[shard] += placement.hotShares[shard] * count / total;
  }
  return loads;
}

static double getExcess(const Numbers &counts, const Numbers &speeds) {
  double excess = 0;
  Numbers loads = getLoads(Placement(counts, speeds), counts);
  for (auto [load, speed] : llvm::zip(loads, speeds))
    excess = std::max(excess, load * llvm::sum_of(speeds) / speed);
  return excess;
}

TEST(Placement, GivesEachRowAPlaceOfItsOwnAndPredictsTheLoad) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    Numbers counts(1 + random() % 60), speeds(2 + random() % 8);
    for (double &count : counts)
      count = double(random() % 3 << random() % 10);
    counts[random() % counts.size()] += 1;
    for (double &speed : speeds)
      speed = trial % 2 ? 1 : double(1 + random() % 3);
    Placement placement(counts, speeds);

    int64_t hot = placement.numHot, shards = std::ssize(speeds);
    int64_t numPlaces = std::ssize(counts) + (shards - 1) * hot;
    ASSERT_TRUE(hot == 0 || numPlaces % shards == 0);
    std::vector<int32_t> expected, places = placement.places;
    for (int32_t place = 0; place < numPlaces; ++place)
      if (hot == 0 || place < hot || place % (numPlaces / shards) >= hot)
        expected.push_back(place);
    llvm::sort(places);
    ASSERT_EQ(places, expected);
    Numbers loads = getLoads(placement, counts);
    for (auto [load, predicted] : llvm::zip(loads, placement.after))
      ASSERT_NEAR(load, predicted, 1e-9);
  }
}

TEST(Placement, EvensOutAnyZipfLaw) {
  for (double exponent : {0.0, 0.5, 1.0, 1.5, 3.0})
    for (int shards : {2, 7, 64})
      EXPECT_LT(getExcess(makeZipf(20011, exponent), Numbers(shards, 1)), 1.02)
          << exponent << " on " << shards;
}

TEST(Placement, FollowsSpeeds) {
  for (double exponent : {0.7, 1.0, 2.0})
    EXPECT_LT(getExcess(makeZipf(20000, exponent), {1, 2, 0.5, 1}), 1.02)
        << exponent;
}

TEST(Placement, CopiesNoRowThatFitsOneShard) {
  EXPECT_EQ(Placement(makeZipf(20000, 0.8), Numbers(8, 1)).numHot, 0);
}

// The row is a third of a shard's work, but no other row is light enough to
// make up for it.
TEST(Placement, CopiesARowThatStandsOutOfEqualOnes) {
  Numbers counts(8000, 1);
  counts[5] = 350;
  EXPECT_LT(getExcess(counts, Numbers(8, 1)), 1.01);
}
