//===- Bounds.cpp - Check that indexing maps stay within their tensors ----===//
//
// Linalg's verifier tries only the first and last iterations, which an index
// like `i - k` gets past.
//
//===----------------------------------------------------------------------===//

#include "Normalizations.h"

using namespace mlir;
using namespace mlir::spmd;

/// Bounds on `index`, as doubles so that none overflows.
static std::pair<double, double> getRange(AffineExpr index,
                                          ArrayRef<int64_t> loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return {0, loops[loop.getPosition()] - 1};
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return {constant.getValue(), constant.getValue()};
  auto binary = cast<AffineBinaryOpExpr>(index);
  auto [low, high] = getRange(binary.getLHS(), loops);
  auto [least, most] = getRange(binary.getRHS(), loops);
  if (index.getKind() == AffineExprKind::Add)
    return {low + least, high + most};
  // In all other kinds the right side is a constant.
  if (index.getKind() == AffineExprKind::Mul)
    return std::minmax({low * most, high * most});
  if (most <= 0)
    return {-INFINITY, INFINITY};
  if (index.getKind() == AffineExprKind::FloorDiv)
    return {std::floor(low / most), std::floor(high / most)};
  if (index.getKind() == AffineExprKind::CeilDiv)
    return {std::ceil(low / most), std::ceil(high / most)};
  double base = std::floor(low / most) * most;
  if (high - base < most)
    return {low - base, high - base};
  return {0, most - 1};
}

LogicalResult spmd::verifyBounds(linalg::GenericOp op) {
  Shape loops = getLoopSizes(op);
  if (llvm::is_contained(loops, 0))
    return success();
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray())) {
    for (auto [dim, index] : llvm::enumerate(map.getResults())) {
      auto [low, high] = getRange(index, loops);
      if (!(low >= 0 && high < getShape(operand)[dim]))
        return emitError(op.getLoc())
               << "expected index " << dim << " of " << AffineMapAttr::get(map)
               << " to stay within " << operand.getType();
    }
  }
  return success();
}
