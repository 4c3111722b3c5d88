//===- Views.cpp - Ops that only change how memory is read ----------------===//

#include "Views.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

Shape spmd::getRowMajorStrides(ArrayRef<int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;)
    strides[i - 1] = strides[i] * shape[i];
  return strides;
}

bool View::isDense(ArrayRef<int64_t> shape) const {
  for (auto [size, have, want] :
       llvm::zip(shape, strides, getRowMajorStrides(shape)))
    if (size > 1 && have != want)
      return false;
  return offset == 0 && deviceStrides.empty();
}

std::optional<View> spmd::getLoopView(const View &view, AffineMap map) {
  View result = view;
  result.strides.assign(map.getNumDims(), 0);
  for (auto [expr, stride] : llvm::zip(map.getResults(), view.strides)) {
    std::optional<LinearIndex> index = LinearIndex::get(expr, map.getNumDims());
    if (!index)
      return std::nullopt;
    result.offset += index->offset * stride;
    for (auto [total, coefficient] :
         llvm::zip(result.strides, index->coefficients))
      total += coefficient * stride;
  }
  return result;
}

View spmd::getSubview(View view, const TensorRule &placed) {
  for (auto [stride, dim] : llvm::zip(view.strides, placed.dims)) {
    view.offset += dim.offset * stride;
    stride *= dim.step;
  }
  return view;
}

bool spmd::mayBeView(Operation *op) {
  return llvm::is_contained({Storage::View, Storage::Reshape}, getStorage(op));
}

/// Gives each factor its stride in the operand. A dimension of the result then
/// has one stride if its factors follow one another in memory.
static std::optional<View> getViewByRule(const ShardingRule &rule,
                                         const View &operand) {
  View view = getSubview(operand, rule.operands[0]);
  Shape strides(rule.factors.size());
  for (auto [dim, stride] : llvm::zip(rule.operands[0].dims, view.strides))
    for (unsigned factor : llvm::reverse(dim.factors))
      strides[factor] =
          std::exchange(stride, stride * rule.factors[factor].size);
  view.strides.clear();
  for (const DimRule &dim : rule.results[0].dims) {
    int64_t next = view.strides.emplace_back(
        dim.factors.empty() ? 1 : strides[dim.factors.back()]);
    for (unsigned factor : llvm::reverse(dim.factors))
      if (strides[factor] !=
          std::exchange(next, next * rule.factors[factor].size))
        return std::nullopt;
  }
  return view;
}

std::optional<View> spmd::getResultView(Operation *op, const View &operand,
                                        const Mesh &mesh) {
  // Indexing maps can say more than a rule can, such as a diagonal.
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return getLoopView(operand, generic.getIndexingMapsArray().front());
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice)
    return getViewByRule(getShardingRule(op), operand);
  View view = operand;
  for (auto [axes, block, size, stride] :
       llvm::zip(mesh.resolve(slice.getDims()), getShape(slice),
                 getShape(slice.getInput()), view.strides)) {
    // The last block would run past the buffer.
    if (block * axes.getSize() != size)
      return std::nullopt;
    if (!axes.empty())
      view.deviceStrides.push_back({axes, block * stride});
  }
  return view;
}
