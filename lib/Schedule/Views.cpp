//===- Views.cpp - Ops that only change how memory is read ----------------===//

#include "Views.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using spmd_runtime::Loop;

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
  return offset == 0 && deviceStrides.empty() && !row;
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

ProductLayout::Role ProductLayout::getRole(unsigned loop) const {
  if (!maps[Result].isFunctionOfDim(loop))
    return Sum;
  bool inLhs = maps[Lhs].isFunctionOfDim(loop);
  return inLhs == maps[Rhs].isFunctionOfDim(loop) ? Batch
         : inLhs                                  ? Row
                                                  : Column;
}

/// Whether BLAS can read a matrix of two loops with these strides.
static bool isMatrix(int64_t rows, int64_t rowStride, int64_t columns,
                     int64_t columnStride) {
  if ((rows > 1 && rowStride < 1) || (columns > 1 && columnStride < 1))
    return false;
  return rows == 1 || columns == 1 ||
         (columnStride == 1 && rowStride >= columns) ||
         (rowStride == 1 && columnStride >= rows);
}

std::optional<spmd_runtime::Product>
ProductLayout::match(const std::array<Shape, 3> &strides) const {
  std::array<SmallVector<Loop>, 4> byRole;
  for (auto [i, size] : llvm::enumerate(sizes))
    if (size > 1)
      byRole[getRole(i)].push_back(
          {size, strides[Lhs][i], strides[Rhs][i], strides[Result][i]});
  for (SmallVector<Loop> &loops : byRole) {
    llvm::stable_sort(loops, [](const Loop &a, const Loop &b) {
      return std::pair(a.result, a.lhs) > std::pair(b.result, b.lhs);
    });
    for (size_t i = loops.size(); i-- > 1;) {
      Loop &outer = loops[i - 1], inner = loops[i];
      if (outer.lhs != inner.lhs * inner.size ||
          outer.rhs != inner.rhs * inner.size ||
          outer.result != inner.result * inner.size)
        continue;
      outer = {outer.size * inner.size, inner.lhs, inner.rhs, inner.result};
      loops.erase(loops.begin() + i);
    }
    if (loops.empty())
      loops.emplace_back();
  }
  if (byRole[Sum].size() != 1)
    return std::nullopt;

  // Row and column loops that do not merge join the batch.
  const Loop &k = byRole[Sum].front(), *bestM = nullptr, *bestN = nullptr;
  for (const Loop &m : byRole[Row])
    for (const Loop &n : byRole[Column])
      if (isMatrix(m.size, m.lhs, k.size, k.lhs) &&
          isMatrix(k.size, k.rhs, n.size, n.rhs) &&
          isMatrix(m.size, m.result, n.size, n.result) &&
          (!bestM || m.size * n.size > bestM->size * bestN->size))
        std::tie(bestM, bestN) = std::pair(&m, &n);
  if (!bestM)
    return std::nullopt;
  spmd_runtime::Product product{.m = *bestM, .n = *bestN, .k = k};
  for (const Loop &loop :
       llvm::concat<Loop>(byRole[Batch], byRole[Row], byRole[Column]))
    if (&loop != bestM && &loop != bestN && loop.size > 1)
      product.batch.push_back(loop);
  return product;
}

Shape ProductLayout::pack(Operand operand,
                          const std::array<Shape, 3> &strides) const {
  Role absent = operand == Lhs ? Column : operand == Rhs ? Row : Sum;
  auto loops = llvm::filter_to_vector(
      llvm::seq<unsigned>(sizes.size()),
      [&](unsigned loop) { return getRole(loop) != absent; });
  auto getKey = [&](unsigned loop) {
    Role role = getRole(loop);
    Operand guide = role != Sum ? Result : operand == Lhs ? Rhs : Lhs;
    return std::pair(role, -strides[guide][loop]);
  };
  llvm::stable_sort(
      loops, [&](unsigned a, unsigned b) { return getKey(a) < getKey(b); });
  Shape packed(sizes.size());
  int64_t stride = 1;
  for (unsigned loop : llvm::reverse(loops))
    packed[loop] = std::exchange(stride, stride * sizes[loop]);
  return packed;
}
