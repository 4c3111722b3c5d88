//===- Axes.h - Mesh axes, as the runtime sees them -------------*- C++ -*-===//

#ifndef SPMD_AXES_H
#define SPMD_AXES_H

#include <cstddef>
#include <cstdint>
#include <vector>

namespace spmd_runtime {

using Ints = std::vector<int64_t>;

inline int64_t getProduct(const Ints &sizes) {
  int64_t product = 1;
  for (int64_t size : sizes)
    product *= size;
  return product;
}

/// Digits of the device number, major to minor.
struct Axes {
  Ints strides, sizes;

  int64_t getSize() const { return getProduct(sizes); }
  /// The length of a block of a dimension that these axes split.
  int64_t getBlockSize(int64_t dimSize) const {
    return (dimSize + getSize() - 1) / getSize();
  }
  int64_t getCoordinate(int64_t device) const {
    int64_t coordinate = 0;
    for (size_t i = 0; i < sizes.size(); ++i)
      coordinate = coordinate * sizes[i] + device / strides[i] % sizes[i];
    return coordinate;
  }
  /// The member of `device`'s group that has `coordinate`.
  int64_t getMember(int64_t device, int64_t coordinate) const {
    for (size_t i = sizes.size(); i-- > 0; coordinate /= sizes[i])
      device +=
          (coordinate % sizes[i] - device / strides[i] % sizes[i]) * strides[i];
    return device;
  }
  void visit(auto &fields) { fields(strides, sizes); }
};

} // namespace spmd_runtime

#endif // SPMD_AXES_H
