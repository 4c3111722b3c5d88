//===- TransposedConvolution.h - Dilated inputs -----------------*- C++ -*-===//

#ifndef SPMD_LIB_IMPORT_TRANSPOSEDCONVOLUTION_H
#define SPMD_LIB_IMPORT_TRANSPOSEDCONVOLUTION_H

#include "Importer.h"

namespace mlir::spmd {

/// A convolution whose input is dilated, and which has no stride, no groups
/// and no dilated kernel. The gradient of a strided convolution is one.
struct TransposedConvolution {
  /// Whether skipping the zeros between its inputs is worth a longer program.
  bool gainsByPhases() const;
  Value buildByPhases(SourceOp &op) const;

  Value input, kernel;
  /// Each is the batch or the input feature, the other feature, and then space.
  ArrayRef<int64_t> inputDims, kernelDims, resultDims;
  /// For each dimension of space.
  ArrayRef<int64_t> dilations;
  /// The padding before each dimension of the dilated input.
  ArrayRef<int64_t> lows;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_TRANSPOSEDCONVOLUTION_H
