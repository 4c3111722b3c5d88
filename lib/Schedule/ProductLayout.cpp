//===- ProductLayout.cpp - A contraction as a GEMM ------------------------===//

#include "ProductLayout.h"

using namespace mlir;
using namespace mlir::spmd;
using spmd_runtime::Convolution;
using spmd_runtime::Loop;
using spmd_runtime::Product;

ProductLayout::Role ProductLayout::getRole(unsigned loop) const {
  if (!usesLoop(maps[Result], loop))
    return Sum;
  bool inLhs = usesLoop(maps[Lhs], loop);
  return inLhs == usesLoop(maps[Rhs], loop) ? Batch : inLhs ? Row : Column;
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

ProductLayout::LoopsByRole
ProductLayout::mergeLoops(const Strides &strides) const {
  LoopsByRole byRole;
  for (auto [i, size] : llvm::enumerate(sizes))
    if (size > 1)
      byRole[getRole(i)].push_back(getLoop(i, strides));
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
  return byRole;
}

std::optional<Product> ProductLayout::match(const Strides &strides) const {
  LoopsByRole byRole = mergeLoops(strides);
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
  Product product{.m = *bestM, .n = *bestN, .k = k};
  for (const Loop &loop :
       llvm::concat<Loop>(byRole[Batch], byRole[Row], byRole[Column]))
    if (&loop != bestM && &loop != bestN && loop.size > 1)
      product.batch.push_back(loop);
  return product;
}

Shape ProductLayout::pack(Operand operand, const Strides &strides) const {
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

ProductLayout::Choice ProductLayout::choose(const Strides &natural) const {
  for (unsigned packed : {0b000, 0b100, 0b001, 0b010, 0b011, 0b111}) {
    Strides strides = natural;
    for (Operand operand : {Result, Lhs, Rhs})
      if (packed >> operand & 1)
        strides[operand] = pack(operand, strides);
    if (std::optional<Product> product = match(strides))
      return {*product, strides};
  }
  llvm_unreachable("BLAS takes any product whose tensors are all packed");
}

bool ProductLayout::hasColumns() const {
  return llvm::any_of(llvm::seq<unsigned>(sizes.size()), [&](unsigned loop) {
    return sizes[loop] > 1 && getRole(loop) == Column;
  });
}

std::optional<Convolution>
ProductLayout::matchWindows(const Strides &strides) const {
  Convolution found;
  Loop *plain[] = {&found.groups, &found.images, &found.outputs, &found.inputs};
  llvm::SmallBitVector isLeft(sizes.size(), true);
  for (AffineExpr index : maps[Lhs].getResults()) {
    auto loops = llvm::filter_to_vector(isLeft.set_bits(), [&](unsigned loop) {
      return usesLoop(index, loop);
    });
    if (loops.size() < 2)
      continue;
    if (getRole(loops[0]) != Row)
      std::swap(loops[0], loops[1]);
    if (loops.size() > 2 || getRole(loops[0]) != Row ||
        getRole(loops[1]) != Sum)
      return std::nullopt;
    found.windows.push_back(
        {getLoop(loops[0], strides), getLoop(loops[1], strides)});
    isLeft.reset(loops[0]).reset(loops[1]);
  }
  for (unsigned loop : isLeft.set_bits())
    if (sizes[loop] > 1 &&
        std::exchange(*plain[getRole(loop)], getLoop(loop, strides)).size > 1)
      return std::nullopt;
  return found;
}

ProductLayout::Choice
ProductLayout::describeConvolution(const Strides &strides) const {
  // A window of one element may make it a plain product.
  if (std::optional<Product> product = match(strides);
      product && product->batch.empty())
    return {*product, strides};
  LoopsByRole byRole = mergeLoops(strides);
  Product product{.m = byRole[Row].pop_back_val(),
                  .n = byRole[Column].pop_back_val(),
                  .k = byRole[Sum].pop_back_val()};
  llvm::copy_if(llvm::concat<Loop>(byRole[Batch], byRole[Row], byRole[Column]),
                std::back_inserter(product.batch),
                [](const Loop &loop) { return loop.size > 1; });
  llvm::append_range(product.sums, byRole[Sum]);
  if (std::optional<Convolution> convolution = matchWindows(strides))
    product.convolution = {*convolution};
  return {product, strides};
}
