//===- KeptShards.cpp - Tensors that stay on the ranks --------------------===//

#include "Fixture.h"

#include <memory>
#include <numeric>

using namespace spmd_runtime;

namespace {
using Shards = std::shared_ptr<SpmdShards>;

/// Its program sums a replicated pair over the ranks, which triples it.
class KeptShards : public Runtime {
public:
  KeptShards() {
    options.defersArguments = true;
    manifest.arguments = {getVector(2, {})};
    useCollective(Kind::AllReduce, {ElementType::F32, {2}}, getVector(2, {}));
  }
  void useAlias() {
    manifest.results[0].argument = 0;
    program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                      void *) {
      callCollective(rank, device, arguments, arguments[0]);
    };
  }
  Shards split(const Floats &whole) {
    SpmdShards *shards = nullptr;
    EXPECT_EQ(consume(spmdCreateShards(session, 0, whole.data(), &shards)), "");
    return {shards, spmdDestroyShards};
  }
  Shards step(const Shards &argument, const std::string &error = "") {
    SpmdShards *arguments[] = {argument.get(), argument.get()};
    SpmdShards *result = nullptr;
    EXPECT_EQ(consume(spmdRunStepOnShards(session, arguments, &result)), error);
    return {result, spmdDestroyShards};
  }
  Floats assemble(const Shards &shards, size_t size = 2) {
    Floats whole(size);
    EXPECT_EQ(consume(spmdAssembleShards(session, shards.get(), whole.data())),
              "");
    return whole;
  }
};
} // namespace

TEST_F(KeptShards, KeepTheirValueThroughLaterSteps) {
  ASSERT_EQ(create(), "");
  std::vector<Shards> history{split({1, 2})};
  // A back end that replays steps must notice the other memory.
  for (int i = 0; i < 4; ++i)
    history.push_back(step(history.back()));
  for (float scale = 1; const Shards &shards : history) {
    EXPECT_EQ(assemble(shards), (Floats{scale, 2 * scale}));
    scale *= 3;
  }
  EXPECT_EQ(spmdGetCopiedBytes(session), 4 * 8);
}

TEST_F(KeptShards, AreReadAndCopiedInParts) {
  ASSERT_EQ(create(), "");
  auto read = [](void *, int64_t first, int64_t count, void *run) {
    std::iota(static_cast<float *>(run), static_cast<float *>(run) + count,
              float(5 + first));
  };
  SpmdShards *made = nullptr;
  ASSERT_EQ(consume(spmdReadShards(session, 0, read, nullptr, &made)), "");
  Shards shards(made, spmdDestroyShards);
  Floats block(2);
  int64_t own = spmdGetProcessIndex(session);
  EXPECT_EQ(consume(spmdCopyBlock(session, made, own, block.data(), 8)), "");
  EXPECT_EQ(block, (Floats{5, 6}));
  EXPECT_EQ(consume(spmdCopyBlock(session, made, own, block.data(), 4)),
            "a block has 8 bytes, not 4");
  EXPECT_EQ(consume(spmdCopyBlock(session, made, 99, block.data(), 8)),
            "device 99 is no rank of this process");
}

TEST_F(KeptShards, GiveTheirMemoryToAnAliasedResult) {
  useAlias();
  ASSERT_EQ(create(), "");
  Shards first = split({1, 2}), last = step(step(step(first)));
  EXPECT_EQ(assemble(last), (Floats{27, 54}));
  EXPECT_EQ(assemble(step(split({5, 0}))), (Floats{15, 0}));
  EXPECT_EQ(spmdGetCopiedBytes(session), 0);

  EXPECT_FALSE(spmdCanServeAsArgument(session, 0, first.get()));
  step(first, "the shards for arg0 have given their memory to a result");
  EXPECT_EQ(consume(spmdAssembleShards(session, first.get(), nullptr)),
            "the shards have given their memory to a result");
}

TEST_F(KeptShards, AreNotReadWhileTheyAreOverwritten) {
  useAlias();
  manifest.arguments.push_back(manifest.arguments[0]);
  ASSERT_EQ(create(), "");
  Shards shards = split({1, 2});
  step(shards, "the shards for arg0 will be overwritten, so they cannot serve "
               "another argument too");
  EXPECT_EQ(assemble(shards), (Floats{1, 2}));
}

TEST_F(KeptShards, LeaveTheSessionsOwnArgumentAlone) {
  useAlias();
  ASSERT_EQ(create(), "");
  ASSERT_EQ(consume(spmdSetArgument(session, 0, Floats{1, 2}.data())), "");
  step(split({7, 7}));
  Shards first = step(nullptr), second = step(nullptr);
  EXPECT_EQ(assemble(first), (Floats{3, 6}));
  EXPECT_EQ(assemble(second), (Floats{9, 18}));
}

TEST_F(KeptShards, OutliveTheirSessionAndServeOneThatSplitsAlike) {
  useCopy();
  manifest.arguments = manifest.results = {getVector(5, all)};
  ASSERT_EQ(create(), "");
  Shards shards = step(split({1, 2, 3, 4, 5}));

  manifest.arguments = {getVector(5, {{3, 1}, {1, 3}})};
  ASSERT_EQ(create(), "");
  EXPECT_TRUE(spmdCanServeAsArgument(session, 0, shards.get()));
  EXPECT_FALSE(spmdCanServeAsArgument(session, 1, shards.get()));
  EXPECT_EQ(assemble(step(shards), 5), (Floats{1, 2, 3, 4, 5}));

  Tensor partial = getVector(5, {});
  partial.partial = all;
  for (const Tensor &other : {getVector(5, {}), getVector(6, all), partial,
                              getVector(5, all, ElementType::I32)}) {
    manifest.arguments = {other};
    ASSERT_EQ(create(), "");
    step(shards,
         "the shards for arg0 have another type or sharding than it has");
  }
}

TEST_F(KeptShards, RememberTheOrderOfTheirRows) {
  int32_t places[] = {5, 4, 3, 2, 1, 0};
  program.constants = places;
  manifest.constantBytes = sizeof(places);
  manifest.arguments = {getVector(6, all)};
  manifest.arguments[0].order = {/*dim=*/0, /*shards=*/3};
  ASSERT_EQ(create(), "");
  Shards shards = split({1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(spmdCanServeAsArgument(session, 0, shards.get()));

  std::swap(places[0], places[3]);
  ASSERT_EQ(create(), "");
  EXPECT_FALSE(spmdCanServeAsArgument(session, 0, shards.get()));
  EXPECT_EQ(assemble(shards, 6), (Floats{1, 2, 3, 4, 5, 6}));
}

TEST_F(KeptShards, AreHandedOverWithoutACopyOnACpu) {
  // Neither end of the result is at the edge of a page.
  constexpr int64_t kSize = 100003, kOffset = 192, kBytes = 4 * kSize;
  manifest.arguments = {getVector(kSize, {})};
  useCollective(Kind::AllReduce, {ElementType::F32, {kSize}},
                getVector(kSize, {}));
  manifest.results[0].offset = kOffset;
  manifest.arenaBytes = kOffset + kBytes;
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *arena) {
    callCollective(rank, device, arguments,
                   static_cast<char *>(arena) + kOffset);
  };
  ASSERT_EQ(create(), "");
  Shards first = step(split(Floats(kSize, 1))), second = step(first);
  EXPECT_EQ(assemble(first, kSize), Floats(kSize, 3));
  EXPECT_EQ(assemble(second, kSize), Floats(kSize, 9));
  // A GPU copies it, and counts that.
  int64_t copied = options.backend == std::string_view("cuda") ? kBytes : 0;
  EXPECT_EQ(spmdGetCopiedBytes(session), 2 * copied);
  EXPECT_NE(
      getCounters().find("\"peak_bytes\": " +
                         std::to_string(manifest.getRankBytes() + copied)),
      std::string::npos);
}
