//===- Sharding.h - Meshes and shardings as values --------------*- C++ -*-===//
//
// Attributes name axes; these values have the names resolved. An axis is then
// a digit of the device number. On <x = 2, y = 4>, x has stride 4 and size 2,
// y has stride 1 and size 4, and y:(1)2 has stride 2 and size 2.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_DIALECT_SHARDING_H
#define SPMD_DIALECT_SHARDING_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

using Shape = SmallVector<int64_t>;

/// A mesh axis or a part of one, of a size above 1.
struct Axis {
  /// Which axis of the mesh this lies in.
  int32_t meshAxis;
  int32_t stride;
  int32_t size;

  int64_t getCoordinate(int64_t device) const { return device / stride % size; }
  /// The major part, of the given size, and the rest.
  std::pair<Axis, Axis> split(int32_t majorSize) const;
  /// Whether the two are not independent digits of the device number.
  bool overlaps(Axis other) const;
  auto operator<=>(const Axis &) const = default;
};

/// Axes, major to minor. Adjacent parts of one mesh axis are kept merged, so
/// lists that mean the same compare equal.
class Axes {
public:
  Axes() = default;
  Axes(Axis axis) : axes{axis} {}

  void append(Axis axis);
  void append(const Axes &other);
  const Axis *begin() const { return axes.begin(); }
  const Axis *end() const { return axes.end(); }
  bool empty() const { return axes.empty(); }

  /// How many devices differ along these axes alone.
  int64_t getSize() const;
  int64_t getCoordinate(int64_t device) const;
  /// `device`, moved along these axes to `coordinate`.
  int64_t withCoordinate(int64_t device, int64_t coordinate) const;
  /// The devices that differ from `device` along these axes alone.
  SmallVector<int64_t> getGroup(int64_t device = 0) const;
  /// The length of a block of a dimension that these axes split.
  int64_t getBlockSize(int64_t dimSize) const;

  bool overlaps(Axis axis) const;
  bool overlaps(const Axes &other) const;
  /// What follows `prefix`, if this begins with it.
  std::optional<Axes> dropPrefix(const Axes &prefix) const;
  /// The longest prefix that does not overlap `taken`.
  Axes takeUntil(const Axes &taken) const;
  /// The axes, or their parts, that `other` does not cover.
  Axes without(const Axes &other) const;
  /// In the order of the mesh, for when the axes are a set.
  Axes sorted() const;

  bool operator==(const Axes &other) const { return axes == other.axes; }

private:
  SmallVector<Axis, 2> axes;
};

/// Which part of a tensor each device holds.
struct Sharding {
  SmallVector<Axes, 4> dims;
  /// Sorted. If it is empty, `combiner` is `Sum`.
  Axes partial;
  Combiner combiner = Combiner::Sum;

  static Sharding replicated(int64_t rank) {
    return {SmallVector<Axes, 4>(rank)};
  }

  /// The axes that split some dimension.
  Axes getSplitAxes() const;
  /// Those, and the partial ones.
  Axes getUsedAxes() const;
  /// With the same blocks, but partial over `axes` alone.
  Sharding withPartial(const Axes &axes, Combiner combiner) const;
  Sharding finished() const { return {dims}; }
  /// The shape of one block, padding included.
  Shape getLocalShape(ArrayRef<int64_t> shape) const;
  RankedTensorType getLocalType(Type type) const;

  bool operator==(const Sharding &) const = default;
};

llvm::hash_code hash_value(const Axis &axis);
llvm::hash_code hash_value(const Axes &axes);
llvm::hash_code hash_value(const Sharding &sharding);

/// Lets a standard container hold anything that LLVM can hash.
struct Hasher {
  template <typename T>
  size_t operator()(const T &value) const {
    using llvm::hash_value;
    return hash_value(value);
  }
};

/// A mesh, which translates between attributes and values.
class Mesh {
public:
  explicit Mesh(MeshOp op);
  /// The mesh of a prepared module, which has just one.
  static Mesh of(Operation *op);

  FlatSymbolRefAttr getSymbol() const { return symbol; }
  MeshAttr getAttr() const { return attr; }
  int64_t getNumDevices() const { return getAxes().getSize(); }
  /// All axes but those of size 1.
  const Axes &getAxes() const { return axes; }

  /// Checks that all of `attrs` exist, and that none overlaps another. `places`
  /// says where each stands, as "dimension 0".
  LogicalResult verify(ArrayRef<AxisAttr> attrs, ArrayRef<std::string> places,
                       EmitErrorFn emitError) const;
  Axes resolve(ArrayRef<AxisAttr> attrs) const;
  Axes resolve(AxesAttr attr) const { return resolve(attr.getAxes()); }
  SmallVector<Axes, 4> resolve(ArrayAttr dims) const;
  Sharding resolve(ShardingAttr attr, int64_t rank) const;

  AxesAttr getAttr(const Axes &axes, bool open = false) const;
  ArrayAttr getAttr(ArrayRef<Axes> dims) const;
  ShardingAttr getAttr(const Sharding &sharding) const;
  /// For messages: "{x, y}".
  std::string str(const Axes &axes) const;
  /// For messages: "[{x}, {}]".
  std::string str(const Sharding &sharding) const;
  /// For sentences: "x+y".
  std::string spell(const Axes &axes) const;
  /// For sentences: "[x+y, -]", and nothing of partial axes.
  std::string spell(const Sharding &sharding) const;

private:
  FlatSymbolRefAttr symbol;
  MeshAttr attr;
  Axes axes;
  SmallVector<int64_t> strides;
};

/// The bytes that one element takes in memory; a boolean takes one.
int64_t getByteWidth(Type elementType);
int64_t getNumBytes(Type tensorType);
ArrayRef<int64_t> getShape(Value tensor);
inline int64_t getRank(Value tensor) { return getShape(tensor).size(); }
inline bool isTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

} // namespace mlir::spmd

#endif // SPMD_DIALECT_SHARDING_H
