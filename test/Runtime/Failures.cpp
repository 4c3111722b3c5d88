//===- Failures.cpp - How a session refuses and fails ---------------------===//
//
// A failure leaves processes out of step, so these need all ranks in one.
// faults.test has the failures of several.
//
//===----------------------------------------------------------------------===//

#include "Fixture.h"

#include <thread>

using namespace spmd_runtime;

namespace {
class Failures : public Runtime {
  void SetUp() override {
    if (options.processes || std::getenv("OMPI_COMM_WORLD_SIZE"))
      GTEST_SKIP() << "the ranks are in several processes";
    useCollective(Kind::AllReduce, {ElementType::F32, {2}}, getVector(2, {}));
  }
};
} // namespace

static std::atomic<bool> isReleased;

static void stall() {
  while (!isReleased)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

TEST_F(Failures, ReleasesWaitingRanksWhenOneFails) {
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *arena) {
    if (device == 1)
      spmdWait(rank, 7);
    else
      callCollective(rank, device, arguments, arena);
  };
  ASSERT_EQ(create(), "");
  // The failure ends the session's use.
  for (int step = 0; step < 2; ++step)
    EXPECT_EQ(consume(spmdRunStep(session)),
              "rank 1, in collective 7: the manifest has only 1");
}

TEST_F(Failures, NamesTheCollectiveThatARankNeverReaches) {
  options.timeoutSeconds = options.backend == std::string_view("cuda") ? 5 : 1;
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *arena) {
    if (device == 2)
      stall();
    callCollective(rank, device, arguments, arena);
  };
  isReleased = false;
  ASSERT_EQ(create(), "");
  std::string message = consume(spmdRunStep(session));
  isReleased = true;
  EXPECT_NE(message.find(", in all_reduce 0: "), std::string::npos) << message;
  EXPECT_NE(message.find("has not answered in"), std::string::npos) << message;
}

TEST_F(Failures, NamesARankThatStallsAfterTheLastCollective) {
  options.timeoutSeconds = options.backend == std::string_view("cuda") ? 5 : 1;
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *arena) {
    callCollective(rank, device, arguments, arena);
    if (device == 2)
      stall();
  };
  isReleased = false;
  ASSERT_EQ(create(), "");
  std::string message = consume(spmdRunStep(session));
  isReleased = true;
  EXPECT_TRUE(message.starts_with(
      "rank 2, computing after all_reduce 0: no progress in"))
      << message;
}

TEST_F(Failures, RefusesAnotherFormat) {
  words = manifest.encode();
  words[0] = 99;
  keepsWords = true;
  EXPECT_EQ(create(),
            "the program's manifest has format 99 or is damaged; this "
            "runtime reads formats 1 to 7");
  EXPECT_EQ(session, nullptr);
}

TEST_F(Failures, RefusesAManifestThatIsCutShort) {
  words = manifest.encode();
  keepsWords = true;
  while (--words[1] > 0)
    EXPECT_NE(create().find("is damaged"), std::string::npos) << words[1];
}

TEST_F(Failures, RefusesAnUnknownBackend) {
  options.backend = "abacus";
  EXPECT_EQ(create(),
            "there is no back end 'abacus'; there are 'cpu', 'mpi' and 'cuda'");
}

TEST_F(Failures, RefusesWhatTheMachineCannotHold) {
  manifest.arenaBytes = int64_t(1) << 50;
  EXPECT_NE(create().find(" 11258999068426"), std::string::npos);
  manifest.devices = 1025;
  EXPECT_TRUE(create().starts_with("the program is for 1025 devices, and "));
}
