//===- Attention.cpp - Fused attention on every back end ------------------===//

#include "AttentionFixture.h"

#include <cmath>

using namespace spmd_runtime;
using enum Attention::Tensor;
using enum ElementType;

static constexpr ElementType kTypes[] = {F16, BF16, F32, F64};
/// More queries and keys than a tile has, on any back end.
static constexpr Attending::Sizes kLong{
    .heads = 1, .queries = 531, .keys = 1100, .depth = 3, .valueDepth = 2};

TEST_F(Attending, TakesEachType) {
  for (ElementType type : kTypes) {
    resize({.batch = 2, .heads = 3}, type);
    check();
  }
}

TEST_F(Attending, SumsGradientsOverGroupedHeads) {
  for (ElementType type : {BF16, F32}) {
    resize({.batch = 2, .group = 3}, type);
    check();
  }
}

TEST_F(Attending, SumsGradientsOverAnyLoop) {
  for (ElementType type : {F16, F64}) {
    resize({.batch = 2, .group = 3}, type);
    lay(Query, "hgd");
    lay(Key, "gk");
    lay(Value, "be");
    lay(Bias, "qk");
    check();
  }
}

TEST_F(Attending, IsCausal) {
  attention.minDistance = 0;
  check();
}

TEST_F(Attending, SlidesAWindowOverSeveralTiles) {
  resize(kLong);
  attention.queries = {1100, 569};
  attention.minDistance = -3;
  attention.maxDistance = 40;
  check();
}

TEST_F(Attending, RescalesFromTileToTile) {
  resize(kLong, BF16);
  attention.scale = 4;
  check();
}

TEST_F(Attending, AppliesEveryMask) {
  resize({.batch = 2});
  addMask("bk", [](int64_t i) { return i % 5 != 0; });
  addMask("hkq", [&](int64_t) { return random() % 3 != 0; });
  check();
}

TEST_F(Attending, KeepsSegmentsApart) {
  resize(kLong);
  // The last queries have a segment that no key has.
  addSegments([](int64_t i) { return i / 170; },
              [](int64_t i) { return i / 400; });
  check();
}

TEST_F(Attending, AddsABiasAndSumsItsGradient) {
  for (const char *loops : {"bhgqk", "hkq", "bk", "q", ""}) {
    SCOPED_TRACE(loops);
    for (ElementType type : {F16, F32}) {
      resize({.batch = 2, .group = 2}, type);
      lay(Bias, loops);
      attention.minDistance = -4;
      // Where the bias is the same for all keys, its gradient would be 0.
      hasOtherKeys = true;
      check();
    }
  }
}

TEST_F(Attending, TakesABiasOfAnotherType) {
  for (auto [type, biasType] :
       {std::pair(BF16, F32), {F32, BF16}, {F64, F32}}) {
    resize({}, type);
    attention.biasType = biasType;
    lay(Bias, "qk");
    check();
  }
}

TEST_F(Attending, TakesABiasThatMasks) {
  lay(Bias, "qk");
  attention.minDistance = 0;
  generators[Bias] = [](int64_t i) { return i % 3 ? 0 : -INFINITY; };
  check();
}

TEST_F(Attending, CapsScores) {
  for (ElementType type : {F32, F64}) {
    for (double cap : {0.5, 50.0}) {
      resize({}, type);
      lay(Bias, "hqk");
      attention.cap = cap;
      attention.minDistance = 0;
      check();
    }
  }
}

TEST_F(Attending, TakesScoresWhoseExponentialsOverflow) {
  resize({}, F64);
  attention.scale = 400;
  checkForward();
}

TEST_F(Attending, NeverReadsPadding) {
  for (ElementType type : {BF16, F32}) {
    // The second rank has some padding, and the third has nothing else.
    resize({.group = 2, .queries = 20, .keys = 20}, type);
    split(33);
    attention.keys.start = -2;
    lay(Bias, "qk");
    check();
  }
}

TEST_F(Attending, FollowsARing) {
  hasOtherKeys = true;
  for (int64_t shift : {-4, -1, 0, 1}) {
    for (double fill : {-1e30, -double(INFINITY)}) {
      SCOPED_TRACE(testing::Message() << "shift " << shift << ", " << fill);
      // With a length of 19, one block of keys is all padding.
      resize({.queries = 10, .keys = 10}, F64);
      split(shift == 1 ? 19 : 28);
      attention.keys.shift = shift;
      attention.minDistance = 0;
      attention.fill = fill;
      check();
    }
  }
}

TEST_F(Attending, AveragesARowThatAllowsNothing) {
  for (ElementType type : {F16, F32}) {
    resize({.group = 2}, type);
    attention.minDistance = 7;
    check();
    attention.minDistance = -Attention::kFar;
    attention.fill = -0x1p127;
    addMask("q", [](int64_t i) { return i % 4 != 0; });
    check();
  }
}

TEST_F(Attending, AveragesTheKeysOfSkippedTiles) {
  resize(kLong);
  attention.minDistance = 300;
  check();
}

TEST_F(Attending, GivesNanIfARowAllowsNothingAndTheFillIsInfinite) {
  attention.fill = -INFINITY;
  attention.minDistance = 7;
  check();
}

TEST_F(Attending, TakesAnyOrderOfDimensions) {
  resize({.batch = 2, .heads = 3, .group = 2});
  lay(Query, "dbqhg");
  lay(Key, "bhdk");
  lay(Value, "kehb");
  lay(Output, "eqgbh");
  lay(Maximum, "qbhg");
  lay(Sum, "gqhb");
  check();
}

TEST_F(Attending, TakesInputsWithGapsOrReversed) {
  lay(Bias, "qk");
  addMask("qk", [](int64_t i) { return i % 7 != 0; });
  addSegments([](int64_t i) { return i % 4; }, [](int64_t i) { return i % 4; });
  for (Attention::Tensor tensor :
       {Query, Key, Value, OutputGradient, Bias, KeySegments, FirstMask})
    for (int64_t &stride : attention.strides[tensor])
      stride *= tensor % 2 ? -1 : 3;
  check();
}

TEST_F(Attending, TakesSizesOfOneAndZero) {
  for (int64_t size : {1, 0}) {
    for (auto loop : {&Sizes::group, &Sizes::queries, &Sizes::keys,
                      &Sizes::depth, &Sizes::valueDepth}) {
      Sizes sizes;
      sizes.*loop = size;
      resize(sizes);
      check();
    }
  }
}

TEST_F(Attending, ComputesOnlyWhatIsAskedFor) {
  constexpr Attention::Tensor kAll[] = {QueryGradient, KeyGradient,
                                        ValueGradient, BiasGradient};
  for (Attention::Tensor wanted : kAll) {
    resize({.group = 2}, BF16);
    lay(Bias, "qk");
    attention.minDistance = 2;
    for (Attention::Tensor gradient : kAll)
      if (gradient != wanted)
        attention.strides[gradient].clear();
    checkGradient();
  }
  attention.strides[Maximum].clear();
  attention.strides[Sum].clear();
  checkForward();
}

TEST_F(Attending, SeparatesGradientsThatAreTooLongToSumAtOnce) {
  resize({.heads = 1,
          .group = 2,
          .queries = 2,
          .keys = 16500,
          .depth = 64,
          .valueDepth = 64},
         BF16);
  lay(Bias, "qk");
  // The first query is allowed nothing.
  attention.minDistance = 1;
  checkGradient();
}

TEST_F(Attending, SharesOneHeadAmongCores) {
  if (options.backend != std::string_view("cpu"))
    GTEST_SKIP() << "only here can one rank have all of the cores";
  manifest.devices = 1;
  for (ElementType type : {F16, F32}) {
    resize(kLong, type);
    attention.queries = {1100, 500};
    attention.minDistance = 520;
    lay(Bias, "k");
    check();
  }
}

TEST_F(Attending, SurvivesReplay) {
  numSteps = 3;
  resize({.group = 2}, F16);
  attention.minDistance = 2;
  check();
}

TEST_F(Attending, CountsTheFlopsOfTheBand) {
  resize(
      {.heads = 1, .queries = 256, .keys = 256, .depth = 2, .valueDepth = 3});
  attention.minDistance = 0;
  auto expectFlopsPerPair = [&](int64_t flops) {
    // The first block of 128 queries sees half of the keys.
    std::string count = std::to_string(flops * 128 * (128 + 256));
    EXPECT_NE(getCounters().find("\"matmul_flops\": " + count + ","),
              std::string::npos);
  };
  checkForward();
  expectFlopsPerPair(10);
  checkGradient();
  expectFlopsPerPair(24);
}
