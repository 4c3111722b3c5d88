//===- RuntimeTests.cpp - The runtime, through its C interface ------------===//
//
// The programs here are written by hand. Each has one argument, and leaves its
// result at the start of the arena.
//
//===----------------------------------------------------------------------===//

#include "spmd/Manifest.h"
#include "spmd/runtime.h"

#include "gtest/gtest.h"

#include <cmath>
#include <cstring>
#include <utility>

using namespace spmd_runtime;
using Floats = std::vector<float>;

extern "C" SpmdStatus runOnceFromC(const SpmdProgram *program,
                                   const void *input, void *output);

/// Frees `status`. Its message is empty for a success.
static std::string consume(SpmdStatus status) {
  if (!status)
    return "";
  std::string message = spmdGetErrorMessage(status);
  spmdDestroyError(status);
  return message;
}

static void callCollective(SpmdRank *rank, int64_t, void *const *arguments,
                           void *arena) {
  void *buffers[] = {arguments[0], arena};
  spmdStart(rank, 0, buffers);
  spmdWait(rank, 0);
}

static void copyTwoFloats(SpmdRank *, int64_t, void *const *arguments,
                          void *arena) {
  std::memcpy(arena, arguments[0], 2 * sizeof(float));
}

namespace {
/// The parameter names the back end.
class Runtime : public testing::TestWithParam<const char *> {
public:
  ~Runtime() override { spmdDestroySession(session); }

  static Tensor getVector(int64_t size, const Axes &axes) {
    return {ElementType::F32, false, {size}, {axes}};
  }
  /// Makes the program one collective over all devices.
  void useCollective(Kind kind, const Part &part, const Tensor &result) {
    manifest.collectives = {{kind, all, Combiner::Sum, {part}, {0, 1}}};
    manifest.results = {result};
  }
  std::string create(const char *backend = GetParam()) {
    if (words.empty())
      words = manifest.encode();
    program.manifest = words.data();
    SpmdOptions options{backend, /*poison=*/1};
    return consume(spmdCreateSession(&program, &options, &session));
  }
  Floats run(const Floats &input = {1, 2, 3, 4, 5, 6}) {
    if (!session)
      EXPECT_EQ(create(), "");
    Floats output(getProduct(manifest.results[0].shape));
    EXPECT_EQ(consume(spmdSetArgument(session, 0, input.data())), "");
    EXPECT_EQ(consume(spmdRunStep(session)), "");
    EXPECT_EQ(consume(spmdGetResult(session, 0, output.data(), &agree)), "");
    return output;
  }

  const Axes all{{1}, {3}};
  Manifest manifest{3, 64, {getVector(6, all)}, {getVector(6, all)}};
  Ints words;
  SpmdProgram program{nullptr, callCollective};
  SpmdSession *session = nullptr;
  int agree = -1;
};
} // namespace

INSTANTIATE_TEST_SUITE_P(Backends, Runtime, testing::Values("cpu"));

TEST_P(Runtime, AllReducesByEachCombiner) {
  for (const auto &[combiner, expected] :
       {std::pair(Combiner::Sum, Floats{9, 12}),
        {Combiner::Max, {5, 6}},
        {Combiner::Min, {1, 2}},
        {Combiner::Product, {15, 48}}}) {
    useCollective(Kind::AllReduce, {ElementType::F32, {2}}, getVector(2, {}));
    manifest.collectives[0].combiner = combiner;
    EXPECT_EQ(run(), expected);
    EXPECT_EQ(agree, 1);
    spmdDestroySession(std::exchange(session, nullptr));
    words.clear();
  }
}

TEST_P(Runtime, AllGathersToTheGivenOffsets) {
  useCollective(Kind::AllGather, {ElementType::F32, {2}, {1}, {4, 2, 0}},
                getVector(6, {}));
  EXPECT_EQ(run(), (Floats{5, 6, 3, 4, 1, 2}));
  EXPECT_EQ(agree, 1);
}

TEST_P(Runtime, ReduceScatters) {
  manifest.arguments = {getVector(9, all)};
  useCollective(Kind::ReduceScatter, {ElementType::F32, {1}, {1}, {0, 1, 2}},
                getVector(3, all));
  EXPECT_EQ(run({1, 2, 3, 10, 20, 30, 100, 200, 300}), (Floats{111, 222, 333}));
}

TEST_P(Runtime, ExchangesUnequalPieces) {
  Part part{ElementType::F32};
  part.pieces = {{{1, {1}, {1, {1}}, {0, {1}}}, {2, {1}, {0, {1}}, {1, {1}}}},
                 {{0, {2}, {1, {-1}}, {0, {1}}}},
                 {{2, {2}, {0, {1}}, {0, {1}}}}};
  useCollective(Kind::AllToAll, part, getVector(6, all));
  EXPECT_EQ(run(), (Floats{4, 5, 2, 1, 5, 6}));
}

TEST_P(Runtime, PermutesAndCountsOnlyTheLastStep) {
  Part part{ElementType::F32};
  for (int64_t sender : {2, 0, 1})
    part.pieces.push_back({{sender, {2}, {0, {1}}, {0, {1}}}});
  useCollective(Kind::Permute, part, getVector(6, all));
  for (int step = 0; step < 3; ++step)
    EXPECT_EQ(run(), (Floats{5, 6, 1, 2, 3, 4}));
  EXPECT_STREQ(spmdGetCounters(session),
               R"({"collectives": [{"kind": "collective_permute", )"
               R"("group": [0, 1], "bytes": 8, "count": 1}], )"
               R"("matmul_flops": 0, "peak_bytes": 72, "lookups": [0, 0, 0]})");
}

TEST_P(Runtime, MultipliesAndCounts) {
  manifest.products = {{ElementType::F32, ElementType::F32, {}, {}, {2, 1, 1}}};
  manifest.results = {getVector(3, all)};
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *arena) {
    spmdMultiply(rank, 0, arguments[0], arguments[0], arena);
    spmdCountLookups(rank, device);
  };
  EXPECT_EQ(run(), (Floats{5, 25, 61}));
  EXPECT_STREQ(spmdGetCounters(session),
               R"({"collectives": [], "matmul_flops": 4, "peak_bytes": 72, )"
               R"("lookups": [0, 1, 2]})");
}

TEST_P(Runtime, PoisonsPadding) {
  program.step = copyTwoFloats;
  manifest.arguments = {getVector(4, all)};
  Floats output = run({1, 2, 3, 4});
  EXPECT_EQ(output[3], 4);
  EXPECT_TRUE(std::isnan(output[4]) && std::isnan(output[5]));
}

TEST_P(Runtime, NoticesReplicasThatDiffer) {
  program.step = copyTwoFloats;
  manifest.results = {getVector(2, {})};
  run();
  EXPECT_EQ(agree, 0);
  EXPECT_EQ(run({1, 2, 1, 2, 1, 2}), (Floats{1, 2}));
  EXPECT_EQ(agree, 1);
}

TEST_P(Runtime, FinishesAPartialResult) {
  program.step = copyTwoFloats;
  manifest.results = {getVector(2, {})};
  manifest.results[0].partial = all;
  EXPECT_EQ(run(), (Floats{9, 12}));
}

TEST_P(Runtime, CarriesAnAliasedArgumentToTheNextStep) {
  manifest.results[0].argument = 0;
  program.step = [](SpmdRank *, int64_t, void *const *arguments, void *) {
    *static_cast<float *>(arguments[0]) *= 10;
  };
  Floats output = run();
  ASSERT_EQ(consume(spmdRunStep(session)), "");
  ASSERT_EQ(consume(spmdGetResult(session, 0, output.data(), nullptr)), "");
  EXPECT_EQ(output, (Floats{100, 2, 300, 4, 500, 6}));
}

TEST_P(Runtime, ReleasesWaitingRanksWhenOneFails) {
  useCollective(Kind::AllReduce, {ElementType::F32, {2}}, getVector(2, {}));
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *arena) {
    if (device == 1)
      spmdWait(rank, 7);
    while (spmdIsHealthy(rank))
      callCollective(rank, device, arguments, arena);
  };
  ASSERT_EQ(create(), "");
  // The failure ends the session's use.
  for (int step = 0; step < 2; ++step)
    EXPECT_EQ(consume(spmdRunStep(session)),
              "rank 1, in collective 7: the manifest has only 1");
}

TEST_P(Runtime, RefusesIndicesOutOfRange) {
  ASSERT_EQ(create(), "");
  Floats data(6);
  EXPECT_EQ(consume(spmdSetArgument(session, 1, data.data())),
            "index 1 is not below 1");
  EXPECT_EQ(consume(spmdGetResult(session, -1, data.data(), nullptr)),
            "index -1 is not below 1");
}

TEST_P(Runtime, RefusesAnotherFormat) {
  words = manifest.encode();
  words[0] = 99;
  EXPECT_EQ(create(),
            "the program's manifest has format 99 or is damaged; this "
            "runtime reads format 1");
  EXPECT_EQ(session, nullptr);
}

TEST_P(Runtime, RefusesAManifestThatIsCutShort) {
  words = manifest.encode();
  while (--words[1] > 0)
    EXPECT_NE(create().find("is damaged"), std::string::npos) << words[1];
}

TEST_P(Runtime, RefusesAnUnknownBackend) {
  EXPECT_EQ(create("abacus"),
            "there is no back end 'abacus'; this release has 'cpu'");
}

TEST_P(Runtime, RefusesWhatTheMachineCannotHold) {
  manifest.arenaBytes = int64_t(1) << 50;
  EXPECT_NE(create().find("3 ranks need 1125899906842632 bytes each"),
            std::string::npos);
  words.clear();
  manifest.devices = 1025;
  EXPECT_EQ(create(), "the program is for 1025 devices, and the cpu back end "
                      "runs at most 1024");
}

TEST_P(Runtime, CanBeCalledFromCWithDefaultOptions) {
  useCollective(Kind::AllReduce, {ElementType::F32, {2}}, getVector(2, {}));
  words = manifest.encode();
  program.manifest = words.data();
  Floats input{1, 2, 3, 4, 5, 6}, output(2);
  EXPECT_EQ(consume(runOnceFromC(&program, input.data(), output.data())), "");
  EXPECT_EQ(output, (Floats{9, 12}));
}
