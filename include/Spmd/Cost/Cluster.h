//===- Cluster.h - What compute and communication cost ----------*- C++ -*-===//

#ifndef SPMD_COST_CLUSTER_H
#define SPMD_COST_CLUSTER_H

#include "Spmd/Dialect/ClusterDescription.h"
#include "Spmd/Dialect/Sharding.h"

namespace mlir::spmd {

/// One call of a collective.
struct Call {
  CollectiveKind kind;
  Axes group;
  /// The larger of the local operand and result. For unequal pieces, the size
  /// of the group times the largest; for a permute, the largest alone.
  int64_t bytes;

  /// What leaves one device.
  double getSentBytes() const;
};

/// What one kernel asks of a device.
struct Work {
  /// Of a product, whose operands have `elementType`.
  double flops = 0;
  Type elementType;
  /// What it reads and writes.
  double bytes = 0;
  /// Its other arithmetic, in simple instructions.
  double instructions = 0;
  /// Whether the FLOPs are those of fused attention.
  bool isAttention = false;
  /// Whether it is a whole kernel, which has to be launched, and not one op's
  /// share of one.
  bool isKernel = false;
  /// If so, how many launches it takes.
  int64_t numLaunches = 1;
};

/// A host compiler's own prices. Each method is told what the cluster would
/// say, and returns seconds; a NaN or a negative number keeps the cluster's.
///
/// It is asked very often, also about work that no plan ends up with, and from
/// every thread that runs the passes. Equal questions need equal answers.
class CostModel {
public:
  virtual ~CostModel() = default;

  /// With no bytes, this is taken for the latency.
  virtual double getCollectiveSeconds(const Call &call, double modelled) const {
    return modelled;
  }
  /// Of a kernel that reads and writes `bytes`. Only products have `flops`.
  virtual double getComputeSeconds(double flops, Type elementType, double bytes,
                                   double modelled) const {
    return modelled;
  }
};

/// A model of devices and of the links between them.
class Cluster {
public:
  /// A preset, such as `h100` or `host`, or the path of a cluster file.
  static llvm::Expected<Cluster> load(StringRef nameOrPath);
  /// The text of a cluster file.
  static llvm::Expected<Cluster> parse(StringRef text);
  static llvm::Expected<Cluster> fromJson(const llvm::json::Value &json);
  /// The cluster that `module` records. With none, a call costs the bytes that
  /// a device sends, and compute is free.
  static FailureOr<Cluster> of(ModuleOp module);
  void record(ModuleOp module) const;
  /// A copy whose prices `model` has the last word on. No module records that.
  Cluster withCostModel(std::shared_ptr<const CostModel> model) const;

  double getSeconds(const Call &call) const;
  /// The part of that time which does not depend on the size.
  double getLatency(const Call &call) const {
    return getSeconds({call.kind, call.group, 0});
  }
  /// The time that the slowest device takes.
  double getComputeSeconds(const Work &work) const;
  double getComputeSeconds(double flops, Type elementType, double bytes) const {
    return getComputeSeconds({flops, elementType, bytes});
  }
  /// The part of that which the FLOPs of `work` take, in a short run.
  double getProductSeconds(const Work &work) const;
  /// A copy with the rates that a device keeps up over a step in which its
  /// products would take `seconds` at those of a short run.
  Cluster sustain(double seconds) const;
  /// The share of its speed that compute loses while a transfer runs.
  double getOverlapSlowdown() const { return description.overlapSlowdown; }
  /// FLOPs a second on elements of `type`, in a short run.
  double getProductRate(Type type) const;
  /// The data sheet's, or where that is unknown, the same.
  double getPeakRate(Type type) const;
  double getAttentionRate(Type type) const;
  /// The kernel that the latter was measured with. It may be unknown, and
  /// empty.
  StringRef getAttentionKernel(Type type) const;

  /// How many times as fast as the slowest one `device` is.
  double getRelativeSpeed(int64_t device) const {
    ArrayRef<double> speeds = description.speeds;
    return speeds.empty()
               ? 1
               : speeds[device % speeds.size()] / description.slowestSpeed;
  }
  /// Of a device, as "H100". It may be empty.
  StringRef getDeviceName() const { return description.name; }
  /// How many devices the innermost links join.
  int64_t getNodeSize() const { return description.links.front().devices; }
  /// Of the innermost links.
  double getBandwidth() const {
    return description.links.front().bandwidth * linkSpeedup;
  }
  /// A copy to price with, whose links are all `factor` times as fast.
  Cluster scaleBandwidth(double factor) const;
  /// Whether it describes any devices, which a default one does not.
  bool hasLinks() const { return !description.links.empty(); }
  /// Of one device.
  int64_t getMemory() const { return description.memory; }
  /// Whether a transfer leaves a device free to compute.
  bool canOverlap() const {
    return description.overlaps && !description.flops.empty();
  }

private:
  double getDeviceSeconds(const Work &work) const;

  ClusterDescription description;
  std::shared_ptr<const CostModel> model;
  /// Applies to the model's prices, which need not follow the links.
  double linkSpeedup = 1;
  /// How many times as long products take as in a short run.
  double throttling = 1;
};

/// Reads "4096", "40GiB" or "1.5 GB".
llvm::Expected<int64_t> parseBytes(StringRef text);

} // namespace mlir::spmd

#endif // SPMD_COST_CLUSTER_H
