//===- StoredTensor.cpp - A tensor as a file lays it out ------------------===//

#include "StoredTensor.h"

#include "Messages.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace mlir::spmd {

constexpr size_t maxRank = 64;

Error checkDataSize(const TensorSpec &spec, uint64_t available) {
  if (spec.shape.size() > maxRank)
    return makeError("the tensor has {0} dimensions; the limit is {1}",
                     spec.shape.size(), maxRank);
  int64_t bound = getByteWidth(spec.dtype);
  for (int64_t extent : spec.shape)
    if (extent < 0 || MulOverflow(bound, std::max<int64_t>(extent, 1), bound))
      return makeError("{0} is not a possible shape", spec.str());

  uint64_t needed = spec.getNumBytes();
  if (needed == available)
    return Error::success();
  return makeError("the data is {0}: {1} takes {2} bytes, but there are {3}",
                   available < needed ? "truncated" : "too long", spec.str(),
                   needed, available);
}

namespace {
/// Visits a column-major tensor's elements in row-major order.
class ColumnMajorWalk {
public:
  ColumnMajorWalk(ArrayRef<int64_t> shape, int64_t first) {
    int64_t stride = 1;
    for (int64_t extent : shape) {
      dimensions.push_back({extent, stride});
      stride *= extent;
    }
    for (Dimension &dimension : reverse(dimensions)) {
      dimension.index = first % dimension.extent;
      position += dimension.index * dimension.stride;
      first /= dimension.extent;
    }
  }

  int64_t next() {
    int64_t current = position;
    for (Dimension &dimension : reverse(dimensions)) {
      position += dimension.stride;
      if (++dimension.index < dimension.extent)
        break;
      position -= dimension.stride * dimension.extent;
      dimension.index = 0;
    }
    return current;
  }

private:
  struct Dimension {
    int64_t extent, stride, index = 0;
  };
  SmallVector<Dimension> dimensions;
  int64_t position = 0;
};
} // namespace

void StoredTensor::copy(const char *data, int64_t first, int64_t count,
                        char *target) const {
  int64_t width = getByteWidth(spec.dtype);
  if (count == 0 || (!isBigEndian && !isColumnMajor)) {
    std::copy_n(data + first * width, count * width, target);
    return;
  }
  ColumnMajorWalk walk(spec.shape, first);
  for (int64_t i = 0; i < count; ++i) {
    const char *from = data + (isColumnMajor ? walk.next() : first + i) * width;
    if (isBigEndian)
      std::reverse_copy(from, from + width, target + i * width);
    else
      std::copy_n(from, width, target + i * width);
  }
}

} // namespace mlir::spmd
