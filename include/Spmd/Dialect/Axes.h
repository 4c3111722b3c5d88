//===- Axes.h - Mesh axes as values -----------------------------*- C++ -*-===//
//
// Attributes name axes; these values have the names resolved. An axis is then
// a digit of the device number. On <x = 2, y = 4>, x has stride 4 and size 2,
// y has stride 1 and size 4, and y:(1)2 has stride 2 and size 2.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_DIALECT_AXES_H
#define SPMD_DIALECT_AXES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <compare>
#include <optional>

namespace mlir::spmd {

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

llvm::hash_code hash_value(const Axis &axis);
llvm::hash_code hash_value(const Axes &axes);

} // namespace mlir::spmd

#endif // SPMD_DIALECT_AXES_H
