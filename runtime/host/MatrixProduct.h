//===- MatrixProduct.h - One matrix product on one core ---------*- C++ -*-===//

#ifndef SPMD_RUNTIME_HOST_MATRIXPRODUCT_H
#define SPMD_RUNTIME_HOST_MATRIXPRODUCT_H

#include "../Contraction.h"

namespace spmd_runtime {

class KeptPanels;

/// A block of the result of a contraction, at one point of its batch.
struct MatrixProduct {
  const Contraction &loops;
  const void *lhs, *rhs;
  void *result;
  Interval rows, columns;
  /// These may be null.
  const Epilogue *epilogue;
  KeptPanels *kept;
};

/// Packs both operands, a block at a time. It takes any product of floats.
void multiplyInPanels(const MatrixProduct &product);

/// Whether a product has so few rows that reading its right operand takes all
/// the time, and that operand is a plain matrix.
bool isSkinny(const Contraction &loops);
/// Reads that operand once, in the order of its memory, and packs none of it.
void multiplySkinny(const MatrixProduct &product);

/// Whether a batch has many products, each too small or too shallow for panels.
bool areTiny(const Contraction &loops);
/// Multiplies those at `points` of the batch.
void multiplyTiny(const Contraction &loops, Interval points, const void *lhs,
                  const void *rhs, void *result);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_MATRIXPRODUCT_H
