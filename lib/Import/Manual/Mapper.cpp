//===- Mapper.cpp - A shard_map region as a whole program -----------------===//

#include "Mapper.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;
using Values = RegionMapper::Values;

static bool computes(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return !generic.getInputs().empty() && !isRearrangement(generic);
  return isa<AttentionOp, GatherOp, GroupedMatmulOp, OpaqueOp, ReduceOp, ScanOp,
             ScatterOp, SortOp>(op);
}

void RegionMapper::refuse(Operation *op, StringRef what) {
  if (!std::exchange(hasFailed, true))
    emitError(op->getLoc())
        << "in a shard_map region, " << what << " is not supported";
}

Labels RegionMapper::getLabels(AxisSet set, ArrayRef<int64_t> shape) const {
  Labels labels = mesh.getLabels(set);
  for (auto [dim, size] : llvm::enumerate(shape))
    labels.push_back(Label::ofDim(dim, size));
  return labels;
}

static ArrayRef<int64_t> getShapeOrNone(Value value) {
  return isTensor(value) ? getShape(value) : ArrayRef<int64_t>();
}

Labeled RegionMapper::label(Value original) const {
  return {mapping.lookupOrDefault(original),
          getLabels(varying.lookup(original), getShapeOrNone(original))};
}

Value RegionMapper::get(Value original, AxisSet set) {
  if (set == varying.lookup(original))
    return mapping.lookupOrDefault(original);
  return label(original)
      .arrange(b, getLabels(set, getShapeOrNone(original)))
      .tensor;
}

Values RegionMapper::getLike(ValueRange originals, ValueRange targets) {
  Values values;
  for (auto [original, target] : llvm::zip(originals, targets))
    values.push_back(get(original, varying.lookup(target)));
  return values;
}

Type RegionMapper::getType(Value original) const {
  if (!isTensor(original))
    return original.getType();
  return cast<RankedTensorType>(original.getType())
      .clone(getSizes(label(original).labels));
}

/// Without `dims`, the planner may split the others, but not by manual axes.
Value RegionMapper::pin(Value tensor, AxisSet set, ArrayRef<AxesAttr> dims,
                        AxisSet pending, Combiner combiner) {
  auto spell = [&](Label axis) {
    return AxisAttr::get(b.getContext(), mesh.attr.getNames()[axis.name], 1, 0);
  };
  auto all = llvm::map_to_vector(mesh.getLabels(set), [&](Label axis) {
    return AxesAttr::get(b.getContext(), spell(axis), /*open=*/false);
  });
  llvm::append_range(all, dims);
  all.resize(getRank(tensor), AxesAttr::get(b.getContext(), {}, /*open=*/true));
  auto replicated =
      llvm::map_to_vector(mesh.getLabels(manual & ~set & ~pending), spell);
  auto partial = llvm::map_to_vector(mesh.getLabels(pending), spell);
  return ConstraintOp::create(
      b, tensor,
      ShardingAttr::get(b.getContext(), mesh.symbol, all,
                        /*anyRank=*/false, partial, combiner, replicated));
}

/// Returns what `block` yields, along the axes of `targets`.
Values RegionMapper::mapBlock(Block &block, ValueRange arguments,
                              ValueRange targets) {
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block) {
    if (op.hasTrait<OpTrait::IsTerminator>())
      return getLike(op.getOperands(), targets);
    b.setLoc(op.getLoc());
    Values results;
    if (isControlFlow(&op)) {
      results = mapControlFlow(&op);
    } else if (!op.isRegistered()) {
      Value result = op.getResult(0);
      results = {mapManualOp(&op).arrange(b, label(result).labels).tensor};
      if (isManualCollective(&op))
        results[0] = pin(results[0], varying.lookup(result));
    } else if (AxisSet set = varying.getOfResults(&op)) {
      if (llvm::any_of(getInputs(&op), [&](Value input) {
            return varying.lookup(input) &&
                   !llvm::is_contained(op.getOperands(), input);
          }))
        refuse(&op, "a body that reads a device's own value from outside");
      results = mapOp(&op, set);
    } else {
      results = b.clone(op, mapping)->getResults();
    }
    // The planner would else share out what the user has each device do.
    if (computes(&op))
      for (auto [result, original] : llvm::zip(results, op.getResults()))
        if (isa<FloatType>(getElementTypeOrSelf(result)))
          result = pin(result, varying.lookup(original));
    mapping.map(op.getResults(), results);
  }
  return {};
}

LogicalResult RegionMapper::run(Block &region, MutableArrayRef<Value> results) {
  region.walk([](OpaqueOp op) { op.setOnce(false); });
  if (failed(varying.analyze(region)))
    return failure();
  mapBlock(region, {}, {});
  for (Value &result : results)
    result = get(result, 0);
  return failure(hasFailed);
}
