//===- Shards.cpp - Between whole tensors and their shards ----------------===//

#include "Shards.h"
#include "Elements.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace spmd_runtime;

namespace {
/// The elements that a device really holds, without padding.
struct Shard {
  Ints sizes;
  Placement inWhole, inLocal;

  Shard(const Tensor &tensor, int64_t device) : sizes(tensor.getLocalShape()) {
    inWhole.strides = getRowMajorStrides(tensor.shape);
    inLocal.strides = getRowMajorStrides(sizes);
    for (size_t i = 0; i < sizes.size(); ++i) {
      int64_t start = tensor.dims[i].getCoordinate(device) * sizes[i];
      inWhole.offset += start * inWhole.strides[i];
      sizes[i] = std::clamp<int64_t>(tensor.shape[i] - start, 0, sizes[i]);
    }
  }
};
} // namespace

int64_t spmd_runtime::getLocalBytes(const Tensor &tensor) {
  return getProduct(tensor.getLocalShape()) * getByteWidth(tensor.type);
}

void spmd_runtime::splitShard(const Tensor &tensor, int64_t device,
                              const void *whole, char *local) {
  bool mayRepeat =
      tensor.combiner == Combiner::Max || tensor.combiner == Combiner::Min;
  if (tensor.partial.getCoordinate(device) != 0 && !mayRepeat)
    return fillNeutral(tensor.type, tensor.combiner, local,
                       getProduct(tensor.getLocalShape()));
  Shard shard(tensor, device);
  copyBox(shard.sizes, getByteWidth(tensor.type), whole, shard.inWhole, local,
          shard.inLocal);
}

void Assembler::add(int64_t device, const char *local) {
  Shard shard(tensor, device);
  if (getProduct(shard.sizes) == 0)
    return;
  int64_t width = getByteWidth(tensor.type),
          term = tensor.partial.getCoordinate(device);
  char *target = whole;
  if (tensor.partial.getSize() > 1) {
    terms[term].resize(getProduct(tensor.shape) * width);
    target = terms[term].data();
  }
  if (!std::exchange(isWritten[{term, shard.inWhole.offset}], true))
    return copyBox(shard.sizes, width, local, shard.inLocal, target,
                   shard.inWhole);
  forEachRun(shard.sizes, shard.inLocal, shard.inWhole,
             [&](int64_t read, int64_t written, int64_t length) {
               replicasAgree &=
                   std::memcmp(local + read * width, target + written * width,
                               length * width) == 0;
             });
}

bool Assembler::finish() {
  std::vector<const char *> all;
  for (const auto &[coordinate, term] : terms)
    all.push_back(term.data());
  if (!all.empty())
    combine(tensor.type, tensor.combiner, all, {&whole, 1},
            getProduct(tensor.shape));
  return replicasAgree;
}
