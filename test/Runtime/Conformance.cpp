//===- Conformance.cpp - What every back end must do ----------------------===//

#include "../../runtime/Arithmetic.h"
#include "Fixture.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

using namespace spmd_runtime;
using enum ElementType;

TEST_F(Runtime, AllReducesByEachCombiner) {
  for (const auto &[combiner, expected] :
       {std::pair(Combiner::Sum, Floats{9, 12}),
        {Combiner::Max, {5, 6}},
        {Combiner::Min, {1, 2}},
        {Combiner::Product, {15, 48}}}) {
    useCollective(Kind::AllReduce, {F32, {2}}, getVector(2, {}));
    manifest.collectives[0].combiner = combiner;
    ASSERT_EQ(create(), "");
    EXPECT_EQ(run(), expected);
    EXPECT_EQ(agree, 1);
  }
}

TEST_F(Runtime, KeepsNanInAMaximum) {
  useCollective(Kind::AllReduce, {F32, {2}}, getVector(2, {}));
  manifest.collectives[0].combiner = Combiner::Max;
  Floats output = run({1, -0.0f, NAN, 0, 5, -0.0f});
  EXPECT_TRUE(std::isnan(output[0]));
  EXPECT_FALSE(std::signbit(output[1]));
}

TEST_F(Runtime, AllGathersToTheGivenOffsets) {
  useCollective(Kind::AllGather, {F32, {2}, {1}, {4, 2, 0}}, getVector(6, {}));
  EXPECT_EQ(run(), (Floats{5, 6, 3, 4, 1, 2}));
  EXPECT_EQ(agree, 1);
}

TEST_F(Runtime, ReduceScatters) {
  manifest.arguments = {getVector(9, all)};
  useCollective(Kind::ReduceScatter, {F32, {1}, {1}, {0, 1, 2}},
                getVector(3, all));
  EXPECT_EQ(run({1, 2, 3, 10, 20, 30, 100, 200, 300}), (Floats{111, 222, 333}));
}

TEST_F(Runtime, ExchangesUnequalPieces) {
  Part part{F32};
  part.pieces = {{{1, {1}, {1, {1}}, {0, {1}}}, {2, {1}, {0, {1}}, {1, {1}}}},
                 {{0, {2}, {1, {-1}}, {0, {1}}}},
                 {{2, {2}, {0, {1}}, {0, {1}}}}};
  useCollective(Kind::AllToAll, part, getVector(6, all));
  EXPECT_EQ(run(), (Floats{4, 5, 2, 1, 5, 6}));
}

TEST_F(Runtime, ResplitsByFormula) {
  // The rows of a 4x5 matrix become columns. The last rank has no row.
  Part part{F32};
  part.resplits = {{4, all, {}}, {5, {}, all}};
  manifest.arguments = {{F32, false, {4, 5}, {all, {}}}};
  useCollective(Kind::AllToAll, part, {F32, false, {4, 5}, {{}, all}});
  Floats matrix(20);
  std::iota(matrix.begin(), matrix.end(), 1);
  EXPECT_EQ(run(matrix), matrix);
  EXPECT_NE(getCounters().find(R"("bytes": 48,)"), std::string::npos);
}

TEST_F(Runtime, PermutesAndCountsOnlyTheLastStep) {
  Part part{F32};
  for (int64_t sender : {2, 0, 1})
    part.pieces.push_back({{sender, {2}, {0, {1}}, {0, {1}}}});
  useCollective(Kind::Permute, part, getVector(6, all));
  for (int step = 0; step < 3; ++step)
    EXPECT_EQ(run(), (Floats{5, 6, 1, 2, 3, 4}));
  EXPECT_EQ(getCounters(),
            R"({"collectives": [{"kind": "collective_permute", )"
            R"("group": [0, 1], "bytes": 8, "count": 1}], )"
            R"("matmul_flops": 0, "peak_bytes": 72, "lookups": [0, 0, 0]})");
}

TEST_F(Runtime, MultipliesAndCounts) {
  manifest.products = {{F32, F32, {}, {}, {2, 1, 1}}};
  manifest.results = {getVector(3, all)};
  program.step = [](SpmdRank *rank, int64_t, void *const *arguments,
                    void *arena) {
    spmdMultiply(rank, 0, arguments[0], arguments[0], arena);
  };
  EXPECT_EQ(run(), (Floats{5, 25, 61}));
  EXPECT_NE(getCounters().find(R"("matmul_flops": 4,)"), std::string::npos);
}

TEST_F(Runtime, WorksWhileCollectivesAreUnderWay) {
  useCollective(Kind::AllReduce, {F32, {2}}, getVector(15, all));
  manifest.collectives[0].isOverlapped = true;
  manifest.collectives.push_back(manifest.collectives[0]);
  manifest.collectives[1].combiner = Combiner::Min;
  manifest.products = {{F32, F32, {}, {}, {2, 1, 1}}};
  program.step = [](SpmdRank *rank, int64_t, void *const *arguments,
                    void *arena) {
    float *floats = static_cast<float *>(arena);
    void *buffers[] = {arguments[0], floats, arguments[0], floats + 2};
    spmdStart(rank, 0, buffers);
    spmdStart(rank, 1, buffers + 2);
    spmdMultiply(rank, 0, arguments[0], arguments[0], floats + 4);
    spmdWait(rank, 1);
    spmdWait(rank, 0);
  };
  for (int step = 0; step < 20; ++step)
    EXPECT_EQ(run(),
              (Floats{9, 12, 1, 2, 5, 9, 12, 1, 2, 25, 9, 12, 1, 2, 61}));
}

TEST_F(Runtime, PoisonsPadding) {
  useCopy();
  manifest.arguments = {getVector(4, all)};
  Floats output = run({1, 2, 3, 4});
  EXPECT_EQ(output[3], 4);
  EXPECT_TRUE(std::isnan(output[4]) && std::isnan(output[5]));
}

TEST_F(Runtime, NoticesReplicasThatDiffer) {
  useCopy();
  manifest.results = {getVector(2, {})};
  run();
  EXPECT_EQ(agree, 0);
  EXPECT_EQ(run({1, 2, 1, 2, 1, 2}), (Floats{1, 2}));
  EXPECT_EQ(agree, 1);
}

TEST_F(Runtime, FinishesAPartialResult) {
  useCopy();
  manifest.results = {getVector(2, {})};
  manifest.results[0].partial = all;
  EXPECT_EQ(run(), (Floats{9, 12}));
}

TEST_F(Runtime, CarriesAnAliasedArgumentToTheNextStep) {
  useCollective(Kind::AllReduce, {F32, {2}}, getVector(2, {}));
  manifest.results[0].argument = 0;
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *) {
    callCollective(rank, device, arguments, arguments[0]);
  };
  Floats output = run();
  ASSERT_EQ(consume(spmdRunStep(session)), "");
  ASSERT_EQ(consume(spmdGetResult(session, 0, output.data(), nullptr)), "");
  EXPECT_EQ(output, (Floats{27, 36}));
}

TEST_F(Runtime, AsksOnlyForTheElementsOfItsOwnRanks) {
  useCopy();
  ASSERT_EQ(create(), "");
  int64_t asked = 0;
  auto read = [](void *sum, int64_t, int64_t count, void *) {
    *static_cast<int64_t *>(sum) += count;
  };
  ASSERT_EQ(consume(spmdReadArgument(session, 0, read, &asked)), "");
  EXPECT_EQ(asked, 6 / spmdGetNumProcesses(session));
}

TEST_F(Runtime, RefusesIndicesOutOfRange) {
  ASSERT_EQ(create(), "");
  Floats data(6);
  EXPECT_EQ(consume(spmdSetArgument(session, 1, data.data())),
            "index 1 is not below 1");
  EXPECT_EQ(consume(spmdGetResult(session, -1, data.data(), nullptr)),
            "index -1 is not below 1");
}

namespace {
/// Each rank holds `rows` by 3 * `columns` elements. A gather or scatter is
/// along the columns, so it is strided unless there is one row.
class Sizes : public Runtime {
public:
  void check(Kind kind, ElementType type, Combiner combiner, int64_t rows,
             int64_t columns) {
    SCOPED_TRACE(testing::Message()
                 << getName(kind) << " of type " << int(type) << " by "
                 << int(combiner) << ", " << rows << " x " << columns);
    Axes none;
    Tensor spread{type, false, {rows, 3 * columns}, {none, all}},
        stacked{type, false, {3 * rows, 3 * columns}, {all, none}},
        whole{type, false, {rows, 3 * columns}, {none, none}};
    Part part{
        type, {rows, columns}, {3 * columns, 1}, {0, columns, 2 * columns}};
    if (kind == Kind::AllReduce)
      part = {type, whole.shape};
    manifest.arguments = {kind == Kind::AllGather ? spread : stacked};
    useCollective(kind, part, kind == Kind::ReduceScatter ? spread : whole);
    manifest.collectives[0].combiner = combiner;
    manifest.arenaBytes = whole.getLocalBytes();
    ASSERT_EQ(create(), "");

    withCombiner(
        type, combiner,
        [&]<typename Stored, typename Wide>(Stored, Wide, auto combine) {
          // Floats are small enough to be exact in any order, and integers
          // wrap.
          int bound = type == Bool ? 2 : kIsFloat<Wide> ? 6 : 30011;
          size_t count = getProduct(whole.shape),
                 terms = kind == Kind::AllGather ? 1 : 3;
          std::vector<Stored> input(count * terms), expected(count),
              output(count);
          for (Stored &element : input)
            element = Stored(Wide(random() % bound));
          for (size_t i = 0; i < count; ++i) {
            Wide total = Wide(input[i]);
            for (size_t term = 1; term < terms; ++term)
              total = combine(total, Wide(input[term * count + i]));
            expected[i] = Stored(total);
          }
          runOn(input.data(), output.data());
          EXPECT_EQ(std::memcmp(output.data(), expected.data(),
                                count * sizeof(Stored)),
                    0);
        });
    EXPECT_EQ(agree, 1);
  }

  std::minstd_rand random;
};
} // namespace

TEST_F(Sizes, CombinesEveryType) {
  for (ElementType type : {Bool, I8, I16, I32, I64, F16, BF16, F32, F64}) {
    check(Kind::AllReduce, type, Combiner::Sum, 1, 333);
    check(Kind::ReduceScatter, type, Combiner(1 + int(type) % 3), 5, 7);
  }
}

TEST_F(Sizes, TakesEmptyAndDenseBlocks) {
  for (Kind kind : {Kind::AllReduce, Kind::AllGather, Kind::ReduceScatter})
    for (int64_t columns : {0, 10007})
      check(kind, F32, Combiner::Sum, 1, columns);
}

TEST_F(Sizes, SpansSeveralRounds) {
  // A block is larger than a back end stages at once.
  int64_t rows = options.backend == std::string_view("cuda") ? 2801 : 401;
  check(Kind::AllGather, F64, Combiner::Sum, rows, 1001);
  check(Kind::ReduceScatter, I64, Combiner::Sum, rows, 1001);
  check(Kind::AllReduce, F64, Combiner::Max, rows, 1001);
}

TEST_F(Runtime, AllReducesASmallPartInPlaceAfterUnequalShares) {
  // Between processes, the first two shares take a second round, and the last
  // not.
  constexpr int64_t kShare = 699052, kLarge = 3 * kShare - 30,
                    kCount = kLarge + 16;
  manifest.arguments = {getVector(kCount, {})};
  useCollective(Kind::AllReduce, {F32, {kLarge}}, getVector(kCount, {}));
  manifest.collectives[0].parts.push_back({F32, {16}});
  manifest.results[0].argument = 0;
  program.step = [](SpmdRank *rank, int64_t, void *const *arguments, void *) {
    float *large = static_cast<float *>(arguments[0]);
    void *buffers[] = {large, large, large + kLarge, large + kLarge};
    spmdStart(rank, 0, buffers);
    spmdWait(rank, 0);
  };
  EXPECT_TRUE(run(Floats(kCount, 1)) == Floats(kCount, 3));
  EXPECT_EQ(agree, 1);
}

// This takes 7 GB.
TEST_F(Sizes, DISABLED_CountsPast2To31) {
  constexpr int64_t kCount = (int64_t(1) << 31) + 5;
  manifest.arguments = {getVector(kCount, {}, I8)};
  useCollective(Kind::AllReduce, {I8, {kCount}}, getVector(kCount, {}, I8));
  manifest.results[0].argument = 0;
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *) {
    callCollective(rank, device, arguments, arguments[0]);
  };
  ASSERT_EQ(create(), "");
  auto fill = [](void *, int64_t first, int64_t count, void *data) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<uint8_t *>(data)[i] = (first + i) % 251;
  };
  auto countRight = [](void *sum, int64_t first, int64_t count, void *data) {
    int64_t right = 0;
    for (int64_t i = 0; i < count; ++i)
      right +=
          static_cast<uint8_t *>(data)[i] == uint8_t((first + i) % 251 * 3);
    *static_cast<int64_t *>(sum) += right;
  };
  int64_t right = 0;
  ASSERT_EQ(consume(spmdReadArgument(session, 0, fill, nullptr)), "");
  ASSERT_EQ(consume(spmdRunStep(session)), "");
  ASSERT_EQ(consume(spmdWriteResult(session, 0, 1, countRight, &right, &agree)),
            "");
  EXPECT_EQ(right, spmdGetProcessIndex(session) == 0 ? kCount : 0);
  EXPECT_EQ(agree, 1);
}
