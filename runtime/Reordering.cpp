//===- Reordering.cpp - Between a stored order and the user's -------------===//

#include "Reordering.h"
#include "Elements.h"

using namespace spmd_runtime;

Places spmd_runtime::getPlaces(const SpmdProgram &program,
                               const Tensor &tensor) {
  const Order &order = tensor.order;
  if (order.dim < 0)
    return {};
  return {reinterpret_cast<const int32_t *>(
              static_cast<const char *>(program.constants) + order.offset),
          size_t(tensor.shape[order.dim])};
}

Reordering::Reordering(const Tensor &tensor, Places places, Copies copies,
                       SpmdMover mover, void *context)
    : mover(mover), context(context), width(getByteWidth(tensor.type)) {
  const Order &order = tensor.order;
  if (order.dim < 0)
    return;
  numRows = tensor.shape[order.dim];
  rowElements = getRowMajorStrides(tensor.shape)[order.dim];
  rows.resize(order.getNumPlaces(numRows), kSkipped);
  for (int32_t row = 0; row < numRows; ++row)
    rows.at(places[row]) = row;
  int64_t block = std::ssize(rows) / order.shards;
  for (int64_t shard = 1; shard < order.shards && copies == Copies::All;
       ++shard)
    std::copy_n(rows.begin(), order.hot, rows.begin() + shard * block);
}

void Reordering::move(int64_t first, int64_t count, char *data) const {
  if (rows.empty())
    return mover(context, first, count, data);
  int64_t numPlaces = std::ssize(rows);
  while (count > 0) {
    int64_t within = first % rowElements,
            place = first / rowElements % numPlaces,
            outer = first / rowElements / numPlaces;
    int64_t length = std::min(count, rowElements - within);
    if (rows[place] != kSkipped)
      mover(context, (outer * numRows + rows[place]) * rowElements + within,
            length, data);
    first += length;
    count -= length;
    data += length * width;
  }
}
