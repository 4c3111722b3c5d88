//===- Contraction.cpp - A product as one large matrix product ------------===//

#include "Contraction.h"

using namespace spmd_runtime;

void LoopNest::append(const Loop &loop) {
  if (loop.size != 1)
    loops.push_back(loop);
  size *= loop.size;
}

bool LoopNest::isRegular(Stride stride) const {
  return std::ranges::adjacent_find(loops, [&](Loop outer, Loop inner) {
           return outer.*stride != inner.*stride * inner.size;
         }) == loops.end();
}

int64_t LoopNest::getOffset(int64_t index, Stride stride) const {
  // In a batch of tiny products, the divisions would show.
  if (loops.size() == 1)
    return index * loops.front().*stride;
  int64_t offset = 0;
  for (size_t i = loops.size(); index != 0 && i-- > 0; index /= loops[i].size)
    offset += index % loops[i].size * loops[i].*stride;
  return offset;
}

void LoopNest::getOffsets(int64_t first, Stride stride,
                          std::span<int64_t> offsets) const {
  if (loops.empty())
    return void(std::ranges::fill(offsets, 0));
  Loop inner = loops.back();
  for (int64_t i = 0; i < std::ssize(offsets);) {
    int64_t offset = getOffset(first + i, stride),
            end = std::min(std::ssize(offsets),
                           i + inner.size - (first + i) % inner.size);
    for (; i < end; offset += inner.*stride)
      offsets[i++] = offset;
  }
}

Contraction::Contraction(const Product &product)
    : inputType(product.inputType), resultType(product.resultType),
      accumulates(product.accumulates), lhsKey(product.lhsKey),
      rhsKey(product.rhsKey) {
  for (const Loop &loop : product.batch)
    (loop.rhs == 0 ? rows : loop.lhs == 0 ? columns : batch).append(loop);
  for (const Loop &loop : product.sums)
    depth.append(loop);
  rows.append(product.m);
  columns.append(product.n);
  depth.append(product.k);
}

Contraction Contraction::transpose() const {
  auto swapOperands = [](const LoopNest &nest) {
    LoopNest swapped;
    for (const Loop &loop : nest.getLoops())
      swapped.append({loop.size, loop.rhs, loop.lhs, loop.result});
    return swapped;
  };
  Contraction other = *this;
  other.batch = swapOperands(batch);
  other.rows = swapOperands(columns);
  other.columns = swapOperands(rows);
  other.depth = swapOperands(depth);
  std::swap(other.lhsKey, other.rhsKey);
  return other;
}
