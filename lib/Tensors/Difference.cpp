//===- Difference.cpp - How far one tensor is from another ----------------===//

#include "Spmd/Tensors/Difference.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace mlir::spmd {

Difference::Difference(const HostTensor &have, const HostTensor &want) {
  double largest = 0;
  bool holdsFloats = isFloat(want.getSpec().dtype);
  for (int64_t i : llvm::seq(want.getSpec().getNumElements())) {
    double x = have.getAsDouble(i), y = want.getAsDouble(i);
    if (!holdsFloats || !std::isfinite(x) || !std::isfinite(y)) {
      bool isSame = holdsFloats ? x == y || (std::isnan(x) && std::isnan(y))
                                : have.getAsInteger(i) == want.getAsInteger(i);
      if (!isSame && !std::exchange(isDefinite, true))
        worst = i;
      continue;
    }
    error += (x - y) * (x - y);
    size += y * y;
    if (!isDefinite && std::abs(x - y) > largest)
      std::tie(largest, worst) = std::pair(std::abs(x - y), i);
  }
  error = std::sqrt(error);
  size = std::sqrt(size);
}

std::string describeDifference(const HostTensor &have, const HostTensor &want) {
  int64_t worst = Difference(have, want).worst, rest = worst;
  llvm::SmallVector<int64_t> position = want.getSpec().shape;
  for (int64_t &index : llvm::reverse(position))
    index = std::exchange(rest, rest / index) % index;
  return llvm::formatv("element [{0}] is {1}, but should be {2}",
                       llvm::iterator_range(position),
                       llvm::format("%.9g", have.getAsDouble(worst)),
                       llvm::format("%.9g", want.getAsDouble(worst)));
}

double getTolerance(DType type) {
  return type == DType::F8E5M2     ? 1e-1
         : type == DType::F8E4M3FN ? 5e-2
         : type == DType::BF16     ? 3e-2
         : type == DType::F16      ? 4e-3
         : type == DType::F32      ? 1e-4
                                   : 1e-10;
}

} // namespace mlir::spmd
