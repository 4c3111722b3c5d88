//===- Loads.cpp - How lookups fall on the devices ------------------------===//

#include "Spmd/Cost/Loads.h"

using namespace mlir;
using namespace mlir::spmd;

/// Each device's share, divided by its speed.
static SmallVector<double> getTimes(ArrayRef<float> shares,
                                    const Cluster &cluster) {
  SmallVector<double> times;
  for (auto [device, share] : llvm::enumerate(shares))
    times.push_back(share / cluster.getRelativeSpeed(device));
  return times;
}

double spmd::getBusiestShare(Operation *lookup, const Cluster &cluster) {
  auto load = lookup->getAttrOfType<LoadAttr>(kLoadAttr);
  return load ? *llvm::max_element(getTimes(load.getAfter(), cluster)) : 1;
}

std::vector<Loads> spmd::getLoads(func::FuncOp function, const Mesh &mesh,
                                  const Cluster &cluster) {
  int64_t numDevices = mesh.getNumDevices();
  double totalSpeed = 0;
  for (int64_t device : llvm::seq(numDevices))
    totalSpeed += cluster.getRelativeSpeed(device);

  std::vector<Loads> all;
  for (unsigned i : llvm::seq(function.getNumArguments())) {
    auto load = function.getArgAttrOfType<LoadAttr>(i, kLoadAttr);
    auto order = function.getArgAttrOfType<OrderAttr>(i, kOrderAttr);
    if (!load || !order || load.getAfter().size() != numDevices)
      continue;
    auto compare = [&](ArrayRef<float> shares) {
      SmallVector<double> times = getTimes(shares, cluster);
      // The shares of a shard's replicas each count, so they add up to that
      // many.
      for (double &time : times)
        time *= totalSpeed * order.getShards() / numDevices;
      return times;
    };
    all.push_back({i, order.getHot(), compare(load.getBefore()),
                   compare(load.getAfter()), totalSpeed != numDevices});
  }
  return all;
}
