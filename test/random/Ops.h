//===- Ops.h - The ops of random programs -----------------------*- C++ -*-===//

#ifndef SPMD_TEST_RANDOM_OPS_H
#define SPMD_TEST_RANDOM_OPS_H

#include "Writer.h"

namespace mlir::spmd::generator {

/// Writes `count` random ops, and offers their results.
void writeOps(Writer &w, int64_t count);

// Each of these writes one kind of op on operands that it picks, and returns
// the results. It may give up, and return none.

Tensors writeElementwise(Writer &w);
Tensors writeBroadcast(Writer &w);
Tensors writeTranspose(Writer &w);
Tensors writeReshape(Writer &w);
Tensors writeSlice(Writer &w);
Tensors writePad(Writer &w);
Tensors writeReverse(Writer &w);
Tensors writeConcat(Writer &w);

Tensors writeDot(Writer &w);
Tensors writeConvolution(Writer &w);
Tensors writeAttention(Writer &w);
Tensors writeReduce(Writer &w);
Tensors writeArgmax(Writer &w);
Tensors writeReduceWindow(Writer &w);
Tensors writeSelectAndScatter(Writer &w);
Tensors writeScan(Writer &w);
Tensors writeSort(Writer &w);
Tensors writeTopK(Writer &w);

Tensors writeGather(Writer &w);
Tensors writeScatter(Writer &w);
Tensors writeDynamicSlice(Writer &w);
Tensors writeDynamicUpdate(Writer &w);
Tensors writeRaggedDot(Writer &w);

// These write a few ops that a rewrite looks for.
Tensors writeExperts(Writer &w);
Tensors writeFlattened(Writer &w);
Tensors writeKnownGather(Writer &w);
Tensors writeSortEnd(Writer &w);
Tensors writeStencil(Writer &w);
Tensors writeNarrow(Writer &w);

/// A right operand for `a`, which is made fit for sums of `terms` products, and
/// the type and the bound of those sums.
std::pair<Tensor, Tensor>
prepareProduct(Writer &w, Tensor &a, const Shape &otherShape, int64_t terms);

/// An associative op on the elements of one tensor.
class Reduction {
public:
  /// Makes `input` fit to have `terms` of its elements combined.
  Reduction(Writer &w, Tensor &input, int64_t terms);
  /// Of rank 0. It leaves any element of the input as it is.
  Tensor writeNeutral() const;
  std::string writeBody() const;
  Tensor getResult(Shape shape) const { return {{dtype, shape}, bound}; }

private:
  Writer &w;
  StringRef op;
  DType dtype;
  double bound;
};

} // namespace mlir::spmd::generator

#endif // SPMD_TEST_RANDOM_OPS_H
