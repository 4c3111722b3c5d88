//===- Cluster.cpp - What compute and communication cost ------------------===//

#include "Spmd/Cost/Cluster.h"

using namespace mlir;
using namespace mlir::spmd;

double Call::getSentBytes() const {
  if (kind == CollectiveKind::Permute)
    return bytes;
  double size = group.getSize();
  return bytes *
         ((kind == CollectiveKind::AllReduce ? 2 : 1) * (size - 1) / size);
}

/// How many members of device 0's group have a number below `limit`.
static int64_t countBelow(const Axes &sorted, int64_t limit) {
  int64_t count = 0, minor = sorted.getSize();
  for (Axis axis : sorted) {
    minor /= axis.size;
    int64_t whole = (limit - 1) / axis.stride;
    if (whole >= axis.size)
      return count + axis.size * minor;
    count += whole * minor;
    limit -= whole * axis.stride;
  }
  return count + 1;
}

double Cluster::getLinkSeconds(const Call &call) const {
  Axes group = call.group.sorted();
  double size = group.getSize();
  if (size == 1)
    return 0;
  double sent = call.getSentBytes();

  // `inside` members are joined by the links within the current one.
  double transfer = 0, inside = 1;
  for (const ClusterDescription::Link &link : description.links) {
    double joined = countBelow(group, link.devices);
    if (joined == inside)
      continue;
    if (call.kind == CollectiveKind::AllToAll)
      transfer = std::max(transfer, call.bytes * (joined - inside) / size /
                                        link.bandwidth);
    else if (call.kind == CollectiveKind::Permute)
      transfer = sent / link.bandwidth;
    else // A ring leaves a node through the link of every member there.
      transfer = std::max(transfer, sent / (link.bandwidth * inside));
    inside = joined;
    if (joined < size)
      continue;
    for (const ClusterDescription::Measurement &fit : link.measured)
      if (fit.kind == call.kind && fit.devices == size)
        return fit.latency + call.bytes / fit.rate;
    return link.latency + transfer;
  }
  llvm_unreachable("the last link joins all devices");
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
    return getLinkSeconds(call);
  auto ask = [&](const Call &asked) {
    double modelled = getLinkSeconds(asked);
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
  return rates.lookup(type.isF64()    ? "f64"
                      : type.isBF16() ? "bf16"
                      : type.isF16()  ? (rates.contains("f16") ? "f16" : "bf16")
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

double Cluster::getDeviceSeconds(const Work &work) const {
  if (description.flops.empty())
    return 0;
  double plainRate = description.flops.lookup("f32");
  double rate = work.isAttention ? getAttentionRate(work.elementType)
                                 : getProductRate(work.elementType);
  // A rate counts the one instruction of a multiply-add as two FLOPs.
  double arithmetic = work.flops / rate + 2 * work.instructions / plainRate;
  return std::max(arithmetic, work.bytes / description.memoryBandwidth) /
         description.slowestSpeed;
}
