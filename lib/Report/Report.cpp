//===- Report.cpp - Describe a per-device program -------------------------===//

#include "Spmd/Report/Report.h"
#include "Spmd/Dialect/Structured.h"

#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;

static constexpr int64_t kReportVersion = 1;

std::string spmd::getSourceLine(Location loc) {
  // The innermost frame comes first; those of installed libraries are skipped.
  FileLineColRange first, own;
  loc->walk([&](Location part) {
    auto file = dyn_cast<FileLineColRange>(part);
    if (!file)
      return WalkResult::advance();
    first = first ? first : file;
    if (file.getFilename().getValue().contains("-packages/"))
      return WalkResult::advance();
    own = file;
    return WalkResult::interrupt();
  });
  own = own ? own : first;
  if (!own)
    return "unknown";
  return llvm::formatv("{0}:{1}", own.getFilename().getValue(),
                       own.getStartLine());
}

/// The time of a kernel, which is that of its memory traffic.
static double getKernelSeconds(const Step &step, const Cluster &cluster) {
  // A kernel touches no more of a table than it has elements to make or update.
  Value sized = step.value;
  if (isa<ScatterOp>(step.op) && !sized)
    sized = step.op->getOperands().back();
  double elements = step.value ? llvm::product_of(step.sizes)
                    : sized    ? llvm::product_of(getShape(sized))
                               : INFINITY;
  double bytes = 0;
  auto add = [&](Value tensor) {
    bytes += std::min<double>(llvm::product_of(getShape(tensor)), elements) *
             getByteWidth(getElementTypeOrSelf(tensor));
  };
  llvm::for_each(llvm::make_first_range(step.leaves), add);
  llvm::for_each(llvm::make_filter_range(step.value ? ValueRange(step.value)
                                                    : step.op->getResults(),
                                         isTensor),
                 add);
  return cluster.getComputeSeconds(0, Float32Type::get(step.op->getContext()),
                                   bytes);
}

Report::Report(const Schedule &schedule, const Mesh &mesh,
               const Cluster &cluster)
    : peakBytes(schedule.getPeakBytes()), isExact(schedule.isExact) {
  CallDescriber calls(mesh);
  std::map<
      std::tuple<CollectiveKind, SmallVector<int64_t>, int64_t, std::string>,
      size_t>
      rows;
  for (const Step &step : schedule.steps) {
    if (step.kind == Step::Kind::Evaluate || step.kind == Step::Kind::Kernel)
      computeSeconds += step.count * getKernelSeconds(step, cluster);
    if (step.kind == Step::Kind::Product) {
      double bytes = 0;
      for (Type type : step.op->getOperandTypes())
        bytes += getNumBytes(type);
      int64_t flops = step.product.getFlops();
      matmulFlops += step.product.isConvolution ? 0 : step.count * flops;
      computeSeconds +=
          step.count *
          cluster.getComputeSeconds(
              flops, getElementTypeOrSelf(step.op->getOperand(0)), bytes);
    }
    if (step.kind != Step::Kind::Collective || step.count == 0)
      continue;
    std::string source = getSourceLine(step.op->getLoc());
    for (const auto &[call, devices] : calls.describe(step.collectives)) {
      auto [row, isNew] = rows.try_emplace(
          {call.kind, devices, call.bytes, source}, collectives.size());
      if (isNew)
        collectives.push_back({call, devices, 0, source});
      collectives[row->second].count += step.count;
      communicationSeconds += step.count * cluster.getSeconds(call);
    }
  }
}

void Report::printJson(raw_ostream &os, const Mesh &mesh) const {
  llvm::json::OStream json(os, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("version", kReportVersion);
    json.attributeArray("collectives", [&] {
      for (const Row &row : collectives)
        // One line a collective.
        json.rawValue([&](raw_ostream &line) {
          line << llvm::json::Object{
              {"kind", getName(row.call.kind)},
              {"axes", llvm::json::fixUTF8(mesh.str(row.call.group))},
              {"group", llvm::json::Array(row.devices)},
              {"bytes", row.call.bytes},
              {"count", row.count},
              {"source", llvm::json::fixUTF8(row.source)}};
        });
    });
    json.attribute("matmul_flops", matmulFlops);
    json.attribute("peak_bytes", peakBytes);
    json.attribute("exact", isExact);
    json.attribute("compute_seconds", computeSeconds);
    json.attribute("communication_seconds", communicationSeconds);
    if (planSeconds) {
      json.attribute("plan_seconds", planSeconds->first);
      json.attribute("plan_lower_bound", planSeconds->second);
    }
    json.attribute(
        "compute_to_communication",
        communicationSeconds > 0
            ? llvm::json::Value(computeSeconds / communicationSeconds)
            : nullptr);
  });
  os << "\n";
}

void Report::printText(raw_ostream &os, const Mesh &mesh) const {
  constexpr const char *kRow = "{0,-19} {1,-12} {2,14} {3,6}  {4}\n";
  os << llvm::formatv(kRow, "collective", "axes", "bytes", "count", "source");
  for (const Row &row : collectives)
    os << llvm::formatv(kRow, getName(row.call.kind), mesh.str(row.call.group),
                        row.call.bytes, row.count, row.source);
  os << llvm::formatv(
      "each of {0} devices: {1:N} matmul FLOPs, {2:N} bytes at the peak\n",
      mesh.getNumDevices(), matmulFlops, peakBytes);
  os << llvm::formatv(
      "modelled: {0:F3} ms of compute, {1:F3} ms of communication\n",
      1e3 * computeSeconds, 1e3 * communicationSeconds);
  if (planSeconds)
    os << llvm::formatv(
        "planner's cost: {0:F3} ms, and its lower bound {1:F3} ms\n",
        1e3 * planSeconds->first, 1e3 * planSeconds->second);
  if (!isExact)
    os << "a loop of unknown length, and each branch, is counted once\n";
}
