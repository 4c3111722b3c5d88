//===- Sharding.h - Meshes and shardings as values --------------*- C++ -*-===//

#ifndef SPMD_DIALECT_SHARDING_H
#define SPMD_DIALECT_SHARDING_H

#include "Spmd/Dialect/Spmd.h"

namespace mlir::spmd {

using Shape = SmallVector<int64_t>;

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
  int64_t getLocalBytes(RankedTensorType type) const;

  bool operator==(const Sharding &) const = default;
};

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
  /// What the mesh called `symbol` would be, had it the axes `attr`.
  Mesh(FlatSymbolRefAttr symbol, MeshAttr attr);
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
  /// The whole axis called `name`. It is empty if there is none, or if its size
  /// is 1.
  Axes find(StringRef name) const;
  Axes resolve(ArrayRef<AxisAttr> attrs) const;
  Axes resolve(AxesAttr attr) const { return resolve(attr.getAxes()); }
  SmallVector<Axes, 4> resolve(ArrayAttr dims) const;
  Sharding resolve(ShardingAttr attr, int64_t rank) const;

  AxesAttr getAttr(const Axes &axes, bool open = false) const;
  ArrayAttr getAttr(ArrayRef<Axes> dims) const;
  ShardingAttr getAttr(const Sharding &sharding) const;
  /// The finest sharding within `sharding` that JAX and Shardy take at the
  /// boundary of a program: one of whole axes that divide `shape`.
  Sharding getEvenPart(const Sharding &sharding, ArrayRef<int64_t> shape) const;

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
inline int64_t getNumElements(Value tensor) {
  return llvm::product_of(getShape(tensor));
}
inline bool isTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

} // namespace mlir::spmd

#endif // SPMD_DIALECT_SHARDING_H
