//===- NcclTests.cpp - Collectives and their checks -----------------------===//

#include "core/Floats.h"
#include "tests/Harness.h"

#include <nccl.h>

#include <fstream>
#include <sys/wait.h>

using namespace fakegpu;
using Ints = std::vector<int>;

/// Waits for a non-blocking call that returned `result`.
static ncclResult_t settle(ncclComm_t communicator,
                           ncclResult_t result = ncclInProgress) {
  while (result == ncclInProgress)
    EXPECT_OK(ncclCommGetAsyncError(communicator, &result));
  return result;
}

static ncclUniqueId makeId() {
  ncclUniqueId id;
  EXPECT_OK(ncclGetUniqueId(&id));
  return id;
}

namespace {
/// Communicators do not block, so one thread can drive all the ranks.
struct Rank : Gpu {
  using Gpu::Gpu;

  void join(ncclUniqueId id, int rank, int size) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    select();
    EXPECT_EQ(ncclCommInitRankConfig(&world, size, id, rank, &config),
              ncclInProgress);
    index = rank;
    buffer = upload(Ints{rank, 10 + rank, 20 + rank, 30 + rank});
  }

  int *at(int element) const {
    return static_cast<int *>(toPointer(buffer)) + element;
  }
  Ints read() const { return download<int>(buffer, 4); }

  ncclResult_t sum(ncclComm_t on, size_t count = 1,
                   ncclDataType_t type = ncclInt32, ncclRedOp_t op = ncclSum) {
    return settle(on, ncclAllReduce(at(0), at(0), count, type, op, on, stream));
  }
  ncclResult_t send(int element, int peer) {
    return settle(world,
                  ncclSend(at(element), 1, ncclInt32, peer, world, stream));
  }
  ncclResult_t receive(int element, int peer) {
    return settle(world,
                  ncclRecv(at(element), 1, ncclInt32, peer, world, stream));
  }

  /// Waits until the communicator fails or the stream is done.
  ncclResult_t getOutcome() const {
    select();
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
      if (ncclResult_t error = settle(world))
        return error;
    return settle(world);
  }

  ncclComm_t world;
  int index;
  CUdeviceptr buffer;
};
} // namespace

static std::vector<Rank> makeRanks(int size) {
  std::vector<Rank> ranks(size);
  ncclUniqueId id = makeId();
  for (int i = 0; i < size; ++i)
    ranks[i].join(id, i, size);
  for (Rank &rank : ranks)
    EXPECT_OK(settle(rank.world));
  return ranks;
}

static std::vector<ncclComm_t> split(std::vector<Rank> &ranks, Ints colors,
                                     Ints keys) {
  std::vector<ncclComm_t> children(ranks.size());
  for (Rank &r : ranks)
    EXPECT_EQ(ncclCommSplit(r.world, colors[r.index], keys[r.index],
                            &children[r.index], nullptr),
              ncclInProgress);
  EXPECT_EQ(children[0], nullptr);
  for (Rank &r : ranks)
    EXPECT_OK(settle(r.world));
  return children;
}

ISOLATED_TEST(Nccl, CollectivesWorkInPlace) {
  std::vector<Rank> ranks = makeRanks(2);
  for (Rank &r : ranks)
    EXPECT_OK(settle(r.world,
                     ncclReduceScatter(r.at(0), r.at(2 * r.index), 2, ncclInt32,
                                       ncclSum, r.world, r.stream)));
  EXPECT_EQ(ranks[0].read(), (Ints{1, 21, 20, 30}));
  EXPECT_EQ(ranks[1].read(), (Ints{1, 11, 41, 61}));
  for (Rank &r : ranks) {
    EXPECT_OK(settle(r.world, ncclAllGather(r.at(2 * r.index), r.at(0), 2,
                                            ncclInt32, r.world, r.stream)));
    EXPECT_OK(r.sum(r.world, 2, ncclInt32, ncclProd));
  }
  for (Rank &r : ranks) {
    EXPECT_EQ(r.read(), (Ints{1, 441, 41, 61}));
    EXPECT_OK(settle(r.world, ncclCommFinalize(r.world)));
    EXPECT_OK(ncclCommDestroy(r.world));
  }
  EXPECT_REJECTED(ranks[0].sum(ranks[0].world), ncclInvalidArgument,
                  "destroyed");
}

template <typename T>
static double reduce(ncclDataType_t type, ncclRedOp_t op,
                     std::vector<T> values) {
  std::vector<Rank> ranks = makeRanks(values.size());
  for (Rank &r : ranks) {
    r.buffer = r.upload(std::vector{values[r.index]});
    EXPECT_OK(r.sum(r.world, 1, type, op));
  }
  return ranks[0].download<T>(ranks[0].buffer, 1)[0];
}

ISOLATED_TEST(Nccl, ReducesAsTheLibraryDoes) {
  EXPECT_EQ(reduce<float>(ncclFloat32, ncclMax, {NAN, 2, 1}), 2);
  EXPECT_EQ(reduce<Half>(ncclFloat16, ncclMin, {2, 1, NAN}), 1);
  EXPECT_EQ(reduce<BFloat>(ncclBfloat16, ncclSum, {256, 1, 1}), 256);
  EXPECT_EQ(reduce<int8_t>(ncclInt8, ncclSum, {127, 1}), -128);
  EXPECT_EQ(reduce<uint8_t>(ncclUint8, ncclMax, {200, 1}), 200);
  EXPECT_EQ(reduce<int64_t>(ncclInt64, ncclAvg, {-4, 1}), -1);
  EXPECT_EQ(reduce<double>(ncclFloat64, ncclAvg, {1, 2}), 1.5);
}

ISOLATED_TEST(Nccl, SplitSortsByKey) {
  std::vector<Rank> ranks = makeRanks(4);
  auto children = split(ranks, {5, NCCL_SPLIT_NOCOLOR, 5, 5}, {1, 0, 0, 1});
  EXPECT_EQ(children[1], nullptr);
  for (int i : {0, 2, 3})
    EXPECT_OK(settle(children[i],
                     ncclAllGather(ranks[i].at(0), ranks[i].at(1), 1, ncclInt32,
                                   children[i], ranks[i].stream)));
  EXPECT_EQ(ranks[3].read(), (Ints{3, 2, 0, 3}));
}

ISOLATED_TEST(Nccl, ExchangeNeedsAGroup) {
  auto rotate = [](bool isGrouped) {
    std::vector<Rank> ranks = makeRanks(3);
    for (Rank &r : ranks) {
      if (isGrouped)
        ncclGroupStart();
      r.send(0, (r.index + 1) % 3);
      r.receive(1, (r.index + 2) % 3);
      if (isGrouped)
        settle(r.world, ncclGroupEnd());
    }
    ncclResult_t outcome = ranks[0].getOutcome();
    if (!outcome)
      EXPECT_EQ(ranks[0].read(), (Ints{0, 2, 20, 30}));
    return outcome;
  };
  EXPECT_OK(rotate(true));
  EXPECT_REJECTED(rotate(false), ncclInvalidUsage, "rank 2 waits for rank 0");
}

ISOLATED_TEST(Nccl, RanksMustAgree) {
  auto against = [](ncclResult_t (*second)(Rank &)) {
    std::vector<Rank> ranks = makeRanks(2);
    ranks[0].sum(ranks[0].world);
    second(ranks[1]);
    return ranks[0].getOutcome();
  };
  EXPECT_OK(against([](Rank &r) { return r.sum(r.world); }));
  EXPECT_REJECTED(against([](Rank &r) { return r.sum(r.world, 2); }),
                  ncclInvalidUsage, "ncclAllReduce of 2 i32");
  EXPECT_REJECTED(
      against([](Rank &r) { return r.sum(r.world, 1, ncclFloat32); }),
      ncclInvalidUsage, "ncclAllReduce of 1 f32");
  EXPECT_REJECTED(
      against([](Rank &r) { return r.sum(r.world, 1, ncclInt32, ncclMax); }),
      ncclInvalidUsage, "by max");
  EXPECT_REJECTED(against([](Rank &r) { return r.receive(0, 0); }),
                  ncclInvalidUsage, "ncclSend/ncclRecv");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "disagree",
                      ncclGetLastError(nullptr));
}

ISOLATED_TEST(Nccl, OrderHoldsAcrossCommunicators) {
  // On a 2x2 mesh no two ranks share both a row and a column.
  auto run = [](Ints rowFirst) {
    std::vector<Rank> ranks = makeRanks(4);
    auto rows = split(ranks, {0, 0, 1, 1}, {0, 0, 0, 0});
    auto columns = split(ranks, {0, 1, 0, 1}, {0, 0, 0, 0});
    for (int i = 0; i < 4; ++i) {
      ranks[i].sum(rowFirst[i] ? rows[i] : columns[i]);
      ranks[i].sum(rowFirst[i] ? columns[i] : rows[i]);
    }
    return ranks[0].getOutcome();
  };
  EXPECT_OK(run({1, 1, 1, 1}));
  EXPECT_REJECTED(run({1, 0, 0, 1}), ncclInvalidUsage, "disagree on order");
}

ISOLATED_TEST(Nccl, CallsOfARankNeedOneOrder) {
  auto run = [](bool isOrdered) {
    Rank r = makeRanks(1)[0];
    r.sum(r.world);
    CUstream first = std::exchange(r.stream, r.addStream());
    if (isOrdered)
      r.order(first, r.stream);
    r.buffer += 4;
    r.sum(r.world);
    return r.getOutcome();
  };
  EXPECT_OK(run(true));
  EXPECT_REJECTED(run(false), ncclInvalidUsage, "no event between");
}

ISOLATED_TEST(Nccl, RejectsBadArguments) {
  Rank r = makeRanks(2)[1];
  constexpr ncclResult_t invalid = ncclInvalidArgument;
  EXPECT_REJECTED(
      ncclAllGather(r.at(0), r.at(0), 1, ncclInt32, r.world, r.stream), invalid,
      "in-place form");
  EXPECT_REJECTED(ncclReduceScatter(r.at(0), r.at(0), 1, ncclInt32, ncclSum,
                                    r.world, r.stream),
                  invalid, "in-place form");
  EXPECT_REJECTED(r.send(0, 2), invalid, "no rank 2");
  EXPECT_REJECTED(r.sum(r.world, 1, ncclNumTypes), invalid, "type");
  EXPECT_REJECTED(r.sum(r.world, 1, ncclInt32, ncclNumOps), invalid,
                  "reduction");
  EXPECT_REJECTED(r.send(0, 1), ncclInvalidUsage, "send to oneself");
  EXPECT_REJECTED(ncclGroupEnd(), ncclInvalidUsage, "no group");
  EXPECT_REJECTED(
      (ncclGroupStart(), r.receive(0, 0), r.send(0, 0), ncclGroupEnd()),
      ncclInvalidUsage, "in the same group");
  EXPECT_REJECTED(
      (ncclGroupStart(), r.send(0, 0), r.send(0, 2), ncclGroupEnd()), invalid,
      "discarded");
  EXPECT_OK(r.finish());
  EXPECT_REJECTED((r.sum(r.world, 5), r.finish()), CUDA_ERROR_ILLEGAL_ADDRESS,
                  "out of bounds");
}

ISOLATED_TEST(Nccl, NonBlockingCallsMustBePolled) {
  Rank r;
  r.join(makeId(), 0, 1);
  EXPECT_REJECTED(r.sum(r.world), ncclInvalidArgument, "still in progress");
  EXPECT_OK(settle(r.world));
  EXPECT_EQ(ncclAllGather(r.at(1), r.at(0), 1, ncclInt32, r.world, r.stream),
            ncclInProgress);
  EXPECT_REJECTED(r.finish(), CUDA_ERROR_ILLEGAL_STATE, "still in progress");
  EXPECT_OK(settle(r.world));
  EXPECT_EQ(r.read()[0], 10);
}

ISOLATED_TEST(Nccl, RefusesTwoRanksOnOneGpu) {
  Rank first(0), second(0);
  ncclUniqueId id = makeId();
  first.join(id, 0, 2);
  second.join(id, 1, 2);
  EXPECT_REJECTED(settle(first.world), ncclInvalidUsage,
                  "two ranks are on GPU 0");
}

ISOLATED_TEST(Nccl, MissingOrStalledPeerHoldsTheStreamUntilAbort) {
  setenv("FAKE_GPU_STALL", "ncclAllReduce:1:1", true);
  std::vector<Rank> ranks = makeRanks(2);
  for (Rank &r : ranks)
    EXPECT_OK(r.sum(r.world));
  for (Rank &r : ranks) {
    r.select();
    for (int i = 0; i < 20; ++i)
      EXPECT_EQ(cuStreamQuery(r.stream), CUDA_ERROR_NOT_READY);
    EXPECT_OK(settle(r.world));
    EXPECT_OK(ncclCommAbort(r.world));
    EXPECT_OK(r.finish());
  }
}

ISOLATED_TEST(Nccl, AllRanksCaptureOrNone) {
  std::vector<Rank> ranks = makeRanks(2);
  std::vector<CUgraphExec> graphs;
  auto replay = [&](Rank &r) {
    r.select();
    EXPECT_OK(cuGraphLaunch(graphs[r.index], r.stream));
  };
  for (Rank &r : ranks) {
    r.select();
    graphs.push_back(capture(r.stream, [&] { EXPECT_OK(r.sum(r.world, 2)); }));
    replay(r);
    replay(r);
  }
  EXPECT_EQ(ranks[1].read(), (Ints{2, 42, 21, 31}));
  replay(ranks[0]);
  EXPECT_REJECTED((ranks[1].sum(ranks[1].world, 2), ranks[1].getOutcome()),
                  ncclInvalidUsage, "captured ncclAllReduce");
}

ISOLATED_TEST(Nccl, GraphsEndBeforeTheirCommunicator) {
  Rank r = makeRanks(1)[0];
  CUgraphExec graph = capture(r.stream, [&] { EXPECT_OK(r.sum(r.world)); });
  for (auto end : {ncclCommFinalize, ncclCommDestroy, ncclCommAbort})
    EXPECT_REJECTED(end(r.world), ncclInvalidUsage, "would hang");
  EXPECT_OK(cuGraphExecDestroy(graph));
  EXPECT_OK(ncclCommAbort(r.world));
}

ISOLATED_TEST(Nccl, WorksBetweenProcesses) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  pid_t child = fork();
  int rank = child == 0;
  alarm(60);
  ncclUniqueId id = makeId();
  ASSERT_EQ(rank ? read(ends[0], &id, sizeof(id))
                 : write(ends[1], &id, sizeof(id)),
            ssize_t(sizeof(id)));

  Gpu gpu(rank);
  ncclComm_t world;
  // Many times the size of a ring buffer.
  Ints values(100'003), sums = values;
  for (int i = 0; i < int(values.size()); ++i) {
    values[i] = i + rank;
    sums[i] = 2 * i + 1;
  }
  CUdeviceptr buffer = gpu.upload(values);
  EXPECT_OK(ncclCommInitRankConfig(&world, 2, id, rank, nullptr));
  EXPECT_OK(ncclAllReduce(toPointer(buffer), toPointer(buffer), values.size(),
                          ncclInt32, ncclSum, world, gpu.stream));
  EXPECT_TRUE(gpu.download<int>(buffer, values.size()) == sums);
  EXPECT_FALSE(std::ifstream(std::string("/dev/shm") + id.internal));
  int status = 0;
  if (child)
    waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
