//===- Views.cpp - Ops that only change how memory is read ----------------===//

#include "Views.h"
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

View spmd::getSubview(View view, ArrayRef<int64_t> starts,
                      ArrayRef<int64_t> steps) {
  for (auto [stride, start, step] : llvm::zip(view.strides, starts, steps)) {
    view.offset += start * stride;
    stride *= step;
  }
  return view;
}

bool spmd::mayBeView(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return isRearrangement(generic);
  return isa<SliceOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp>(op);
}

static std::optional<View> collapse(tensor::CollapseShapeOp op, View view) {
  Shape strides;
  for (ArrayRef<int64_t> group : op.getReassociationIndices()) {
    int64_t stride = 1, size = 1;
    for (int64_t dim : llvm::reverse(group)) {
      int64_t own = op.getSrcType().getDimSize(dim);
      if (size == 1)
        stride = view.strides[dim];
      else if (own != 1 && view.strides[dim] != stride * size)
        return std::nullopt;
      size *= own;
    }
    strides.push_back(stride);
  }
  view.strides = strides;
  return view;
}

std::optional<View> spmd::getResultView(Operation *op, const View &operand,
                                        const Mesh &mesh) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  View view = operand;
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return getLoopView(view, generic.getIndexingMapsArray().front());
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return getSubview(view, slice.getStaticOffsets(), slice.getStaticStrides());
  if (auto reshape = dyn_cast<tensor::CollapseShapeOp>(op))
    return collapse(reshape, view);
  if (auto reshape = dyn_cast<tensor::ExpandShapeOp>(op)) {
    view.strides.assign(shape.size(), 1);
    for (auto [group, outer] :
         llvm::zip(reshape.getReassociationIndices(), operand.strides)) {
      int64_t stride = outer;
      for (int64_t dim : llvm::reverse(group))
        view.strides[dim] = std::exchange(stride, stride * shape[dim]);
    }
    return view;
  }
  auto slice = cast<SliceOp>(op);
  for (auto [axes, block, size, stride] :
       llvm::zip(mesh.resolve(slice.getDims()), shape,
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
