//===- CostLaws.cpp - More never costs less -------------------------------===//

#include "Spmd/Cost/Cluster.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::spmd;

static constexpr CollectiveKind kKinds[] = {
    CollectiveKind::AllReduce, CollectiveKind::AllGather,
    CollectiveKind::ReduceScatter, CollectiveKind::AllToAll,
    CollectiveKind::Permute};

static double getSeconds(const Cluster &cluster, CollectiveKind kind,
                         int32_t devices, int64_t bytes) {
  return cluster.getSeconds({kind, Axis{0, /*stride=*/1, devices}, bytes});
}

TEST(CostLaws, MoreDevicesOrBytesNeverCostLess) {
  for (StringRef name : {"h100", "h200", "b200", "a100", "tpu-v5p", "host"}) {
    Cluster cluster = llvm::cantFail(Cluster::load(name));
    for (CollectiveKind kind : kKinds) {
      for (int32_t devices = 2; devices < 16384;
           devices += devices < 64 ? 1 : devices / 8) {
        int32_t more = devices + (devices < 64 ? 1 : devices / 8);
        for (int64_t bytes = 1; bytes < int64_t(1) << 36; bytes *= 2) {
          SCOPED_TRACE(testing::Message()
                       << name.str() << ", kind " << int(kind) << ", "
                       << devices << " devices, " << bytes << " bytes");
          double seconds = getSeconds(cluster, kind, devices, bytes);
          ASSERT_LE(seconds, getSeconds(cluster, kind, devices, 2 * bytes));
          ASSERT_LE(seconds, getSeconds(cluster, kind, more, bytes));
        }
      }
    }
  }
}

TEST(CostLaws, LatencyGrowsWithTheNodes) {
  Cluster cluster = llvm::cantFail(Cluster::load("h100"));
  auto getLatency = [&](int32_t nodes) {
    return getSeconds(cluster, CollectiveKind::AllGather, 8 * nodes, 0);
  };
  EXPECT_LT(getLatency(2), 100e-6);
  EXPECT_GT(getLatency(64), 500e-6);
}

TEST(CostLaws, AFileWithoutHopsHasOneLatency) {
  Cluster cluster = llvm::cantFail(Cluster::parse(R"({
    "device": {"flops": {"f32": 1e9}, "memory_bandwidth": 1e9, "memory": 1e9},
    "links": [{"devices": 8, "bandwidth": 4e11, "latency": 1e-5},
              {"bandwidth": 1e10, "latency": 5e-5}]})"));
  EXPECT_DOUBLE_EQ(getSeconds(cluster, CollectiveKind::AllReduce, 512, 1 << 30),
                   5e-5 + 2.0 * (1 << 30) * 511 / 512 / (8 * 1e10));
}
