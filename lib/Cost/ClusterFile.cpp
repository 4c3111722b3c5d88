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
  "device": {"flops": {"f64": 6.7e13, "f32": 6.7e13, "bf16": 8e14},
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
  "device": {"flops": {"f64": 1.95e13, "f32": 1.95e13, "bf16": 2.6e14},
             "memory_bandwidth": 1.8e12, "memory": 8e10},
  "links": [{"devices": 8, "bandwidth": 2.4e11, "latency": 2e-5},
            {"bandwidth": 2.5e10, "latency": 5e-5}]})";

static constexpr StringLiteral kHost = R"({
  "device": {"flops": {"f64": 4e10, "f32": 8e10},
             "memory_bandwidth": 1.5e10, "memory": 1.6e10, "overlaps": false},
  "links": [{"bandwidth": 5e9, "latency": 5e-6}]})";

static constexpr int64_t kClusterVersion = 1;

namespace mlir::spmd {
/// Reads the JSON of a cluster, and keeps the first thing wrong with it.
class ClusterReader {
public:
  llvm::Expected<Cluster> read(const json::Value &root);

private:
  void fail(const Twine &message) {
    if (error.empty())
      error = message.str();
  }
  /// The object `value`, which may hold only `keys`.
  const json::Object &getObject(const json::Value *value, const Twine &path,
                                ArrayRef<StringRef> keys);
  const json::Array &getArray(const json::Value *value, const Twine &path);
  double getNumber(const json::Value *value, const Twine &path,
                   bool mayBeZero = false);
  int64_t getCount(const json::Value *value, const Twine &path);
  void readDevice(const json::Value *value);
  void readLink(const json::Value &value, const std::string &path, bool isLast);

  Cluster cluster;
  std::string error;
  const json::Object noObject;
  const json::Array noArray;
};
} // namespace mlir::spmd

const json::Object &ClusterReader::getObject(const json::Value *value,
                                             const Twine &path,
                                             ArrayRef<StringRef> keys) {
  const json::Object *object = value ? value->getAsObject() : nullptr;
  if (!object) {
    fail("expected " + path + " to be an object");
    return noObject;
  }
  // A misspelt optional key would otherwise be ignored in silence.
  for (const auto &[key, field] : *object)
    for (StringRef known : keys)
      if (!llvm::is_contained(keys, StringRef(key)) && !object->get(known) &&
          known.size() > 4 && known.edit_distance_insensitive(key) <= 2)
        fail(path + " has the key '" + key.str() + "'; did you mean '" + known +
             "'?");
  return *object;
}

const json::Array &ClusterReader::getArray(const json::Value *value,
                                           const Twine &path) {
  const json::Array *array = value ? value->getAsArray() : nullptr;
  if (array && !array->empty())
    return *array;
  fail("expected " + path + " to be a list with something in it");
  return noArray;
}

double ClusterReader::getNumber(const json::Value *value, const Twine &path,
                                bool mayBeZero) {
  std::optional<double> number = value ? value->getAsNumber() : std::nullopt;
  if (number && std::isfinite(*number) &&
      (*number > 0 || (mayBeZero && *number == 0)))
    return *number;
  fail("expected " + path + " to be a number " +
       (mayBeZero ? "that is not negative" : "above zero"));
  return 1;
}

int64_t ClusterReader::getCount(const json::Value *value, const Twine &path) {
  double number = getNumber(value, path);
  if (number != std::floor(number))
    fail("expected " + path + " to be a whole number");
  return std::clamp(number, 1.0, 4e18);
}

void ClusterReader::readDevice(const json::Value *value) {
  const json::Object &device =
      getObject(value, "device",
                {"flops", "memory_bandwidth", "memory", "speeds", "overlaps"});
  const json::Object &rates =
      getObject(device.get("flops"), "device.flops", {});
  for (StringRef type : {"f32", "f64", "f16", "bf16"})
    if (type == "f32" || rates.get(type))
      cluster.flops[type] = getNumber(rates.get(type), "device.flops." + type);
  cluster.memoryBandwidth =
      getNumber(device.get("memory_bandwidth"), "device.memory_bandwidth");
  cluster.memory = getCount(device.get("memory"), "device.memory");
  if (device.get("overlaps") && !device.getBoolean("overlaps"))
    fail("expected device.overlaps to be true or false");
  cluster.overlaps = device.getBoolean("overlaps").value_or(true);
  if (const json::Value *speeds = device.get("speeds"))
    for (const json::Value &speed : getArray(speeds, "device.speeds"))
      cluster.speeds.push_back(getNumber(&speed, "each of device.speeds"));
  if (!cluster.speeds.empty())
    cluster.slowestSpeed = *llvm::min_element(cluster.speeds);
}

void ClusterReader::readLink(const json::Value &value, const std::string &path,
                             bool isLast) {
  const json::Object &object =
      getObject(&value, path, {"devices", "bandwidth", "latency", "measured"});
  Cluster::Link link{
      isLast ? kMaxDevices : getCount(object.get("devices"), path + ".devices"),
      getNumber(object.get("bandwidth"), path + ".bandwidth"),
      getNumber(object.get("latency"), path + ".latency", /*mayBeZero=*/true)};
  if (!isLast && !cluster.links.empty() &&
      link.devices <= cluster.links.back().devices)
    fail("expected " + path + " to join more devices than the link before it");
  if (const json::Value *measured = object.get("measured")) {
    std::string at = path + ".measured";
    for (const json::Value &entry : getArray(measured, at)) {
      const json::Object &fit =
          getObject(&entry, at, {"kind", "devices", "latency", "rate"});
      int kind = 0, last = int(CollectiveKind::Permute);
      while (kind <= last &&
             fit.getString("kind") != getName(CollectiveKind(kind)))
        ++kind;
      if (kind > last)
        fail("expected each kind in " + at + " to be one like 'all_reduce'");
      link.measured.push_back(
          {CollectiveKind(std::min(kind, last)),
           getCount(fit.get("devices"), at + ".devices"),
           getNumber(fit.get("latency"), at + ".latency", /*mayBeZero=*/true),
           getNumber(fit.get("rate"), at + ".rate")});
    }
  }
  cluster.links.push_back(link);
}

llvm::Expected<Cluster> ClusterReader::read(const json::Value &root) {
  const json::Object &top =
      getObject(&root, "the cluster", {"version", "device", "links"});
  if (top.get("version") && top.getInteger("version") != kClusterVersion)
    fail("expected version " + Twine(kClusterVersion) +
         ", the newest that this release reads");
  readDevice(top.get("device"));
  const json::Array &links = getArray(top.get("links"), "links");
  for (auto [i, link] : llvm::enumerate(links))
    readLink(link, llvm::formatv("links[{0}]", i), i + 1 == links.size());
  if (!error.empty())
    return llvm::createStringError(error);
  cluster.source = root;
  return cluster;
}

llvm::Expected<Cluster> Cluster::fromJson(const json::Value &root) {
  return ClusterReader().read(root);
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

static Attribute toAttribute(const json::Value &value, Builder &b) {
  if (const json::Object *object = value.getAsObject()) {
    NamedAttrList fields;
    for (const auto &[key, field] : *object)
      if (!StringRef(key).empty())
        fields.append(key, toAttribute(field, b));
    return fields.getDictionary(b.getContext());
  }
  if (const json::Array *array = value.getAsArray())
    return b.getArrayAttr(llvm::map_to_vector(
        *array, [&](const json::Value &item) { return toAttribute(item, b); }));
  if (std::optional<bool> flag = value.getAsBoolean())
    return b.getBoolAttr(*flag);
  if (std::optional<int64_t> integer = value.getAsInteger())
    return b.getI64IntegerAttr(*integer);
  if (std::optional<double> number = value.getAsNumber())
    return b.getF64FloatAttr(*number);
  return b.getStringAttr(value.getAsString().value_or(""));
}

static json::Value toJson(Attribute attr) {
  if (auto dictionary = dyn_cast<DictionaryAttr>(attr)) {
    json::Object object;
    for (NamedAttribute field : dictionary)
      object[json::fixUTF8(field.getName())] = toJson(field.getValue());
    return object;
  }
  if (auto array = dyn_cast<ArrayAttr>(attr))
    return json::Array(llvm::map_range(array, toJson));
  if (auto flag = dyn_cast<BoolAttr>(attr))
    return flag.getValue();
  if (auto integer = dyn_cast<IntegerAttr>(attr))
    return integer.getValue().trySExtValue();
  if (auto number = dyn_cast<FloatAttr>(attr))
    return number.getValueAsDouble();
  if (auto text = dyn_cast<StringAttr>(attr))
    return json::fixUTF8(text);
  return nullptr;
}

void Cluster::record(ModuleOp module) const {
  Builder b(module.getContext());
  module->setAttr(kClusterAttr, toAttribute(source, b));
}

FailureOr<Cluster> Cluster::of(ModuleOp module) {
  Attribute attr = module->getAttr(kClusterAttr);
  if (!attr) {
    // The latency, worth one byte, only breaks ties.
    Cluster bytes;
    bytes.links.push_back({kMaxDevices, /*bandwidth=*/1e9, /*latency=*/1e-9});
    return bytes;
  }
  llvm::Expected<Cluster> cluster = fromJson(toJson(attr));
  if (!cluster)
    return emitError(module.getLoc())
           << kClusterAttr << ": " << toString(cluster.takeError());
  return *cluster;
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
