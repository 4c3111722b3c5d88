//===- ClusterFile.cpp - Read and record clusters -------------------------===//

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Support/Text.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::spmd;
namespace json = llvm::json;

/// The name and the text of each file in python/shardopt/clusters.
static constexpr std::pair<StringLiteral, StringLiteral> kPresets[] = {
#include "Presets.inc"
};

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
  for (auto [preset, text] : kPresets)
    if (name.equals_insensitive(preset))
      return parse(text);
  auto file = llvm::MemoryBuffer::getFile(name);
  if (!file)
    return llvm::createStringError(
        "cluster '" + name + "' is not one of " +
        llvm::join(llvm::make_first_range(kPresets), ", ") +
        ", and as a file: " + file.getError().message());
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
