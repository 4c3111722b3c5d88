//===- ClusterFile.cpp - Read and record clusters -------------------------===//

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Support/Text.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::spmd;
namespace json = llvm::json;

// The measured figures are fits to nccl-tests, from meta-pytorch/autoparallel.
static constexpr StringLiteral kH100 = R"({
  "device": {"name": "H100",
             "flops": {"f64": 6.7e13, "f32": 6.7e13, "bf16": 8e14},
             "peak_flops": {"bf16": 9.89e14},
             "attention": {"bf16": 5.1e14, "kernel": "FlashAttention-3"},
             "memory_bandwidth": 3e12, "memory": 8e10},
  "links": [
    {"devices": 8, "bandwidth": 4e11, "latency": 1e-5, "measured": [
      {"kind": "all_gather", "devices": 2, "rate": 537e9, "latency": 8e-6},
      {"kind": "all_gather", "devices": 4, "rate": 434e9, "latency": 17e-6},
      {"kind": "all_gather", "devices": 8, "rate": 394e9, "latency": 30e-6},
      {"kind": "reduce_scatter", "devices": 2, "rate": 537e9, "latency": 8e-6},
      {"kind": "reduce_scatter", "devices": 4, "rate": 434e9, "latency": 17e-6},
      {"kind": "reduce_scatter", "devices": 8, "rate": 394e9, "latency": 30e-6},
      {"kind": "all_reduce", "devices": 2, "rate": 324e9, "latency": 10e-6},
      {"kind": "all_reduce", "devices": 4, "rate": 236e9, "latency": 15e-6},
      {"kind": "all_reduce", "devices": 8, "rate": 267e9, "latency": 31e-6},
      {"kind": "all_to_all", "devices": 8, "rate": 380e9, "latency": 50e-6}]},
    {"bandwidth": 5e10, "latency": 5e-5}]})";

static constexpr StringLiteral kA100 = R"({
  "device": {"name": "A100",
             "flops": {"f64": 1.95e13, "f32": 1.95e13, "bf16": 2.6e14},
             "peak_flops": {"bf16": 3.12e14},
             "attention": {"bf16": 1.5e14, "kernel": "FlashAttention-2"},
             "memory_bandwidth": 1.8e12, "memory": 8e10},
  "links": [{"devices": 8, "bandwidth": 2.4e11, "latency": 2e-5},
            {"bandwidth": 2.5e10, "latency": 5e-5}]})";

static constexpr StringLiteral kHost = R"({
  "device": {"name": "CPU", "flops": {"f64": 4e10, "f32": 8e10},
             "memory_bandwidth": 1.5e10, "memory": 1.6e10, "overlaps": false},
  "links": [{"bandwidth": 5e9, "latency": 5e-6}]})";

llvm::Expected<Cluster> Cluster::fromJson(const json::Value &root) {
  Cluster cluster;
  if (llvm::Error error =
          ClusterDescription::get(root).moveInto(cluster.description))
    return error;
  return cluster;
}

llvm::Expected<Cluster> Cluster::parse(StringRef text) {
  llvm::Expected<json::Value> root = parseJson(text);
  if (!root)
    return root.takeError();
  return Cluster::fromJson(*root);
}

llvm::Expected<Cluster> Cluster::load(StringRef name) {
  StringRef preset = llvm::StringSwitch<StringRef>(name)
                         .CaseLower("h100", kH100)
                         .CaseLower("a100", kA100)
                         .CaseLower("host", kHost)
                         .Default("");
  if (!preset.empty())
    return parse(preset);
  auto file = llvm::MemoryBuffer::getFile(name);
  if (!file)
    return llvm::createStringError(
        "cluster '" + name + "' is not h100, a100 or host, and as a file: " +
        file.getError().message());
  llvm::Expected<Cluster> cluster = parse((*file)->getBuffer());
  if (!cluster)
    return llvm::createFileError(name, cluster.takeError());
  return cluster;
}

void Cluster::record(ModuleOp module) const {
  module.getContext()->loadDialect<SpmdDialect>();
  if (ClusterAttr attr = description.getAttr(module.getContext()))
    module->setAttr(kClusterAttr, attr);
  else
    module->removeAttr(kClusterAttr);
}

FailureOr<Cluster> Cluster::of(ModuleOp module) {
  Cluster cluster;
  Attribute attr = module->getAttr(kClusterAttr);
  if (!attr) {
    // The latency, worth one byte, only breaks ties.
    cluster.description.links.push_back(
        {kMaxDevices, /*bandwidth=*/1e9, /*latency=*/1e-9});
  } else if (llvm::Error error =
                 ClusterDescription::get(attr).moveInto(cluster.description)) {
    return emitError(module.getLoc())
           << kClusterAttr << ": " << toString(std::move(error));
  }
  return cluster;
}

llvm::Expected<int64_t> spmd::parseBytes(StringRef text) {
  StringRef digits = text.trim().rtrim("kmgtibKMGTIB"), unit = text.trim();
  unit = unit.drop_front(digits.size());
  unit.consume_back_insensitive("b");
  double base = unit.consume_back_insensitive("i") ? 1024 : 1000, value;
  size_t power = unit.empty() ? 0 : StringRef(" kmgt").find(unit.lower());
  if (unit.size() > 1 || power == StringRef::npos ||
      digits.trim().getAsDouble(value) || !(value > 0) ||
      (value *= std::pow(base, power)) > 4e18)
    return llvm::createStringError("'" + text +
                                   "' is not a size; write one "
                                   "like 1000000, 512MB or 40GiB");
  return int64_t(value);
}
