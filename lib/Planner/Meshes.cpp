//===- Meshes.cpp - The meshes that the planner tries ---------------------===//

#include "Meshes.h"

#include "Spmd/Support/Divisors.h"

#include <numeric>

using namespace mlir;
using namespace mlir::spmd;

static MeshAttr getMesh(MLIRContext *context, ArrayRef<int64_t> sizes) {
  Builder b(context);
  SmallVector<StringAttr> names{b.getStringAttr("x"), b.getStringAttr("y"),
                                b.getStringAttr("z")};
  return MeshAttr::get(context, ArrayRef(names).take_front(sizes.size()),
                       sizes);
}

Meshes::Meshes(MLIRContext *context, int64_t devices, int64_t nodeSize,
               const Effort &effort)
    : spansNodes(devices > nodeSize), allowsThirdAxis(effort.meshAxes > 2) {
  // Within a node, the order of the axes does not matter.
  auto inner = llvm::filter_to_vector(getDivisors(devices), [&](int64_t size) {
    return size != 1 && size != devices &&
           (spansNodes || size * size >= devices);
  });
  // At an equal distance, the axis that stays inside a node comes first.
  auto getDistance = [&](int64_t size) {
    return std::max(1.0 * size / nodeSize, 1.0 * nodeSize / size);
  };
  llvm::stable_sort(inner, [&](int64_t a, int64_t b) {
    return getDistance(a) < getDistance(b);
  });
  for (int64_t size : ArrayRef(inner).take_front(effort.meshes))
    all.push_back(getMesh(context, {devices / size, size}));
  if (all.empty())
    all.push_back(getMesh(context, devices));
}

SmallVector<MeshAttr> Meshes::get(int64_t batch) const {
  SmallVector<MeshAttr> meshes = all;
  // A third axis takes several solves, so only the likeliest mesh gets one.
  ArrayRef<int64_t> sizes = all.front().getSizes();
  if (!spansNodes || sizes.size() != 2)
    return meshes;
  MLIRContext *context = all.front().getContext();
  int64_t filled = std::gcd(sizes.front(), batch),
          rest = sizes.front() / filled;
  if (filled == 1 || rest == 1)
    return meshes;
  if (allowsThirdAxis)
    meshes.front() = getMesh(context, {filled, rest, sizes.back()});
  else
    meshes.push_back(getMesh(context, {filled, rest * sizes.back()}));
  return meshes;
}

void Meshes::narrowTo(MeshAttr chosen) {
  llvm::erase_if(all, [&, first = all.front()](MeshAttr mesh) {
    return mesh != first && mesh != chosen;
  });
}
