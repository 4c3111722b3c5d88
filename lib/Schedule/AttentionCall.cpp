//===- AttentionCall.cpp - Attention as the runtime takes it --------------===//

#include "AttentionCall.h"

using namespace mlir;
using namespace mlir::spmd;
namespace runtime = spmd_runtime;

static_assert(int(Attention::FirstMask) == int(runtime::Attention::FirstMask) &&
              Attention::kFar == runtime::Attention::kFar);

runtime::Axes spmd::toRuntime(const Axes &axes) {
  runtime::Axes result;
  for (Axis axis : axes) {
    result.strides.push_back(axis.stride);
    result.sizes.push_back(axis.size);
  }
  return result;
}

runtime::Attention spmd::describeAttention(const Attention &attention,
                                           ArrayRef<View> operands,
                                           ArrayRef<View> results,
                                           const Mesh &mesh) {
  Shape sizes = attention.getLoopSizes();
  auto describe = [&](PositionsAttr positions,
                      Attention::Loop loop) -> runtime::Positions {
    if (!positions)
      return {.length = sizes[attention.getLoop(loop)]};
    return {.length = positions.getLength(),
            .start = positions.getStart(),
            .axes = toRuntime(mesh.resolve(positions.getAxes())),
            .stride = positions.getStride(),
            .shift = positions.getShift()};
  };
  runtime::Attention call{
      .sizes = {sizes.begin(), sizes.end()},
      .strides = std::vector<runtime::Ints>(attention.tensors.size()),
      .scale = attention.scale,
      .cap = attention.cap,
      .fill = attention.fill,
      .minDistance = attention.minDistance,
      .maxDistance = attention.maxDistance,
      .queries = describe(attention.queries, Attention::Queries),
      .keys = describe(attention.keys, Attention::Keys),
      .needsFullPrecision = attention.needsFullPrecision};
  auto addStrides = [&](ArrayRef<unsigned> roles, ArrayRef<View> views) {
    for (auto [role, view] : llvm::zip_equal(roles, views)) {
      call.strides[role].resize(sizes.size());
      for (auto [index, stride] :
           llvm::zip(attention.tensors[role].map.getResults(), view.strides))
        if (auto loop = dyn_cast<AffineDimExpr>(index))
          call.strides[role][loop.getPosition()] = stride;
    }
  };
  addStrides(attention.getOperandRoles(), operands);
  addStrides(attention.getResultRoles(), results);
  return call;
}
