//===- Cluster.cpp - What compute and communication cost ------------------===//

#include "Spmd/Cost/Cluster.h"
#include "Network.h"

using namespace mlir;
using namespace mlir::spmd;

double Call::getSentBytes() const {
  if (kind == CollectiveKind::Permute)
    return bytes;
  double size = group.getSize();
  return bytes *
         ((kind == CollectiveKind::AllReduce ? 2 : 1) * (size - 1) / size);
}

Cluster Cluster::withCostModel(std::shared_ptr<const CostModel> given) const {
  Cluster copy = *this;
  copy.model = std::move(given);
  return copy;
}

/// Shortest paths need prices that are not negative, and sums finite ones.
static double takeAnswer(double answer, double modelled) {
  constexpr double kMaxSeconds = 1e6;
  return answer >= 0 ? std::min(answer, kMaxSeconds) : modelled;
}

double Cluster::getSeconds(const Call &call) const {
  if (!model || call.group.empty())
    return getNetworkSeconds(description.links, call);
  auto ask = [&](const Call &asked) {
    double modelled = getNetworkSeconds(description.links, asked);
    return takeAnswer(model->getCollectiveSeconds(asked, modelled), modelled);
  };
  if (linkSpeedup == 1)
    return ask(call);
  double seconds = ask(call);
  double latency = std::min(seconds, ask({call.kind, call.group, 0}));
  return latency + (seconds - latency) / linkSpeedup;
}

Cluster Cluster::scaleBandwidth(double factor) const {
  Cluster scaled = *this;
  if (model) {
    scaled.linkSpeedup *= factor;
    return scaled;
  }
  for (ClusterDescription::Link &link : scaled.description.links) {
    link.bandwidth *= factor;
    link.switchRate *= factor;
    for (ClusterDescription::Measurement &fit : link.measured)
      fit.rate *= factor;
  }
  return scaled;
}

double Cluster::getComputeSeconds(const Work &work) const {
  double modelled = getDeviceSeconds(work);
  if (!model)
    return modelled;
  return takeAnswer(model->getComputeSeconds(work.flops, work.elementType,
                                             work.bytes, modelled),
                    modelled);
}

/// The rate for `type`, or 0 if there is none.
static double findRate(const llvm::StringMap<double> &rates, Type type) {
  if (isa<FloatType>(type) && getByteWidth(type) == 1)
    return rates.contains("f8")
               ? rates.lookup("f8")
               : findRate(rates, BFloat16Type::get(type.getContext()));
  return rates.lookup(type.isF64()    ? "f64"
                      : type.isBF16() ? "bf16"
                      : type.isF16()  ? (rates.contains("f16") ? "f16" : "bf16")
                      : type.isInteger(4) ? "i4"
                                          : "f32");
}

double Cluster::getProductRate(Type type) const {
  double rate = findRate(description.flops, type);
  return rate != 0 ? rate : description.flops.lookup("f32");
}

double Cluster::getPeakRate(Type type) const {
  return std::max(findRate(description.peakFlops, type), getProductRate(type));
}

double Cluster::getAttentionRate(Type type) const {
  // About what FlashAttention reaches of the GEMM rate, on an A100 and an H100.
  constexpr double kUsualShare = 0.6;
  double rate = findRate(description.attentionFlops, type);
  return rate != 0 ? rate : kUsualShare * getProductRate(type);
}

StringRef Cluster::getAttentionKernel(Type type) const {
  return findRate(description.attentionFlops, type) != 0
             ? StringRef(description.attentionKernel)
             : "";
}

double Cluster::getProductSeconds(const Work &work) const {
  if (description.flops.empty() || work.flops == 0)
    return 0;
  return work.flops / (work.isAttention ? getAttentionRate(work.elementType)
                                        : getProductRate(work.elementType));
}

Cluster Cluster::sustain(double seconds) const {
  Cluster copy = *this;
  double throttledShare = seconds > description.burstSeconds
                              ? 1 - description.burstSeconds / seconds
                              : 0;
  copy.throttling = 1 + throttledShare * (1 / description.sustainedShare - 1);
  return copy;
}

double Cluster::getDeviceSeconds(const Work &work) const {
  if (description.flops.empty())
    return 0;
  // A rate counts the one instruction of a multiply-add as two FLOPs.
  double arithmetic = throttling * getProductSeconds(work) +
                      2 * work.instructions / description.flops.lookup("f32");
  double launch = !work.isKernel     ? 0
                  : work.isAttention ? description.attentionLaunchSeconds
                                     : description.launchSeconds;
  double memory = work.bytes / description.memoryBandwidth;
  // A GEMM loads one tile while it multiplies another. Attention's blocks are
  // too short for that.
  return work.numLaunches * launch + (work.isAttention
                                          ? arithmetic + memory
                                          : std::max(arithmetic, memory)) /
                                         description.slowestSpeed;
}
