//===- Labeled.cpp - Tensors with named dimensions ------------------------===//

#include "Labeled.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;

Shape spmd::getSizes(ArrayRef<Label> labels) {
  return llvm::map_to_vector(labels, [](Label label) { return label.size; });
}

Labels Labeled::getLabelsBut(ArrayRef<Label> some) const {
  return llvm::filter_to_vector(
      labels, [&](Label label) { return !llvm::is_contained(some, label); });
}

Labeled Labeled::arrange(At &b, ArrayRef<Label> wanted) const {
  if (tensor.getDefiningOp<tensor::EmptyOp>())
    return {buildEmpty(b, getSizes(wanted), getElementTypeOrSelf(tensor)),
            Labels(wanted)};
  auto indices = llvm::map_to_vector(labels, [&](Label label) {
    const Label *found = llvm::find(wanted, label);
    return found == wanted.end() ? b.getAffineConstantExpr(0)
                                 : b.getAffineDimExpr(found - wanted.begin());
  });
  AffineMap map = AffineMap::get(wanted.size(), 0, indices, b.getContext());
  return {buildRearrangement(b, getSizes(wanted), {tensor, map}),
          Labels(wanted)};
}

Labeled Labeled::merge(At &b, ArrayRef<Label> parts, int64_t name) const {
  Labels apart = getLabelsBut(parts), merged = apart;
  llvm::append_range(apart, parts);
  merged.push_back({name, llvm::product_of(getSizes(parts))});
  return {buildReshape(b, arrange(b, apart).tensor, getSizes(merged)), merged};
}

Labeled Labeled::split(At &b, int64_t name, ArrayRef<Label> parts) const {
  Labels all = labels;
  all.insert(all.erase(llvm::find(all, Label{name})), parts.begin(),
             parts.end());
  return {buildReshape(b, tensor, getSizes(all)), all};
}

Labeled Labeled::take(At &b, ArrayRef<int64_t> sources) const {
  unsigned dim = labels.size() - 1;
  SmallVector<Value> runs;
  while (!sources.empty()) {
    int64_t first = sources.front(), count = 1;
    while (count < std::ssize(sources) &&
           sources[count] == (first < 0 ? first : first + count))
      ++count;
    Shape shape(getShape(tensor));
    shape[dim] = count;
    runs.push_back(
        first < 0
            ? buildSplat(b, shape, b.getZeroAttr(getElementTypeOrSelf(tensor)))
            : buildSlice(b, tensor, dim, first, count));
    sources = sources.drop_front(count);
  }
  return {runs.size() == 1 ? runs[0]
                           : tensor::ConcatOp::create(b, dim, runs).getResult(),
          labels};
}
