//===- ClusterDescription.h - What a cluster file says ----------*- C++ -*-===//

#ifndef SPMD_DIALECT_CLUSTERDESCRIPTION_H
#define SPMD_DIALECT_CLUSTERDESCRIPTION_H

#include "Spmd/Dialect/Spmd.h"
#include "llvm/Support/JSON.h"

namespace mlir::spmd {

/// The contents of a cluster file or of a `ClusterAttr`, checked. `Cluster`
/// turns them into prices.
struct ClusterDescription {
  static llvm::Expected<ClusterDescription> get(const llvm::json::Value &json);
  /// It takes the dictionary that release 0.1 wrote, too.
  static llvm::Expected<ClusterDescription> get(Attribute attr);
  ClusterAttr getAttr(MLIRContext *context) const;

  /// A fit of `latency + bytes / rate` to measured calls.
  struct Measurement {
    CollectiveKind kind;
    int64_t devices;
    double latency, rate;
  };
  struct Link {
    /// How many consecutive devices it joins.
    int64_t devices;
    double bandwidth, latency;
    SmallVector<Measurement, 0> measured;
    /// What each step of a ring or a tree over such a link adds to `latency`.
    double hopLatency = 0;
    /// The share of `bandwidth` that is really reached.
    double bandwidthShare = 1;
    /// The share of that which a tree reaches, or 0 if there are no trees.
    double treeShare = 0;
    /// The bytes a second of a tensor that its switch can all-reduce, or 0.
    double switchRate = 0;

    double getReachedBandwidth() const { return bandwidth * bandwidthShare; }
  };

  /// The innermost first.
  SmallVector<Link, 2> links;
  /// Of a device. It may be empty.
  std::string name;
  /// By element type: of matrix products, of the data sheet, and of fused
  /// attention.
  llvm::StringMap<double> flops, peakFlops, attentionFlops;
  /// The kernel that `attentionFlops` were measured with, if the file says.
  std::string attentionKernel;
  double memoryBandwidth = 0;
  /// What starting a kernel takes, and starting one of attention.
  double launchSeconds = 0, attentionLaunchSeconds = 0;
  /// After this many seconds of matmuls, their rate falls to this share.
  double burstSeconds = 0, sustainedShare = 1;
  /// The share of its speed that compute loses while a transfer runs.
  double overlapSlowdown = 0;
  SmallVector<double, 0> speeds;
  double slowestSpeed = 1;
  int64_t memory = INT64_MAX;
  bool overlaps = true;
  /// What all this was read from.
  llvm::json::Value source = nullptr;
};

} // namespace mlir::spmd

#endif // SPMD_DIALECT_CLUSTERDESCRIPTION_H
