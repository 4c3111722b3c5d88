//===- Sharding.cpp - Meshes and shardings as values ----------------------===//

#include "Spmd/Dialect/Sharding.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::spmd;

std::pair<Axis, Axis> Axis::split(int32_t majorSize) const {
  int32_t minorSize = size / majorSize;
  return {{meshAxis, stride * minorSize, majorSize},
          {meshAxis, stride, minorSize}};
}

bool Axis::overlaps(Axis other) const {
  return meshAxis == other.meshAxis && other.stride % (stride * size) != 0 &&
         stride % (other.stride * other.size) != 0;
}

void Axes::append(Axis axis) {
  if (axis.size == 1)
    return;
  if (!axes.empty() && axes.back().meshAxis == axis.meshAxis &&
      axes.back().stride == axis.stride * axis.size)
    axes.back() = {axis.meshAxis, axis.stride, axes.back().size * axis.size};
  else
    axes.push_back(axis);
}

void Axes::append(const Axes &other) {
  for (Axis axis : other)
    append(axis);
}

int64_t Axes::getSize() const {
  int64_t size = 1;
  for (Axis axis : axes)
    size *= axis.size;
  return size;
}

int64_t Axes::getCoordinate(int64_t device) const {
  int64_t coordinate = 0;
  for (Axis axis : axes)
    coordinate = coordinate * axis.size + axis.getCoordinate(device);
  return coordinate;
}

int64_t Axes::withCoordinate(int64_t device, int64_t coordinate) const {
  for (Axis axis : llvm::reverse(axes)) {
    device +=
        (coordinate % axis.size - axis.getCoordinate(device)) * axis.stride;
    coordinate /= axis.size;
  }
  return device;
}

SmallVector<int64_t> Axes::getGroup(int64_t device) const {
  return llvm::map_to_vector(llvm::seq(getSize()), [&](int64_t coordinate) {
    return withCoordinate(device, coordinate);
  });
}

int64_t Axes::getBlockSize(int64_t dimSize) const {
  return llvm::divideCeilSigned(dimSize, getSize());
}

bool Axes::overlaps(Axis axis) const {
  return llvm::any_of(axes, [&](Axis own) { return own.overlaps(axis); });
}

bool Axes::overlaps(const Axes &other) const {
  return llvm::any_of(other, [&](Axis axis) { return overlaps(axis); });
}

std::optional<Axes> Axes::dropPrefix(const Axes &prefix) const {
  size_t length = prefix.axes.size();
  if (length == 0)
    return *this;
  if (length > axes.size() ||
      !std::equal(prefix.begin(), prefix.end() - 1, begin()))
    return std::nullopt;
  Axis last = prefix.axes.back(), own = axes[length - 1];
  if (own.size % last.size != 0 || own.split(last.size).first != last)
    return std::nullopt;
  Axes rest;
  rest.append(own.split(last.size).second);
  for (Axis axis : llvm::drop_begin(axes, length))
    rest.append(axis);
  return rest;
}

Axes Axes::takeUntil(const Axes &taken) const {
  Axes prefix;
  for (Axis axis : axes) {
    if (taken.overlaps(axis))
      break;
    prefix.append(axis);
  }
  return prefix;
}

Axes Axes::without(const Axes &other) const {
  Axes rest;
  for (Axis axis : axes) {
    for (Axis cut : other.sorted()) {
      if (axis.size == 1 || !axis.overlaps(cut))
        continue;
      int32_t top = axis.stride * axis.size, cutTop = cut.stride * cut.size;
      // A cut leaves a part only where it falls between two digits of `axis`.
      auto isBetweenDigits = [&](int32_t stride) {
        return stride % axis.stride == 0 && top % stride == 0;
      };
      if (isBetweenDigits(cutTop))
        rest.append({axis.meshAxis, cutTop, top / cutTop});
      axis.size = isBetweenDigits(cut.stride) ? cut.stride / axis.stride : 1;
    }
    rest.append(axis);
  }
  return rest;
}

Axes Axes::sorted() const {
  SmallVector<Axis, 4> order(begin(), end());
  llvm::sort(order, [](Axis a, Axis b) { return a.stride > b.stride; });
  Axes result;
  for (Axis axis : order)
    result.append(axis);
  return result;
}

Axes Sharding::getSplitAxes() const {
  Axes used;
  for (const Axes &axes : dims)
    used.append(axes);
  return used;
}

Axes Sharding::getUsedAxes() const {
  Axes used = getSplitAxes();
  used.append(partial);
  return used;
}

Sharding Sharding::withPartial(const Axes &axes, Combiner kind) const {
  return {dims, axes.sorted(), axes.empty() ? Combiner::Sum : kind};
}

Shape Sharding::getLocalShape(ArrayRef<int64_t> shape) const {
  Shape local;
  for (auto [axes, size] : llvm::zip_equal(dims, shape))
    local.push_back(axes.getBlockSize(size));
  return local;
}

int64_t Sharding::getLocalBytes(RankedTensorType type) const {
  int64_t bytes = getByteWidth(type.getElementType());
  for (auto [axes, size] : llvm::zip(dims, type.getShape()))
    bytes *= axes.getBlockSize(size);
  return bytes;
}

RankedTensorType Sharding::getLocalType(Type type) const {
  auto tensor = cast<RankedTensorType>(type);
  return tensor.clone(getLocalShape(tensor.getShape()));
}

llvm::hash_code spmd::hash_value(const Axis &axis) {
  return llvm::hash_value(int64_t(axis.stride) << 32 | axis.size);
}

llvm::hash_code spmd::hash_value(const Axes &axes) {
  uint64_t hash = 0;
  for (Axis axis : axes)
    hash = (hash * 65599 + axis.stride) * 65599 + axis.size;
  return hash;
}

llvm::hash_code spmd::hash_value(const Sharding &sharding) {
  uint64_t hash = hash_value(sharding.partial);
  for (const Axes &axes : sharding.dims)
    hash = hash * 1000003 + hash_value(axes);
  return llvm::hash_value(hash);
}

Mesh::Mesh(MeshOp op)
    : Mesh(FlatSymbolRefAttr::get(op.getSymNameAttr()), op.getAxes()) {}

Mesh::Mesh(FlatSymbolRefAttr symbol, MeshAttr attr)
    : symbol(symbol), attr(attr) {
  int64_t stride = llvm::product_of(attr.getSizes());
  for (auto [index, size] : llvm::enumerate(attr.getSizes())) {
    stride /= size;
    strides.push_back(stride);
    axes.append({int32_t(index), int32_t(stride), int32_t(size)});
  }
}

Axes Mesh::find(StringRef name) const {
  for (Axis axis : axes)
    if (attr.getNames()[axis.meshAxis] == name)
      return axis;
  return {};
}

Mesh Mesh::of(Operation *op) {
  auto module = dyn_cast<ModuleOp>(op);
  if (!module)
    module = op->getParentOfType<ModuleOp>();
  return Mesh(*module.getOps<MeshOp>().begin());
}

LogicalResult Mesh::verify(ArrayRef<AxisAttr> attrs,
                           ArrayRef<std::string> places,
                           EmitErrorFn emitError) const {
  for (auto [i, axis] : llvm::enumerate(attrs)) {
    const auto *found = llvm::find(attr.getNames(), axis.getName());
    if (found == attr.getNames().end())
      return emitError() << "axis " << axis.getName() << " in " << places[i]
                         << " is not in mesh " << symbol << ", whose axes are ["
                         << attr.getNames() << "]";
    int64_t whole = attr.getSizes()[found - attr.getNames().begin()];
    int64_t preSize = axis.getPreSize(), size = axis.getSize();
    if (size != 0 && (whole % preSize != 0 || whole / preSize % size != 0))
      return emitError() << "part (" << preSize << ")" << size << " of axis "
                         << axis.getName() << " in " << places[i]
                         << " does not fit; expected " << preSize << " * "
                         << size << " to divide the axis size " << whole;
    for (size_t j : llvm::seq(i)) {
      if (attrs[j] != axis && !resolve(attrs[j]).overlaps(resolve(axis)))
        continue;
      if (places[j] == places[i])
        return emitError() << "axis " << axis.getName() << " appears twice in "
                           << places[i] << "; an axis may be used only once";
      return emitError() << "axis " << axis.getName() << " is in both "
                         << places[j] << " and " << places[i]
                         << "; an axis may be used only once";
    }
  }
  return success();
}

Axes Mesh::resolve(ArrayRef<AxisAttr> attrs) const {
  Axes result;
  for (AxisAttr axis : attrs) {
    int32_t index =
        llvm::find(attr.getNames(), axis.getName()) - attr.getNames().begin();
    int64_t whole = attr.getSizes()[index];
    int64_t size = axis.getSize() ? axis.getSize() : whole;
    int64_t stride = strides[index] * (whole / axis.getPreSize() / size);
    result.append({index, int32_t(stride), int32_t(size)});
  }
  return result;
}

SmallVector<Axes, 4> Mesh::resolve(ArrayAttr dims) const {
  return llvm::map_to_vector<4>(dims.getAsRange<AxesAttr>(),
                                [&](AxesAttr dim) { return resolve(dim); });
}

Sharding Mesh::resolve(ShardingAttr sharding, int64_t rank) const {
  Sharding result;
  for (AxesAttr dim : sharding.getDims(rank))
    result.dims.push_back(resolve(dim));
  return result.withPartial(resolve(sharding.getPartial()),
                            sharding.getCombiner());
}

AxesAttr Mesh::getAttr(const Axes &list, bool open) const {
  SmallVector<AxisAttr> attrs;
  for (Axis axis : list) {
    int64_t whole = attr.getSizes()[axis.meshAxis];
    int64_t preSize = strides[axis.meshAxis] * whole / axis.stride / axis.size;
    attrs.push_back(AxisAttr::get(attr.getContext(),
                                  attr.getNames()[axis.meshAxis], preSize,
                                  axis.size == whole ? 0 : axis.size));
  }
  return AxesAttr::get(attr.getContext(), attrs, open);
}

ArrayAttr Mesh::getAttr(ArrayRef<Axes> dims) const {
  return ArrayAttr::get(
      attr.getContext(),
      llvm::map_to_vector(
          dims, [&](const Axes &dim) -> Attribute { return getAttr(dim); }));
}

ShardingAttr Mesh::getAttr(const Sharding &sharding) const {
  auto dims = llvm::map_to_vector(
      sharding.dims, [&](const Axes &dim) { return getAttr(dim); });
  return ShardingAttr::get(attr.getContext(), symbol, dims, /*anyRank=*/false,
                           getAttr(sharding.partial).getAxes(),
                           sharding.combiner, /*replicated=*/{});
}

Sharding Mesh::getEvenPart(const Sharding &sharding,
                           ArrayRef<int64_t> shape) const {
  Sharding even = Sharding::replicated(shape.size());
  for (auto [kept, all, size] : llvm::zip(even.dims, sharding.dims, shape))
    for (Axis axis : all) {
      if (!llvm::is_contained(axes, axis) ||
          size % (kept.getSize() * axis.size) != 0)
        break;
      kept.append(axis);
    }
  return even;
}

std::string Mesh::str(const Axes &list) const {
  std::string text;
  llvm::raw_string_ostream os(text);
  getAttr(list).printStripped(os);
  // MLIR strips a mnemonic only where `<` follows it.
  return text.substr(text.find('{'));
}

std::string Mesh::str(const Sharding &sharding) const {
  auto dims =
      llvm::map_range(sharding.dims, [&](const Axes &dim) { return str(dim); });
  std::string text = "[" + llvm::join(dims, ", ") + "]";
  if (!sharding.partial.empty())
    text += " partial " + stringifyCombiner(sharding.combiner).str() + " " +
            str(sharding.partial);
  return text;
}

std::string Mesh::spell(const Axes &list) const {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::ListSeparator plus("+");
  for (AxisAttr axis : getAttr(list).getAxes()) {
    os << plus << axis.getName().getValue();
    if (axis.getSize() != 0)
      os << ":(" << axis.getPreSize() << ")" << axis.getSize();
  }
  return list.empty() ? "-" : text;
}

std::string Mesh::spell(const Sharding &sharding) const {
  auto dims = llvm::map_range(sharding.dims,
                              [&](const Axes &dim) { return spell(dim); });
  return "[" + llvm::join(dims, ", ") + "]";
}

int64_t spmd::getByteWidth(Type elementType) {
  return elementType.isIndex()
             ? 8
             : llvm::divideCeil(elementType.getIntOrFloatBitWidth(), 8);
}

int64_t spmd::getNumBytes(Type tensorType) {
  auto type = cast<RankedTensorType>(tensorType);
  return type.getNumElements() * getByteWidth(type.getElementType());
}

ArrayRef<int64_t> spmd::getShape(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
}
