//===- ClusterDescription.cpp - Read and check a cluster ------------------===//

#include "Spmd/Dialect/ClusterDescription.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
namespace json = llvm::json;

static constexpr int64_t kClusterVersion = 1;

namespace {
/// Reads the JSON of a cluster, and keeps the first thing wrong with it.
class ClusterReader {
public:
  llvm::Expected<ClusterDescription> read(const json::Value &root);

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
  /// Sets `field` if `object` has `key`, to a number that is not negative.
  void readOptional(const json::Object &object, StringRef key,
                    const Twine &path, double &field);
  /// The same, for a number above 0 and at most 1.
  void readShare(const json::Object &object, StringRef key, const Twine &path,
                 double &field);
  int64_t getCount(const json::Value *value, const Twine &path);
  std::string getText(const json::Object &object, StringRef key,
                      const Twine &path);
  /// The rates of `object` by element type.
  llvm::StringMap<double> getRates(const json::Object &object,
                                   const Twine &path);
  void readDevice(const json::Value *value);
  void readLink(const json::Value &value, const std::string &path, bool isLast);

  ClusterDescription cluster;
  std::string error;
  const json::Object noObject;
  const json::Array noArray;
};
} // namespace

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

void ClusterReader::readOptional(const json::Object &object, StringRef key,
                                 const Twine &path, double &field) {
  if (const json::Value *value = object.get(key))
    field = getNumber(value, path + "." + key, /*mayBeZero=*/true);
}

void ClusterReader::readShare(const json::Object &object, StringRef key,
                              const Twine &path, double &field) {
  if (const json::Value *value = object.get(key);
      value && (field = getNumber(value, path + "." + key)) > 1)
    fail("expected " + path + "." + key + " to be a share, of at most 1");
}

int64_t ClusterReader::getCount(const json::Value *value, const Twine &path) {
  double number = getNumber(value, path);
  if (number != std::floor(number))
    fail("expected " + path + " to be a whole number");
  return std::clamp(number, 1.0, 4e18);
}

std::string ClusterReader::getText(const json::Object &object, StringRef key,
                                   const Twine &path) {
  if (object.get(key) && !object.getString(key))
    fail("expected " + path + "." + key + " to be a string");
  return object.getString(key).value_or("").str();
}

llvm::StringMap<double> ClusterReader::getRates(const json::Object &object,
                                                const Twine &path) {
  llvm::StringMap<double> rates;
  for (StringRef type : {"f32", "f64", "f16", "bf16", "f8", "i4"})
    if (const json::Value *rate = object.get(type))
      rates[type] = getNumber(rate, path + "." + type);
  return rates;
}

void ClusterReader::readDevice(const json::Value *value) {
  const json::Object &device =
      getObject(value, "device",
                {"name", "flops", "peak_flops", "attention", "memory_bandwidth",
                 "memory", "speeds", "overlaps", "launch_seconds",
                 "burst_seconds", "sustained_share", "overlap_slowdown"});
  const json::Object &rates =
      getObject(device.get("flops"), "device.flops", {});
  cluster.flops = getRates(rates, "device.flops");
  cluster.flops["f32"] = getNumber(rates.get("f32"), "device.flops.f32");
  cluster.name = getText(device, "name", "device");
  if (const json::Value *peak = device.get("peak_flops"))
    cluster.peakFlops =
        getRates(getObject(peak, "device.peak_flops", {}), "device.peak_flops");
  readOptional(device, "launch_seconds", "device", cluster.launchSeconds);
  readOptional(device, "burst_seconds", "device", cluster.burstSeconds);
  readShare(device, "sustained_share", "device", cluster.sustainedShare);
  readOptional(device, "overlap_slowdown", "device", cluster.overlapSlowdown);
  if (cluster.overlapSlowdown >= 1)
    fail("expected device.overlap_slowdown to be a share, of less than 1");
  cluster.attentionLaunchSeconds = cluster.launchSeconds;
  if (const json::Value *value = device.get("attention")) {
    const json::Object &attention =
        getObject(value, "device.attention", {"kernel", "launch_seconds"});
    readOptional(attention, "launch_seconds", "device.attention",
                 cluster.attentionLaunchSeconds);
    cluster.attentionFlops = getRates(attention, "device.attention");
    cluster.attentionKernel = getText(attention, "kernel", "device.attention");
  }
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
      getObject(&value, path,
                {"devices", "bandwidth", "latency", "measured", "hop_latency",
                 "bandwidth_share", "tree_share", "switch_rate"});
  ClusterDescription::Link link{
      isLast ? kMaxDevices : getCount(object.get("devices"), path + ".devices"),
      getNumber(object.get("bandwidth"), path + ".bandwidth"),
      getNumber(object.get("latency"), path + ".latency", /*mayBeZero=*/true)};
  readOptional(object, "hop_latency", path, link.hopLatency);
  readShare(object, "bandwidth_share", path, link.bandwidthShare);
  readShare(object, "tree_share", path, link.treeShare);
  readOptional(object, "switch_rate", path, link.switchRate);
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

llvm::Expected<ClusterDescription>
ClusterReader::read(const json::Value &root) {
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

static json::Value toJson(DictionaryAttr device, ArrayAttr links) {
  return json::Object{{"device", toJson(device)}, {"links", toJson(links)}};
}

llvm::Expected<ClusterDescription>
ClusterDescription::get(const json::Value &json) {
  return ClusterReader().read(json);
}

llvm::Expected<ClusterDescription> ClusterDescription::get(Attribute attr) {
  auto typed = dyn_cast<ClusterAttr>(attr);
  return get(typed ? toJson(typed.getDevice(), typed.getLinks())
                   : toJson(attr));
}

ClusterAttr ClusterDescription::getAttr(MLIRContext *context) const {
  Builder b(context);
  auto fields = dyn_cast<DictionaryAttr>(toAttribute(source, b));
  return fields
             ? ClusterAttr::get(context, fields.getAs<DictionaryAttr>("device"),
                                fields.getAs<ArrayAttr>("links"))
             : nullptr;
}

LogicalResult ClusterAttr::verify(EmitErrorFn emitError, DictionaryAttr device,
                                  ArrayAttr links) {
  if (llvm::Error error =
          ClusterDescription::get(toJson(device, links)).takeError())
    return emitError() << toString(std::move(error));
  return success();
}
