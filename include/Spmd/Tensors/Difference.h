//===- Difference.h - How far one tensor is from another --------*- C++ -*-===//

#ifndef SPMD_TENSORS_DIFFERENCE_H
#define SPMD_TENSORS_DIFFERENCE_H

#include "Spmd/Tensors/HostTensor.h"

namespace mlir::spmd {

struct Difference {
  /// The norm of the difference, and of what was expected, over finite
  /// elements.
  double error = 0, size = 0;
  /// The element that differs most.
  int64_t worst = 0;
  /// Whether an integer, a NaN or an infinity differs.
  bool isDefinite = false;

  Difference(const HostTensor &have, const HostTensor &want);
  double getRelative() const { return error == 0 ? 0 : error / size; }
  bool exceeds(double tolerance, double noise = 0) const {
    return isDefinite || error > tolerance * size + 3 * noise;
  }
};

/// As "element [1, 2] is 3, but should be 4".
std::string describeDifference(const HostTensor &have, const HostTensor &want);
/// The relative error allowed to a program that computes in `type`.
double getTolerance(DType type);

} // namespace mlir::spmd

#endif // SPMD_TENSORS_DIFFERENCE_H
