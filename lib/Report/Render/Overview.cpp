//===- Overview.cpp - What people ask first -------------------------------===//

#include "Overview.h"
#include "Stages.h"

#include "Spmd/Support/Units.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::formatv;

std::string spmd::describeCluster(const Findings &findings) {
  const Cluster &cluster = findings.cluster;
  int64_t devices = findings.figures.devices;
  StringRef name = cluster.getDeviceName();
  std::string text = formatv(
      "{0:N} {1}{2}{3} of {4}", devices, name, name.empty() ? "" : " ",
      devices == 1 ? "device" : "devices", formatBytes(cluster.getMemory()));
  if (devices > cluster.getNodeSize())
    text += formatv(", {0} to a node", cluster.getNodeSize());
  return text;
}

StringRef spmd::getSummary(const Findings &findings) {
  auto summary = findings.function->getAttrOfType<StringAttr>(kSummaryAttr);
  return summary ? summary.getValue() : "";
}

int64_t spmd::countMicrobatches(const Findings &findings) {
  auto count = findings.function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr);
  return count ? count.getInt() : 1;
}

std::optional<double> spmd::getModelFlops(const Findings &findings) {
  auto flops = findings.function->getAttrOfType<FloatAttr>(kModelFlopsAttr);
  if (!flops || !std::isfinite(flops.getValueAsDouble()))
    return std::nullopt;
  return flops.getValueAsDouble();
}

std::optional<double> spmd::getUtilization(const Findings &findings) {
  std::optional<double> flops = getModelFlops(findings);
  Type type = findings.breakdown.productType;
  double seconds = findings.simulation.getStepSeconds();
  if (!flops || !type || seconds == 0)
    return std::nullopt;
  return *flops / (seconds * findings.figures.devices *
                   findings.cluster.getPeakRate(type));
}

static std::string describeFit(const Findings &findings) {
  int64_t peak = findings.simulation.peakBytes, budget = findings.memoryBudget;
  SmallVector<std::string> parts;
  for (Purpose purpose : kPurposes)
    if (int64_t bytes = findings.breakdown.byPurpose[int(purpose)])
      parts.push_back(formatv("{0} {1}", getName(purpose), formatBytes(bytes)));
  std::string text =
      formatv("{0}: a device needs {1} of {2}",
              findings.figures.fits ? "It fits" : "It does not fit",
              formatBytes(peak), formatBytes(budget));
  return text + (parts.empty() ? "." : " (" + llvm::join(parts, ", ") + ").");
}

static std::string describeAttention(const Findings &findings) {
  const Breakdown &breakdown = findings.breakdown;
  double seconds = 0;
  for (const Breakdown::Computed &row : breakdown.attention)
    seconds += row.seconds;
  StringRef kernel =
      findings.cluster.getAttentionKernel(breakdown.attentionType);
  return formatv(
      "Attention takes {0}, priced as {1} at {2}/s.", formatSeconds(seconds),
      kernel.empty() ? "a fused kernel" : kernel,
      formatFlops(findings.cluster.getAttentionRate(breakdown.attentionType)));
}

Sentences spmd::introduce(const Findings &findings) {
  Sentences all{"Cluster: " + describeCluster(findings) + ".",
                describeFit(findings),
                "The modelled step takes " +
                    formatSeconds(findings.simulation.getStepSeconds())};
  if (std::optional<double> share = getUtilization(findings))
    all.back() += formatv(", at a model FLOPs utilization (MFU) of {0}%",
                          formatNumber(100 * *share));
  all.back() += ".";
  if (StringRef summary = getSummary(findings); !summary.empty())
    all.push_back(formatv("Plan: {0}.", summary));
  if (findings.simulation.pipeline)
    all.push_back(describeBubble(findings));
  if (auto reason = findings.function->getAttrOfType<StringAttr>(kReasonAttr))
    all.push_back(formatv("Note: {0}.", reason.getValue()));
  // The busiest stage may have none.
  if (llvm::any_of(
          findings.breakdown.attention,
          [](const Breakdown::Computed &row) { return row.seconds > 0; }))
    all.push_back(describeAttention(findings));
  return all;
}

Table spmd::tabulateCompute(const Findings &findings, size_t limit) {
  Table table{{{"compute", /*isNumber=*/true},
               {"count", /*isNumber=*/true},
               {"op"},
               {"source"}}};
  Breakdown::Computed rest{.action = "the others"};
  auto add = [&](const Breakdown::Computed &row) {
    table.rows.push_back({formatSeconds(row.seconds), std::to_string(row.count),
                          row.action, row.source});
  };
  for (const Breakdown::Computed &row : findings.breakdown.bySource) {
    if (table.rows.size() < limit) {
      add(row);
      continue;
    }
    rest.count += row.count;
    rest.seconds += row.seconds;
  }
  if (rest.count != 0)
    add(rest);
  return table;
}
